package headers_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
)

// parseTime is Unix second 1,800,000,000.
func parseTime() time.Time { return time.Date(2027, 1, 15, 8, 0, 0, 0, time.UTC) }

// headerOfLines reads "Name: value" lines.
func headerOfLines(text string) http.Header {
	h := http.Header{}
	for line := range strings.SplitSeq(text, "\n") {
		name, value, _ := strings.Cut(line, ": ")
		h.Add(name, value)
	}
	return h
}

func describeQuota(q headers.Quota) string {
	var parts []string
	add := func(has bool, name string, value any) {
		if has {
			parts = append(parts, fmt.Sprint(name, "=", value))
		}
	}
	add(q.HasLimit, "limit", q.Limit)
	add(q.HasRemaining, "remaining", q.Remaining)
	add(q.HasReset, "reset", q.Reset)
	add(q.HasRetryAfter, "retry", q.RetryAfter)
	add(q.Unit != headers.Unstated, "unit", q.Unit)
	add(q.Window > 0, "window", q.Window)
	add(!q.Date.IsZero(), "date", q.Date.Format(time.TimeOnly))
	return strings.Join(parts, " ")
}

func parseCases() map[string]string {
	const hourBehind = "Date: Fri, 15 Jan 2027 07:00:00 GMT\n"
	forever := time.Duration(math.MaxInt64).String()
	return map[string]string{
		"Server: quiet": "",

		"X-RateLimit-Limit: 100\nX-RateLimit-Remaining: 7\nX-RateLimit-Reset: 30":    "limit=100 remaining=7 reset=30s",
		"X-Rate-Limit-Limit: 100\nX-Rate-Limit-Remaining: 0\nX-Rate-Limit-Reset: 30": "limit=100 remaining=0 reset=30s",
		"RateLimit-Limit: 10, 10;w=1, 50;w=60\nRateLimit-Remaining: 9":               "limit=10 remaining=9",
		"RateLimit-Limit: 10;w=1":      "limit=10",
		"X-RateLimit-Remaining: 598.0": "remaining=598",
		"X-RateLimit-Remaining:  4 ":   "remaining=4",

		"X-RateLimit-Reset: 0":                             "reset=0s",
		"X-RateLimit-Reset: 1.25":                          "reset=1.25s",
		"X-RateLimit-Reset: 63244800":                      "reset=17568h0m0s",
		"X-RateLimit-Reset: 1800000030":                    "reset=30s",
		"X-RateLimit-Reset: 1800000030.5":                  "reset=30.5s",
		"X-RateLimit-Reset: 1800000030250":                 "reset=30.25s",
		"X-RateLimit-Reset: 1700000000":                    "reset=0s",
		"X-RateLimit-Reset: Fri, 15 Jan 2027 08:00:30 GMT": "reset=30s",
		"X-RateLimit-Reset: 2027-01-15T09:00:30+01:00":     "reset=30s",
		"X-RateLimit-Reset: 99999999999999999999999":       "reset=" + forever,

		hourBehind + "X-RateLimit-Reset: 1799996430":     "reset=30s date=07:00:00",
		hourBehind + "X-RateLimit-Reset: 1799996430000":  "reset=30s date=07:00:00",
		hourBehind + "X-RateLimit-Reset: 30":             "reset=30s",
		"Date: yesterday\nX-RateLimit-Reset: 1800000030": "reset=30s",

		"Retry-After: 120":        "retry=2m0s",
		"Retry-After: 0":          "retry=0s",
		"Retry-After: 0.5":        "retry=500ms",
		"Retry-After: 9999999999": "retry=" + forever,

		hourBehind + "Retry-After: Fri, 15 Jan 2027 07:00:45 GMT":  "retry=45s",
		hourBehind + "Retry-After: Friday, 15-Jan-27 07:00:45 GMT": "retry=45s",
		hourBehind + "Retry-After: Fri Jan 15 07:00:45 2027":       "retry=45s",
		"Retry-After: Fri, 15 Jan 2027 07:00:45 GMT":               "retry=0s",

		"RateLimit: limit=100, remaining=50, reset=5":                                         "limit=100 remaining=50 reset=5s",
		"RateLimit: \"b\";r=5;t=30\nRateLimit-Policy: \"a\";q=1;w=1, \"b\";q=9;w=60":          "limit=9 remaining=5 reset=30s",
		"RateLimit: \"b\";a=5;w=30\nRateLimit-Policy: \"a\";q=1\nRateLimit-Policy: \"b\";q=9": "limit=9 remaining=5 reset=30s",

		`RateLimit: "a"; r=5; t=1, "b"; r=2; t=9; pk=:YQ==:`: "remaining=2 reset=9s",
		"RateLimit: a;r=0;t=1\nRateLimit: b;r=0;t=9":         "remaining=0 reset=9s",
		`RateLimit: "x\",;r=0;t=99";r=3;t=4`:                 "remaining=3 reset=4s",
		`RateLimit: "a";r=-1;t=1, "b";r=8`:                   "remaining=8",
		"X-RateLimit-Remaining: 9\nRateLimit-Remaining: 3":   "remaining=3",

		"x-ratelimit-remaining-requests: 0\nx-ratelimit-reset-requests: 6m0s":                                              "remaining=0 reset=6m0s unit=1",
		"x-ratelimit-remaining-requests: 59\nx-ratelimit-remaining-tokens: 0\nx-ratelimit-reset-tokens: 12ms":              "remaining=0 reset=12ms unit=2",
		"anthropic-ratelimit-input-tokens-remaining: 9000\nanthropic-ratelimit-input-tokens-reset: 2027-01-15T08:00:30Z":   "remaining=9000 reset=30s unit=3",
		"X-RateLimit-Reset: 1800000065.123\nX-RateLimit-Reset-After: 64.57":                                                "reset=1m4.57s",
		"X-RateLimit-Remaining: 3\nX-RateLimit-Global: true\nRetry-After: 1":                                               "retry=1s",
		"X-Shopify-Shop-Api-Call-Limit: 32/40":                                                                             "limit=40 remaining=8 unit=1 window=20s",
		"X-Shopify-Shop-Api-Call-Limit: 41/40":                                                                             "limit=40 remaining=0 unit=1 window=20s",
		"X-HubSpot-RateLimit-Max: 100\nX-HubSpot-RateLimit-Remaining: 7\nX-HubSpot-RateLimit-Interval-Milliseconds: 10000": "limit=100 remaining=7 unit=1 window=10s",
		"X-HubSpot-RateLimit-Remaining: 7\nX-HubSpot-RateLimit-Daily-Remaining: 2":                                         "remaining=2 unit=1",
		"retry-after-ms: 1500.5\nRetry-After: 2":                                                                           "retry=1.5005s",
		"retry-after-ms: NaN\nRetry-After: 2":                                                                              "retry=2s",
		"retry-after-ms: 99999999999999999999999":                                                                          "retry=" + forever,

		"X-Shopify-Shop-Api-Call-Limit: 32":    "",
		"X-Shopify-Shop-Api-Call-Limit: -1/40": "",
		"x-ratelimit-reset-tokens: -6m":        "",
		"x-ratelimit-remaining-tokens: -1":     "",
		`RateLimit: "a";r=0;t=9,`:              "",
		`RateLimit: "a";r=0;t=9,, "b";r=1`:     "",
		`RateLimit: "a";r=0;t=9, "b`:           "",
		`RateLimit: "a" "b";r=0;t=9`:           "",
		`RateLimit: "a";r=0;T=9`:               "",
		`RateLimit: "a";r = 0`:                 "",
		`RateLimit: "a";r=0;pk=:YQ`:            "",
		`RateLimit: ;r=0`:                      "",
		"RateLimit: \"a\";r=0\nRateLimit: (":   "",
		"RateLimit: \"a\";r=0\nRateLimit-Policy: \"a\";q=9;qu=\"content-bytes\"":                       "",
		"RateLimit: a;r=0, b;r=5\nRateLimit-Policy: a;q=9;qu=\"content-bytes\", b;q=7;qu=\"requests\"": "limit=7 remaining=5",
		"RateLimit: \"a\";r=4\nRateLimit-Policy: \"a\";q=9,":                                           "remaining=4",

		"retry-after-ms: 1A":               "",
		"Retry-After: -5":                  "",
		"Retry-After: soon":                "",
		"Retry-After: 1e3":                 "",
		"Retry-After: 5.":                  "",
		"X-RateLimit-Reset: NaN":           "",
		"X-RateLimit-Remaining: +3":        "",
		`RateLimit: "unterminated;r=0;t=9`: "",

		"X-RateLimit-Limit: many\nX-RateLimit-Remaining: 3\nX-RateLimit-Reset: -1": "remaining=3",
	}
}

