package limiter_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
)

func ExampleParseLimit() {
	for _, text := range []string{"120/min", "5 per minute (burst 2)", "1000/month", "1.200/min"} {
		if limit, err := limiter.ParseLimit(text); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(limit)
		}
	}
	// Output:
	// 120 per 1m (sliding window)
	// 5 per 1m (token bucket, burst 2)
	// 1000 per calendar month (UTC)
	// limit "1.200/min": the count is ambiguous: write 1200 if it is that many, or use a longer period for a fraction
}

func ExampleLimit_UnmarshalText() {
	var limit limiter.Limit
	flags := flag.NewFlagSet("api", flag.ExitOnError)
	flags.TextVar(&limit, "limit", limiter.TokenBucket(100, time.Minute), "requests for each address")
	_ = flags.Parse([]string{"-limit", "1000/1h, fixed window"})
	fmt.Println(limit)
	// Output: 1000 per 1h (fixed window)
}

var limitSpellings = map[string][]string{
	"120 per 1m (sliding window)": {
		"120/min", "120/MIN", "120 Per Minute", " 120 / m ", "120/1M", "120/60s", "120 requests per minute",
		"120r/m", "120 a minute", "120 every 60 seconds", "120\u00a0per\u00a0minute", "0120/min", "120/min ()",
	},
	"1000000 per 1h30m (sliding window)":           {"1_000_000/1.5h", "1 000 000 per 90 min", "1,000,000/1h 30m", "1.000.000/1h30m", "1'000'000/90m"},
	"0 per 24h (sliding window)":                   {"0/day", "0/1d", "0/24h"},
	"7 per 168h (fixed window)":                    {"7/week (fixed window)", "7/w,Fixed-Window", "7/7d (FIXED_WINDOW)"},
	"1 per 1.001ms (anchored window)":              {"1/1.001ms (anchored window)"},
	"10 per 1s (token bucket, burst 20)":           {"10/s (burst 20)", "10/s, burst 20", "10/sec(burst 20,token bucket)"},
	"6000 per 1m (token bucket, tolerance 50)":     {"6000/min (token bucket, tolerance 50)", "6000/min, Tolerance 50, token bucket"},
	"5 per 15m (sliding log, lockout 1h)":          {"5/15min (sliding log, lockout 1 hour)"},
	"9 per calendar day (UTC)":                     {"9 per calendar day", "9/day (utc)", "9/day (UTC+0)"},
	"9 per calendar day (America/New_York)":        {"9/day (America/New_York)", "9/DAY (AMERICA/NEW_YORK)", "9/24h, america/new_york"},
	"9 per calendar month (UTC-03:30, lockout 1m)": {"9/month (utc-3:30, lockout min)"},
	"4 in flight":              {"4 In Flight", "4 requests in-flight", "4 in flight (lease 30s)"},
	"4 in flight (lease 1m5s)": {"4 in flight, lease 65s"},
	"unlimited":                {"Unlimited"},
}

func TestParseLimitAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]limiter.Limit{
		"100 rpm":                         limiter.SlidingWindow(100, time.Minute),
		"5RPS":                            limiter.SlidingWindow(5, time.Second),
		"20 qps":                          limiter.SlidingWindow(20, time.Second),
		"10k/day":                         limiter.SlidingWindow(10_000, 24*time.Hour),
		"1.5K req/h":                      limiter.SlidingWindow(1500, time.Hour),
		"2M tokens per month":             limiter.Monthly(2_000_000, time.UTC),
		"3 million a month":               limiter.Monthly(3_000_000, time.UTC),
		"100 calls per minute":            limiter.SlidingWindow(100, time.Minute),
		"5 Messages/s":                    limiter.SlidingWindow(5, time.Second),
		"010/s":                           limiter.SlidingWindow(10, time.Second),
		"100/min burst 20":                limiter.TokenBucket(100, time.Minute).WithBurst(20),
		"10r/s burst=1k":                  limiter.TokenBucket(10, time.Second).WithBurst(1000),
		"100 rpm burst 20 lockout 1 hour": limiter.TokenBucket(100, time.Minute).WithBurst(20).WithLockout(time.Hour),
		"5/15min sliding log":             limiter.SlidingLog(5, 15*time.Minute),
		"5/s (token bucket burst: 2)":     limiter.TokenBucket(5, time.Second).WithBurst(2),
		"1 per 1.234s":                    limiter.SlidingWindow(1, 1234*time.Millisecond),
		"1 per 0.500s":                    limiter.SlidingWindow(1, 500*time.Millisecond),
		"1 per 010s":                      limiter.SlidingWindow(1, 10*time.Second),
	} {
		got, err := limiter.ParseLimit(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	_, err := limiter.ParseLimit("1m/day")
	require.Error(t, err, "a small m is no million")
}

func TestParseLimitSpellings(t *testing.T) {
	for want, spellings := range limitSpellings {
		for _, text := range append(spellings, want) {
			limit, err := limiter.ParseLimit(text)
			require.NoError(t, err)
			got, err := limit.MarshalText()
			require.NoError(t, err)
			assert.Equal(t, want, string(got), text)
		}
	}
}

var limitMistakes = map[string][]string{
	"ambiguous: write 1200":                                  {"1.200/min", "1,200/min", "1,200 per minute"},
	"ambiguous: write 3600s if it is that many, or 3.6s for": {"1000 per 3.600s", "1000 per 3,600s", "1/s (lockout 3.600 s)"},
	"more than one limit":                                    {"2000/month,30/second", "2000/month; 30/s", "100/min 1000/h", "100/min and 10 per second", "100 rpm, 5k rpd", "10/s + 100 calls/min"},
	"not a whole number":                                     {"0.500/s", "1.5/s", "1,5/s", "12 34/s", "1,200.000/s", "1/s (burst)", "1/s (burst 1e3)"},
	"write a whole number":                                   {"", "-1/s", "many/s", "/s", "5/", "1e3/s", "0x10/s", "5 per"},
	"period is missing":                                      {"120"},
	"period is not a time":                                   {"1/60", "1/fortnight", "1/-1s", "1/1,5s", "1/min s", "1/2 months", "1/1h m", "1/1,5h", "1/2 weeks 3"},
	"longer than 366 days":                                   {"1/367d", "1/366d1ms", "1/99999999999999999999w", "1/9999999999999w"},
	"shorter than 1ms":                                       {"1/0s", "1/0.5ms", "1/s (lockout 0s)"},
	"six decimals":                                           {"1/1.0000001w"},
	"above 1000000000":                                       {"1000000000000001/month", "99999999999999999999/s"},
	"between 0 and 1000000000":                               {"1000000001/s"},
	"above 10000":                                            {"10001/s (sliding log)", "10001 in flight"},
	"given twice":                                            {"1/s (fixed window, sliding log)", "1/s (burst 1, burst 2)", "1/s (tolerance 0, tolerance 2)", "1/day (UTC, CET)"},
	"an option is none of":                                   {"1/s (leaky)", "1/day (Mars/Olympus)", "1/day (../UTC)", "1/day (UTC+24)", "1/s (burst 1,200)", "1/day ( )"},
	"pair of parentheses":                                    {"1/s (burst 2", "1/s (burst 2) (lockout 1m)"},
	"a burst is at least 1":                                  {"1/s (burst 0)"},
	"only a token bucket":                                    {"1/s (fixed window, burst 2)", "1/month (burst 2)"},
	"has a time zone":                                        {"1/h (UTC)", "1/day (UTC, token bucket)"},
	"has a lease":                                            {"1/s (lease 5s)"},
	"of fixed length":                                        {"1/month (token bucket)", "1 in flight (sliding log)"},
	"cannot have a lockout":                                  {"1 in flight (lockout 1m)"},
	"takes no count":                                         {"unlimited (lockout 1m)", "unlimited (tolerance 1)"},
	"cannot have a tolerance":                                {"1 in flight (tolerance 1)", "1/s (lockout 1m, tolerance 1)"},
	"tolerance is not a whole":                               {"1/s (tolerance)", "1/s (tolerance -1)", "1/s (tolerance 5%)", "1/s (tolerance 10ms)"},
	"tolerance is above":                                     {"1/s (tolerance 1000000001)", "1/s (tolerance 4294967297)"},
	"tolerance N":                                            {"1/s (slack 5)"},
	"longer than 256 bytes":                                  {"1/s" + strings.Repeat(" ", 256)},
}

func TestParseLimitMistakes(t *testing.T) {
	for cause, texts := range limitMistakes {
		for _, text := range texts {
			limit := limiter.InFlight(7)
			require.ErrorContains(t, limit.UnmarshalText([]byte(text)), cause, text)
			assert.Equal(t, limiter.InFlight(7), limit)
		}
	}
}

func TestParseLimitCauseHoldsNoText(t *testing.T) {
	for _, text := range []string{"hunter2", "5/hunter2", "5/s (hunter2)", "5/s (burst hunter2)", "5/s (lockout hunter2)", "5/s (tolerance hunter2)"} {
		_, err := limiter.ParseLimit(text)
		require.ErrorContains(t, err, "hunter2")
		assert.NotContains(t, errors.Unwrap(err).Error(), "hunter")
	}
}

func TestParseLimitLike(t *testing.T) {
	for _, c := range []struct{ base, text, want string }{
		{"10/s (burst 20, lockout 1m)", "3", "3 per 1s (token bucket, burst 20, lockout 1m)"},
		{"10/s (burst 20)", "3, burst 4", "3 per 1s (token bucket, burst 4)"},
		{"10/s (burst 20)", "3/min", "3 per 1m (token bucket)"},
		{"10/s (burst 20)", "3/min (sliding window)", "3 per 1m (sliding window)"},
		{"10/day (Asia/Tokyo)", "3/day", "3 per calendar day (Asia/Tokyo)"},
		{"10/day (Asia/Tokyo)", "3/month", "3 per calendar month (Asia/Tokyo)"},
		{"10/day (Asia/Tokyo)", "3/h", "3 per 1h (sliding window)"},
		{"10/s (tolerance 5)", "3", "3 per 1s (sliding window, tolerance 5)"},
		{"10/s (tolerance 5)", "3 (tolerance 0)", "3 per 1s (sliding window)"},
		{"10/s (tolerance 5)", "3/min", "3 per 1m (sliding window)"},
		{"10 in flight", "3", "3 in flight"},
		{"unlimited", "3/s", "3 per 1s (sliding window)"},
	} {
		base, err := limiter.ParseLimit(c.base)
		require.NoError(t, err)
		got, err := limiter.ParseLimitLike(c.text, base)
		require.NoError(t, err)
		assert.Equal(t, c.want, got.String())
	}
	_, err := limiter.ParseLimitLike("3", limiter.Unlimited())
	require.ErrorContains(t, err, "period is missing")
}

func TestEveryLimitReadsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	span := func() time.Duration {
		unit := []time.Duration{time.Microsecond, time.Millisecond, time.Second, time.Minute, time.Hour}[random.IntN(5)]
		return time.Duration(random.Int64N(int64(limiter.MaxPeriod>>random.IntN(30)))).Truncate(unit) + time.Millisecond
	}
	valid := 0
	for range 1000 {
		count := random.IntN(limiter.MaxCount >> random.IntN(30))
		for _, limit := range []limiter.Limit{
			limiter.FixedWindow(count, span()),
			limiter.AnchoredWindow(count, span()).WithLockout(span()),
			limiter.SlidingWindow(count, span()),
			limiter.SlidingLog(count, span()),
			limiter.TokenBucket(count, span()).WithBurst(random.IntN(1000)),
			limiter.InFlight(count).WithLease(span()),
			limiter.Daily(count, time.UTC).WithLockout(span()),
			limiter.Monthly(count, time.UTC),
			limiter.Weekly(count, time.UTC).WithTolerance(random.IntN(limiter.MaxCount)),
			limiter.TokenBucket(count, span()).WithBurst(1).WithTolerance(random.IntN(3)),
		} {
			text, err := limit.MarshalText()
			if limit.Validate() != nil {
				require.Error(t, err)
				continue
			}
			valid++
			got, err := limiter.ParseLimit(string(text))
			require.NoError(t, err)
			require.Equal(t, limit, got, "%s", text)
		}
	}
	assert.Greater(t, valid, 5000)
}

