package headers

import (
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// A Verdict is what a response says about a decision.
type Verdict struct {
	// Refused reports that the request does not pass.
	Refused bool
	// Tightest is the index of the check that the fields describe, or -1.
	Tightest int
	// RetryAfter is the wait, also for any limiter further out.
	RetryAfter time.Duration
}

// Judge returns what [Config.Write] would return for an empty header.
func Judge(checks []limiter.Check, results []limiter.Result) Verdict {
	allowed, tightest, wait := limiter.Judge(checks, results)
	return Verdict{Refused: !allowed, Tightest: tightest, RetryAfter: wait}
}

// Write describes a decision in h, by its tightest check. A refusal also gets
// Cache-Control: no-store, so that no cache gives it to another caller.
//
// If h describes a quota already, as it does behind another middleware, only
// one of the two is kept: a refusal's, or else the one that lets fewer requests
// pass. A refusal's wait then covers the other quota too.
func (c Config) Write(h http.Header, checks []limiter.Check, results []limiter.Result) Verdict {
	w := writers.Get().(*Writer)
	defer writers.Put(w)
	w.config = c
	return w.Write(h, checks, results)
}

// Write is [Config.Write].
func (w *Writer) Write(h http.Header, checks []limiter.Check, results []limiter.Result) Verdict {
	c, v := &w.config, Judge(checks, results)
	if v.Tightest < 0 || c.Dialect == None && !v.Refused {
		return v
	}
	r := &results[v.Tightest]
	forInner := aside{cost: int64(max(checks[v.Tightest].Cost, 1))}
	if !v.Refused {
		forInner.wait = seconds(v.RetryAfter)
	}
	reset := r.ResetAfter
	if v.Refused || r.Remaining == 0 {
		reset = v.RetryAfter
	}
	if len(h) > 0 {
		if other, ok := standingIn(h, r.Time()); ok {
			if !v.Refused && other.tighterThan(standing{int64(r.Remaining), reset, forInner}) {
				return v
			}
			if v.Refused && !r.Never && other.wait > seconds(reset) {
				reset = time.Duration(other.wait) * time.Second
				v.RetryAfter = reset
			}
			Remove(h)
		}
	}

	switch c.Dialect {
	case None:
	case XRateLimit:
		w.set(h, xLimit, w.number(&w.limit, int64(r.Limit)))
		w.setWithAside(h, xRemaining, w.number(&w.remaining, int64(r.Remaining)), forInner)
		switch {
		case r.Never:
		case c.Reset == ResetSeconds:
			w.set(h, xReset, w.number(&w.reset, seconds(reset)))
		case c.Reset == ResetUnix || v.Refused:
			w.set(h, xReset, w.number(&w.reset, unixSeconds(r, reset)))
		}
	case Draft6:
		w.set(h, draft6Limit, w.number(&w.limit, int64(r.Limit)))
		w.setWithAside(h, draft6Remaining, w.number(&w.remaining, int64(r.Remaining)), forInner)
		if !r.Never {
			w.set(h, draft6Reset, w.number(&w.reset, seconds(reset)))
		}
		if limit := &checks[v.Tightest].Limit; hasWindow(limit) {
			w.set(h, ietfPolicy, w.text(appendWindow(strconv.AppendInt(w.scratch, quotaOf(limit, r), 10), limit)))
		}
	case Draft8:
		w.set(h, ietfPolicy, w.text(appendPolicies(w.scratch, checks, results)))
		quota := appendParameter(appendName(w.scratch, checks[v.Tightest].Layer), ";r=", int64(r.Remaining))
		if !r.Never {
			quota = appendParameter(quota, ";t=", seconds(reset))
		}
		w.setWithAside(h, ietfQuota, w.text(quota), forInner)
	}
	if v.Refused {
		w.set(h, "Cache-Control", "no-store")
		if !r.Never {
			w.set(h, retryAfter, w.number(&w.retryAfter, max(seconds(max(v.RetryAfter, c.MinRetryAfter)), 1)))
		}
	}
	return v
}

func appendPolicies(text []byte, checks []limiter.Check, results []limiter.Result) []byte {
	separator := ""
	for i := range checks {
		c := &checks[i]
		if c.HasQuota(&results[i]) || c.Refuses(&results[i]) {
			text = appendName(append(text, separator...), c.Layer)
			text = appendWindow(appendParameter(text, ";q=", quotaOf(&c.Limit, &results[i])), &c.Limit)
			if c.Limit.HasSlots() {
				text = append(text, `;qu="concurrent-requests"`...)
			}
			separator = ", "
		}
	}
	return text
}

// quotaOf returns the limit's count, with any credit that has been granted.
func quotaOf(l *limiter.Limit, r *limiter.Result) int64 {
	return int64(l.Count()) + int64(max(r.Limit-l.Burst(), 0))
}

// appendName writes an RFC 9651 string, which holds only printable ASCII.
func appendName(text []byte, name string) []byte {
	return append(append(append(text, '"'), url.PathEscape(name)...), '"')
}

// hasWindow reports whether the limit has a period that whole seconds can give.
func hasWindow(l *limiter.Limit) bool {
	return !l.HasSlots() && l.Period()%time.Second == 0
}

func appendWindow(text []byte, l *limiter.Limit) []byte {
	if !hasWindow(l) {
		return text
	}
	return appendParameter(text, ";w=", seconds(l.Period()))
}

func appendParameter(text []byte, key string, n int64) []byte {
	const most = 999_999_999_999_999 // in a structured field
	return strconv.AppendInt(append(text, key...), min(n, most), 10)
}

func seconds(d time.Duration) int64 {
	return int64((d + time.Second - 1) / time.Second)
}

func unixSeconds(r *limiter.Result, after time.Duration) int64 {
	return seconds(time.Duration(r.Receipt.At)*time.Microsecond + after)
}