func TestParse(t *testing.T) {
	for text, want := range parseCases() {
		assert.Equal(t, want, describeQuota(headers.Parse(headerOfLines(text), parseTime())), text)
	}
	assert.Zero(t, headers.Parse(nil, parseTime()))
}

func TestParseAll(t *testing.T) {
	for text, want := range map[string][]headers.Quota{
		"X-RateLimit-Remaining: 7\nX-RateLimit-Resource: search": {{Remaining: 7, HasRemaining: true, Name: "search"}},
		"X-RateLimit-Remaining: 7\nX-RateLimit-Bucket: abcd":     {{Remaining: 7, HasRemaining: true, Name: "abcd", PerResource: true}},
		"x-ratelimit-remaining-requests: 59\nx-ratelimit-remaining-tokens: 900": {
			{Remaining: 59, HasRemaining: true, Unit: headers.Requests, Steady: true},
			{Remaining: 900, HasRemaining: true, Unit: headers.Tokens, Steady: true},
		},
		"RateLimit: \"b\";r=5\nRateLimit-Policy: \"a\";q=1, \"b\";q=9, \"c\";q=9;qu=\"content-bytes\"": {
			{Limit: 9, HasLimit: true, Remaining: 5, HasRemaining: true, Name: "b"},
			{Limit: 1, HasLimit: true, Name: "a"},
		},
		"RateLimit-Policy: 100;w=60": nil,
	} {
		assert.Equal(t, want, headers.ParseAll(headerOfLines(text), parseTime()), text)
	}
}

