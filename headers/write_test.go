package headers_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
)

// An outcome is one layer of a decision that was made at Unix time 1,800,000,000.
type outcome struct {
	check  limiter.Check
	result limiter.Result
}

func passed(name string, count, remaining int, wait, whole time.Duration) outcome {
	return outcome{
		limiter.Check{Layer: name, Limit: limiter.SlidingWindow(count, time.Minute)},
		limiter.Result{Allowed: true, Limit: count, Remaining: remaining, RetryAfter: wait, ResetAfter: whole, Receipt: limiter.Receipt{At: 1_800_000_000e6}},
	}
}

func refusedFor(name string, count int, wait time.Duration) outcome {
	o := passed(name, count, 0, wait, 2*time.Minute)
	o.result.Allowed, o.result.Never = false, wait == 0
	return o
}

func (o outcome) with(change func(*limiter.Check, *limiter.Result)) outcome {
	change(&o.check, &o.result)
	return o
}

func writeTo(h http.Header, cfg headers.Config, outcomes ...outcome) string {
	var checks []limiter.Check
	var results []limiter.Result
	for _, o := range outcomes {
		checks, results = append(checks, o.check), append(results, o.result)
	}
	cfg.Write(h, checks, results)
	var text strings.Builder
	_ = h.WriteSubset(&text, map[string]bool{"Cache-Control": true})
	return strings.ReplaceAll(strings.TrimSpace(text.String()), "\r\n", " | ")
}

func TestWrite(t *testing.T) {
	const s = time.Second
	var (
		inSeconds = headers.Config{Reset: headers.ResetSeconds}
		draft6    = headers.Config{Dialect: headers.Draft6}
		draft8    = headers.Config{Dialect: headers.Draft8}
		none      = headers.Config{Dialect: headers.None}
		roomy     = passed("roomy", 100, 50, 0, 30*s)
		slots     = func(c *limiter.Check, _ *limiter.Result) { c.Limit = limiter.InFlight(2) }
	)
	for _, tc := range []struct {
		name     string
		cfg      headers.Config
		outcomes []outcome
		want     string
	}{
		{"Reset is when the quota is whole, rounded up", headers.Config{}, []outcome{passed("a", 10, 9, 0, 400*time.Millisecond)},
			"X-Ratelimit-Limit: 10 | X-Ratelimit-Remaining: 9 | X-Ratelimit-Reset: 1800000001"},
		{"at 0 remaining, Reset is when the next passes", inSeconds, []outcome{passed("a", 10, 0, 6*s, 60*s)},
			"X-Ratelimit-Limit: 10 | X-Ratelimit-Remaining: 0 | X-Ratelimit-Reset: 6"},
		{"no Reset until a refusal", headers.Config{Reset: headers.ResetUnixOnRefusal}, []outcome{roomy},
			"X-Ratelimit-Limit: 100 | X-Ratelimit-Remaining: 50"},
		{"a wait of 0.2 s", none, []outcome{refusedFor("a", 5, 200*time.Millisecond)}, "Retry-After: 1"},
		{"a wait of 1.9 s", none, []outcome{refusedFor("a", 5, 1900*time.Millisecond)}, "Retry-After: 2"},
		{"a floor raises only Retry-After", headers.Config{Reset: headers.ResetSeconds, MinRetryAfter: time.Minute}, []outcome{refusedFor("a", 5, 3*s)},
			"Retry-After: 60 | X-Ratelimit-Limit: 5 | X-Ratelimit-Remaining: 0 | X-Ratelimit-Reset: 3"},
		{"the lowest Remaining, then the longest wait", inSeconds, []outcome{roomy, passed("a", 5, 0, 5*s, 90*s), passed("b", 7, 0, 9*s, 9*s)},
			"X-Ratelimit-Limit: 7 | X-Ratelimit-Remaining: 0 | X-Ratelimit-Reset: 9"},
		{"the refuser with the longest wait", inSeconds, []outcome{refusedFor("a", 5, 5*s), refusedFor("b", 7, 40*s), roomy},
			"Retry-After: 40 | X-Ratelimit-Limit: 7 | X-Ratelimit-Remaining: 0 | X-Ratelimit-Reset: 40"},
		{"the wait covers a layer that did not refuse", inSeconds, []outcome{passed("a", 5, 0, 12*s, 60*s), refusedFor("b", 7, s)},
			"Retry-After: 12 | X-Ratelimit-Limit: 7 | X-Ratelimit-Remaining: 0 | X-Ratelimit-Reset: 12"},
		{"never has no wait", headers.Config{MinRetryAfter: time.Minute}, []outcome{refusedFor("a", 5, 40*s), refusedFor("b", 0, 0)},
			"X-Ratelimit-Limit: 0 | X-Ratelimit-Remaining: 0"},
		{"shadow, in-flight and uncounted layers show nothing", draft8, []outcome{
			refusedFor("shadow", 1, s).with(func(c *limiter.Check, _ *limiter.Result) { c.Mode = limiter.Shadow }),
			passed("slots", 2, 0, s, s).with(slots),
			passed("open", 1, 0, 0, 0).with(func(c *limiter.Check, r *limiter.Result) { c.OnFailure, r.Degraded = limiter.FailOpen, true }),
		}, ""},
		{"Remaining is weighed by the cost", inSeconds, []outcome{
			roomy, passed("tokens", 10_000, 6000, 0, s).with(func(c *limiter.Check, _ *limiter.Result) { c.Cost = 4000 }),
		}, "X-Ratelimit-Limit: 10000 | X-Ratelimit-Remaining: 6000 | X-Ratelimit-Reset: 1"},
		{"a period that is not whole seconds has no window", draft8, []outcome{
			roomy.with(func(c *limiter.Check, _ *limiter.Result) { c.Limit = limiter.TokenBucket(100, s/10) }),
		}, `Ratelimit: "roomy";r=50;t=30 | Ratelimit-Policy: "roomy";q=100`},
		{"draft 6", draft6, []outcome{roomy},
			"Ratelimit-Limit: 100 | Ratelimit-Policy: 100;w=60 | Ratelimit-Remaining: 50 | Ratelimit-Reset: 30"},
		{"draft 8", draft8, []outcome{passed("día", 1000, 900, 0, s), roomy},
			`Ratelimit: "roomy";r=50;t=30 | Ratelimit-Policy: "d%C3%ADa";q=1000;w=60, "roomy";q=100;w=60`},
		{"draft 8 on a full in-flight limit", draft8, []outcome{refusedFor("slots", 2, s).with(slots)},
			`Ratelimit: "slots";r=0;t=1 | Ratelimit-Policy: "slots";q=2;qu="concurrent-requests" | Retry-After: 1`},
		{"a name stays text", draft8, []outcome{refusedFor("a\"\r\n;r=9,\\", 0, 0)},
			`Ratelimit: "a%22%0D%0A%3Br=9%2C%5C";r=0 | Ratelimit-Policy: "a%22%0D%0A%3Br=9%2C%5C";q=0;w=60`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			require.NoError(t, tc.cfg.Validate())
			assert.Equal(t, tc.want, writeTo(http.Header{}, tc.cfg, tc.outcomes...))
		})
	}
}

