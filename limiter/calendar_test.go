package limiter_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
)

func TestAnniversaries(t *testing.T) {
	for _, tc := range []struct {
		limit string
		ends  []string
	}{
		{"1/month (starting 2026-01-15)", []string{"2027-01-15T00:00:00Z", "2027-02-15T00:00:00Z"}},
		{"1/1mo (starting 2030-01-31 09:30)", []string{"2027-01-31T09:30:00Z", "2027-02-28T09:30:00Z", "2027-03-31T09:30:00Z", "2027-04-30T09:30:00Z"}},
		{"1/year", []string{"2028-01-01T00:00:00Z", "2029-01-01T00:00:00Z"}},
		{"1/year (starting 2024-02-29)", []string{"2027-02-28T00:00:00Z", "2028-02-29T00:00:00Z"}},
		{"1 per calendar week", []string{"2027-01-04T00:00:00Z", "2027-01-11T00:00:00Z"}},
		{"1/week (Asia/Tokyo, starting 2026-12-30T00:00:00Z)", []string{"2027-01-06T00:00:00Z"}},
		{"1/month (Europe/Berlin, starting 2026-01-28 02:30)", []string{ // the clocks skip it on 28 March
			"2027-01-28T01:30:00Z", "2027-02-28T01:30:00Z", "2027-03-28T01:00:00Z", "2027-04-28T00:30:00Z"}},
	} {
		limit, err := limiter.ParseLimit(tc.limit)
		require.NoError(t, err)
		now := time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC).UnixMicro()
		for _, want := range tc.ends {
			now = windowEnd(limit, now)
			assert.Equal(t, want, time.UnixMicro(now).UTC().Format(time.RFC3339), tc.limit)
		}
		text, err := limit.MarshalText()
		require.NoError(t, err)
		again, err := limiter.ParseLimit(string(text))
		require.NoError(t, err)
		assert.Equal(t, limit.String(), again.String())
		assert.Equal(t, windowEnd(limit, now), windowEnd(again, now))
	}
}

func TestAStartingTimeThatCannotWork(t *testing.T) {
	for text, cause := range map[string]string{
		"1/min (starting 2026-01-15)":                        "only a calendar limit",
		"1/month (starting 15/01/2026)":                      "not a date such as",
		"1/month (starting 2026-02-30)":                      "not a date such as",
		"1/month (starting)":                                 "not a date such as",
		"1/month (starting 2026-01-15, starting 2026-01-16)": "given twice",
	} {
		_, err := limiter.ParseLimit(text)
		require.ErrorContains(t, err, cause, text)
	}
	require.ErrorContains(t, limiter.Monthly(1, time.UTC).StartingAt(time.Time{}).Validate(), "between the years")
}

// naiveEnd watches the zone's clocks, a quarter of an hour at a time, until they
// show for the first time a reading at or past an anniversary.
func naiveEnd(algorithm limiter.Algorithm, anchor, now time.Time) time.Time {
	shown := func(t time.Time) time.Time {
		t = t.In(anchor.Location())
		return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, time.UTC)
	}
	isAnniversary := func(r time.Time) bool {
		sameDay := r.Day() == anchor.Day() || r.Day() < anchor.Day() && r.AddDate(0, 0, 1).Day() == 1
		return r.Hour() == anchor.Hour() && r.Minute() == anchor.Minute() && map[limiter.Algorithm]bool{
			limiter.AlgorithmDaily: true, limiter.AlgorithmWeekly: r.Weekday() == anchor.Weekday(),
			limiter.AlgorithmMonthly: sameDay, limiter.AlgorithmYearly: sameDay && r.Month() == anchor.Month(),
		}[algorithm]
	}
	const quarter = 15 * time.Minute
	t := now.Truncate(quarter).Add(-3 * time.Hour)
	for latest := shown(t); ; t = t.Add(quarter) {
		for latest.Before(shown(t)) {
			if latest = latest.Add(quarter); latest.Minute() == anchor.Minute() && isAnniversary(latest) && t.After(now) {
				return t
			}
		}
	}
}

func TestCalendarsAgreeWithANaiveOne(t *testing.T) {
	zones := []string{"UTC", "Europe/Berlin", "America/Havana", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu", "Pacific/Apia"}
	calendars := []func(int, *time.Location) limiter.Limit{limiter.Daily, limiter.Daily, limiter.Daily, limiter.Weekly, limiter.Monthly, limiter.Monthly}
	r := rand.New(rand.NewPCG(7, 7))
	for i := range 1500 {
		zone, err := time.LoadLocation(zones[r.IntN(len(zones))])
		require.NoError(t, err)
		anchor := time.Date(2020+r.IntN(10), time.Month(1+r.IntN(12)), 1+r.IntN(31)|r.IntN(2)*28, r.IntN(4)+r.IntN(2)*20, 15*r.IntN(4), 0, 0, zone)
		now := time.Unix(1_300_000_000+r.Int64N(600_000_000), 0).In(zone)
		if _, change := now.ZoneBounds(); !change.IsZero() && i%2 == 0 { // half are near a change of the clocks
			now = change.Add(time.Duration(r.IntN(30*60)-26*60) * time.Minute)
		}
		limit := calendars[r.IntN(len(calendars))](1, zone)
		if i%30 == 0 {
			limit = limiter.Yearly(1, zone)
		}
		got := time.UnixMicro(windowEnd(limit.StartingAt(anchor), now.UnixMicro()))
		require.WithinDuration(t, naiveEnd(limit.Algorithm(), anchor, now), got, 0, "%v at %v", limit.StartingAt(anchor), now)
	}
}