func TestMergeLeavesVendorsFieldsOutOfTheComparison(t *testing.T) {
	h := headerOfLines("X-RateLimit-Remaining: 9\nx-ratelimit-remaining-tokens: 0")
	headers.Merge(h, headerOfLines("X-RateLimit-Remaining: 5"))
	assert.Equal(t, headerOfLines("X-RateLimit-Remaining: 5\nx-ratelimit-remaining-tokens: 0"), h)
}

func TestParseDoesNotAllocate(t *testing.T) {
	for _, text := range []string{
		"Date: Fri, 15 Jan 2027 08:00:00 GMT",
		"X-RateLimit-Limit: 100\nX-RateLimit-Remaining: 7\nX-RateLimit-Reset: 30",
		"RateLimit: \"b\";r=5;t=30\nRateLimit-Policy: \"a\";q=1;w=1, \"b\";q=9;w=60",
	} {
		h := headerOfLines(text)
		assert.Zero(t, testing.AllocsPerRun(20, func() { headers.Parse(h, parseTime()) }), text)
	}
}

func TestParseReadsWhatWriteWrote(t *testing.T) {
	configs := []headers.Config{
		{}, {Reset: headers.ResetSeconds}, {Reset: headers.ResetUnixOnRefusal},
		{Dialect: headers.Draft6}, {Dialect: headers.Draft8}, {Dialect: headers.None},
	}
	waits := rapid.Custom(func(t *rapid.T) time.Duration {
		return time.Duration(rapid.Int64Range(1, 2*limiter.MaxPeriod.Microseconds()).Draw(t, "µs")) * time.Microsecond
	})
	decisions := rapid.Custom(func(t *rapid.T) limiter.Result {
		r := limiter.Result{Limit: rapid.IntRange(1, limiter.MaxCount).Draw(t, "limit"), ResetAfter: waits.Draw(t, "reset")}
		r.Remaining = rapid.IntRange(0, r.Limit).Draw(t, "remaining")
		r.Allowed = rapid.IntRange(0, 3).Draw(t, "verdict") > 0
		r.Never = !r.Allowed && rapid.Bool().Draw(t, "never")
		if !r.Never && (!r.Allowed || r.Remaining == 0) {
			r.RetryAfter = waits.Draw(t, "retry")
		}
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		config := rapid.SampledFrom(configs).Draw(t, "config")
		at := time.UnixMicro(rapid.Int64Range(9e14, 4e15).Draw(t, "time"))
		results := rapid.SliceOfN(decisions, 1, 4).Draw(t, "results")
		checks := make([]limiter.Check, len(results))
		for i := range results {
			results[i].Receipt.At = at.UnixMicro()
			checks[i] = limiter.Check{Layer: fmt.Sprint("día-", i), Limit: limiter.FixedWindow(results[i].Limit, time.Minute), Cost: 1}
		}
		h := http.Header{"Date": {at.UTC().Format(http.TimeFormat)}}
		v := config.Write(h, checks, results)
		skew := time.Duration(rapid.Int64Range(-1e15, 1e15).Draw(t, "skew"))
		q, r := headers.Parse(h, at.Add(skew)), results[v.Tightest]

		roundedUp := func(has, wantHas bool, got, want, by time.Duration) {
			if require.Equal(t, wantHas, has); has {
				require.GreaterOrEqual(t, got, want)
				require.Less(t, got, want+by)
			}
		}
		roundedUp(q.HasRetryAfter, v.Refused && !r.Never, q.RetryAfter, v.RetryAfter, time.Second)
		if config.Dialect == headers.None {
			require.False(t, q.HasLimit || q.HasRemaining || q.HasReset)
			return
		}
		require.True(t, q.HasLimit && q.HasRemaining)
		require.Equal(t, [2]int{r.Limit, r.Remaining}, [2]int{q.Limit, q.Remaining})
		require.Equal(t, headers.Quota{Limit: r.Limit, Remaining: r.Remaining, HasLimit: true, HasRemaining: true}, headers.ParseCounts(h))
		reset, rounding := r.ResetAfter, time.Second
		if v.Refused || r.Remaining == 0 {
			reset = v.RetryAfter
		}
		if !q.Date.IsZero() {
			rounding += time.Second
		}
		roundedUp(q.HasReset, !r.Never && (v.Refused || config.Reset != headers.ResetUnixOnRefusal), q.Reset, reset, rounding)
	})
}