func TestStackedWritersLeaveOneSet(t *testing.T) {
	configs := []headers.Config{{}, {Reset: headers.ResetSeconds}, {Dialect: headers.Draft6}, {Dialect: headers.Draft8}}
	roomy, tight := passed("roomy", 100, 50, 0, time.Minute), passed("tight", 10, 3, 0, time.Second)
	soon, late := passed("soon", 5, 0, time.Second, time.Hour), passed("late", 7, 0, time.Minute, time.Minute)
	refusal := refusedFor("refuser", 20, time.Second).with(func(_ *limiter.Check, r *limiter.Result) { r.Remaining = 9 })
	for _, outer := range configs {
		for _, inner := range configs {
			stack := func(first, second outcome) string {
				h := http.Header{}
				writeTo(h, outer, first)
				return writeTo(h, inner, second)
			}
			assert.Equal(t, writeTo(http.Header{}, inner, tight), stack(roomy, tight))
			assert.Equal(t, writeTo(http.Header{}, outer, tight), stack(tight, roomy))
			assert.Equal(t, writeTo(http.Header{}, inner, late), stack(soon, late))
			assert.Equal(t, writeTo(http.Header{}, outer, late), stack(late, soon))
			assert.Equal(t, writeTo(http.Header{}, inner, refusal), stack(tight, refusal))
		}
		h := http.Header{}
		assert.Equal(t, writeTo(h, outer, roomy), writeTo(h, headers.Config{Dialect: headers.None}, tight))
		assert.Equal(t, "Retry-After: 1", writeTo(h, headers.Config{Dialect: headers.None}, refusal))
	}
}

