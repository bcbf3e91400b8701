package limiter_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
)

func TestAClockThatStepsBackCreditsNothingTwice(t *testing.T) {
	for _, limit := range []limiter.Limit{
		limiter.TokenBucket(1, time.Second).WithBurst(2), limiter.FixedWindow(2, time.Second),
		limiter.AnchoredWindow(2, time.Second), limiter.SlidingWindow(2, time.Second), limiter.SlidingLog(2, time.Second),
	} {
		var state limiter.State
		at := func(second int64) limiter.Result {
			return decide(&state, limiter.Check{Limit: limit, Cost: 1}, second*1e6)
		}
		assert.True(t, at(10).Allowed, limit)
		assert.True(t, at(9).Allowed, limit)
		assert.False(t, at(10).Allowed, limit)
		assert.Equal(t, at(10).RetryAfter+time.Second, at(9).RetryAfter, "%v: the wait runs from the clock's time", limit)
	}
}

func TestCalendarWindowEnds(t *testing.T) {
	for _, tc := range []struct{ why, zone, now, day, month string }{
		{"an ordinary day", "Asia/Kathmandu", "2026-12-31T23:59:59+05:45", "2027-01-01T00:00:00+05:45", "2027-01-01T00:00:00+05:45"},
		{"the boundary is in the new day", "UTC", "2028-02-01T00:00:00Z", "2028-02-02T00:00:00Z", "2028-03-01T00:00:00Z"},
		{"midnight is skipped, in the west", "America/Havana", "2026-03-07T23:30:00-05:00", "2026-03-08T01:00:00-04:00", "2026-04-01T00:00:00-04:00"},
		{"midnight is skipped, in the east", "Asia/Beirut", "2026-03-28T23:30:00+02:00", "2026-03-29T01:00:00+03:00", "2026-04-01T00:00:00+03:00"},
		{"midnight comes twice", "America/Havana", "2026-10-31T12:00:00-04:00", "2026-11-01T00:00:00-04:00", "2026-11-01T00:00:00-04:00"},
		{"between two midnights", "America/Havana", "2026-11-01T00:30:00-04:00", "2026-11-02T00:00:00-05:00", "2026-12-01T00:00:00-05:00"},
		{"the last hour comes twice", "America/Santiago", "2026-04-04T23:30:00-03:00", "2026-04-05T00:00:00-04:00", "2026-05-01T00:00:00-04:00"},
		{"a whole day is skipped", "Pacific/Apia", "2011-12-29T12:00:00-10:00", "2011-12-31T00:00:00+14:00", "2012-01-01T00:00:00+14:00"},
	} {
		t.Run(tc.why, func(t *testing.T) {
			zone, err := time.LoadLocation(tc.zone)
			require.NoError(t, err)
			now, err := time.Parse(time.RFC3339, tc.now)
			require.NoError(t, err)
			end := func(l limiter.Limit) string {
				return time.UnixMicro(windowEnd(l, now.UnixMicro())).In(zone).Format(time.RFC3339)
			}
			assert.Equal(t, tc.day, end(limiter.Daily(1, zone)))
			assert.Equal(t, tc.month, end(limiter.Monthly(1, zone)))
		})
	}
}

// windowEnd returns the end of the window that a charge at now opens.
func windowEnd(l limiter.Limit, now int64) int64 {
	var s limiter.State
	s.Decide(&limiter.Check{Limit: l, Cost: 1}, now, false, new(limiter.Result))
	return s.Expires()
}