func FuzzParse(f *testing.F) {
	for text := range parseCases() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		h := headerOfLines(text)
		q := headers.Parse(h, parseTime())
		require.GreaterOrEqual(t, min(int64(q.Limit), int64(q.Remaining), int64(q.Reset), int64(q.RetryAfter)), int64(0))
		require.True(t, q.HasLimit || q.Limit == 0)
		require.True(t, q.HasRemaining || q.Remaining == 0)
		require.True(t, q.HasReset || q.Reset == 0 && q.Date.IsZero())
		require.True(t, q.HasRetryAfter || q.RetryAfter == 0)

		counts := headers.ParseCounts(h)
		require.Equal(t, headers.Quota{Limit: counts.Limit, HasLimit: counts.HasLimit, Remaining: q.Remaining, HasRemaining: q.HasRemaining}, counts)

		h.Set("Date", "Fri, 15 Jan 2027 07:00:00 GMT")
		require.Equal(t, headers.Parse(h, parseTime()), headers.Parse(h, time.Time{}), "given a Date, our clock is of no account")
	})
}

func ExampleParse() {
	h := http.Header{}
	h.Set("Date", "Fri, 15 Jan 2027 08:00:00 GMT")
	h.Set("X-RateLimit-Limit", "100")
	h.Set("X-RateLimit-Remaining", "7")
	h.Set("X-RateLimit-Reset", "1800000030")

	if q := headers.Parse(h, time.Now()); q.HasRemaining && q.HasReset {
		fmt.Printf("%d of %d left for %v\n", q.Remaining, q.Limit, q.Reset)
	}
	// Output: 7 of 100 left for 30s
}