func TestResponsesShareNoValue(t *testing.T) {
	var all []http.Header
	for i := range 1000 {
		h := http.Header{}
		writeTo(h, headers.Config{}, passed("a", 5000, i, 0, time.Second))
		all = append(all, h)
	}
	for i := 0; i < len(all); i += 2 {
		for name := range all[i] {
			all[i].Add(name, "added")
			all[i][name][0] = "changed"
		}
	}
	for i := 1; i < len(all); i += 2 {
		require.Equal(t, writeTo(http.Header{}, headers.Config{}, passed("a", 5000, i, 0, time.Second)), writeTo(all[i], headers.Config{}))
	}
}

func costing(cost int) func(*limiter.Check, *limiter.Result) {
	return func(c *limiter.Check, _ *limiter.Result) { c.Cost = cost }
}

func TestStackedWritersWeighTheCost(t *testing.T) {
	tokens := passed("tokens", 100_000, 96_000, 0, time.Minute).with(costing(4000)) // 24 more pass
	for _, other := range []outcome{
		passed("ip", 1000, 999, 0, time.Minute),
		passed("rows", 1000, 500, 0, time.Minute).with(costing(10)),
	} {
		for _, cfg := range []headers.Config{{}, {Dialect: headers.Draft6}, {Dialect: headers.Draft8}} {
			for _, order := range [][2]outcome{{tokens, other}, {other, tokens}} {
				h := http.Header{}
				writeTo(h, cfg, order[0])
				assert.Equal(t, writeTo(http.Header{}, cfg, tokens), writeTo(h, cfg, order[1]))
			}
		}
	}
}

func TestARefusalWaitsForAnOuterQuotaToo(t *testing.T) {
	for _, outer := range []headers.Config{{}, {Reset: headers.ResetUnixOnRefusal}, {Dialect: headers.Draft8}} {
		for want, spent := range map[string]outcome{
			"40": passed("outer", 10, 0, 40*time.Second, time.Hour),
			"30": passed("outer", 10, 3, 30*time.Second, time.Hour).with(costing(7)),
			"5":  passed("outer", 10, 1, 0, time.Hour),
		} {
			h := http.Header{}
			writeTo(h, outer, spent)
			assert.Equal(t, "Retry-After: "+want, writeTo(h, headers.Config{Dialect: headers.None}, refusedFor("inner", 5, 5*time.Second)))
		}
	}
}

func TestMerge(t *testing.T) {
	ours := http.Header{}
	kept := writeTo(ours, headers.Config{Reset: headers.ResetSeconds}, passed("ours", 100, 50, 0, time.Minute).with(costing(10)))
	for _, tc := range []struct {
		theirs http.Header
		want   string
	}{
		{http.Header{}, kept},
		{http.Header{"X-Ratelimit-Remaining": {"6"}, "X-Ratelimit-Limit": {"9"}}, kept},
		{http.Header{"X-Ratelimit-Remaining": {"many"}}, kept},
		{http.Header{"Ratelimit-Policy": {`"a";q=9`}}, kept},
		{http.Header{"X-Ratelimit-Remaining": {"4"}}, "X-Ratelimit-Remaining: 4"},
		{http.Header{"Ratelimit": {`"a";t=3;r=4;pk=:YQ==:`}}, `Ratelimit: "a";t=3;r=4;pk=:YQ==:`},
		{http.Header{"Ratelimit-Remaining": {"5"}, "Ratelimit-Reset": {"61"}}, "Ratelimit-Remaining: 5 | Ratelimit-Reset: 61"},
		{http.Header{"Ratelimit": {`"day";r=900, "sec";r=0`}}, `Ratelimit: "day";r=900, "sec";r=0`},
		{http.Header{"Ratelimit": {"limit=100, remaining=0, reset=50"}}, "Ratelimit: limit=100, remaining=0, reset=50"},
		{http.Header{"X-Ratelimit-Remaining": {"70"}, "Retry-After": {"3"}}, "Retry-After: 3 | " + kept},
	} {
		headers.Merge(tc.theirs, ours)
		assert.Equal(t, tc.want, writeTo(tc.theirs, headers.Config{}))
	}
}

func TestTheZeroWriterWritesAsTheZeroConfigDoes(t *testing.T) {
	var w headers.Writer
	o, got, want := refusedFor("api", 5, time.Second), http.Header{}, http.Header{}
	checks, results := []limiter.Check{o.check}, []limiter.Result{o.result}
	assert.Equal(t, headers.Config{}.Write(want, checks, results), w.Write(got, checks, results))
	assert.Equal(t, want, got)
}