func TestMarshalTextNamesFixedZonesByOffset(t *testing.T) {
	for offset, want := range map[int]string{0: "UTC", 3600: "UTC+01:00", -19815: "UTC-05:30:15"} {
		text, err := limiter.Daily(1, time.FixedZone("CET", offset)).MarshalText()
		require.NoError(t, err)
		assert.Equal(t, "1 per calendar day ("+want+")", string(text))
		limit, err := limiter.ParseLimit(string(text))
		require.NoError(t, err)
		_, got := time.Date(2030, time.July, 1, 0, 0, 0, 0, limit.Zone()).Zone()
		assert.Equal(t, offset, got)
	}
}

func FuzzParseLimit(f *testing.F) {
	for _, table := range []map[string][]string{limitSpellings, limitMistakes} {
		for _, texts := range table {
			for _, text := range texts {
				f.Add(text)
			}
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		limit, err := limiter.ParseLimit(text)
		if err != nil {
			require.Zero(t, limit)
			return
		}
		first, err := limit.MarshalText()
		require.NoError(t, err)
		again, err := limiter.ParseLimit(string(first))
		require.NoError(t, err)
		second, err := again.MarshalText()
		require.NoError(t, err)
		require.Equal(t, string(first), string(second))
		require.Equal(t, limit.Period(), again.Period())
	})
}
