package limiter_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/limiter"
)

func TestValidate(t *testing.T) {
	for _, valid := range []limiter.Limit{
		limiter.FixedWindow(0, limiter.MinPeriod), limiter.SlidingWindow(limiter.MaxCount, limiter.MaxPeriod),
		limiter.TokenBucket(1, 24*time.Hour).WithBurst(366), limiter.TokenBucket(0, time.Second).WithBurst(5),
		limiter.SlidingLog(limiter.MaxLogCount, time.Hour).WithLockout(limiter.MaxPeriod),
		limiter.InFlight(1).WithLease(time.Second), limiter.Monthly(1, time.UTC), limiter.Unlimited(),
	} {
		assert.Zero(t, testing.AllocsPerRun(1, func() {
			if err := valid.Validate(); err != nil {
				t.Errorf("%v: %v", valid, err)
			}
		}))
	}

	for cause, invalid := range map[string]limiter.Limit{
		"no limit is set":                   {},
		"count -1 is not between":           limiter.FixedWindow(-1, time.Second),
		"count 1000000001 is not between":   limiter.TokenBucket(limiter.MaxCount+1, time.Second),
		"count 10001 is above 10000":        limiter.SlidingLog(10_001, time.Second),
		"count 20000 is above 10000":        limiter.InFlight(20_000),
		"period 1µs is not between 1ms":     limiter.TokenBucket(100, 60),
		"period -1s is not between":         limiter.TokenBucket(1, -time.Second).WithBurst(2),
		"period 8808h0m0s is not between":   limiter.SlidingWindow(1, 367*24*time.Hour),
		"only a token bucket has a burst":   limiter.FixedWindow(1, time.Second).WithBurst(2),
		"burst 0 is not between":            limiter.TokenBucket(1, time.Second).WithBurst(0),
		"takes more than 366 days":          limiter.TokenBucket(1, 24*time.Hour).WithBurst(367),
		"time zone is nil":                  limiter.Daily(1, nil),
		"lease 1ms is not between 1s":       limiter.InFlight(1).WithLease(time.Millisecond),
		"only an in-flight limit has a":     limiter.FixedWindow(1, time.Minute).WithLease(time.Hour),
		"cannot have a lockout":             limiter.InFlight(1).WithLockout(time.Minute),
		"lockout -1s is not between":        limiter.FixedWindow(1, time.Second).WithLockout(-time.Second),
		"lockout 1µs is not between":        limiter.FixedWindow(1, time.Second).WithLockout(900),
		"an unlimited limit takes no count": limiter.Unlimited().WithCount(5),
	} {
		assert.ErrorContains(t, invalid.Validate(), cause)
	}
}

func TestString(t *testing.T) {
	for want, limit := range map[string]limiter.Limit{
		"100 per 1m (token bucket, burst 20)":    limiter.TokenBucket(100, time.Minute).WithBurst(20),
		"5 per 1h30m (sliding log, lockout 24h)": limiter.SlidingLog(5, 90*time.Minute).WithLockout(24 * time.Hour),
		"1 per 10s (anchored window)":            limiter.AnchoredWindow(1, 10*time.Second),
		"9 per calendar month (UTC)":             limiter.Monthly(9, time.UTC),
		"3 in flight":                            limiter.InFlight(3),
		"unlimited":                              limiter.Unlimited(),
	} {
		assert.Equal(t, want, limit.String())
	}
}
