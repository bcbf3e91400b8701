package headers

import (
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// Write describes a decision in h, and returns its verdict.
//
// If h describes a quota already, as it does behind another middleware, only
// one of the two is kept: a refusal's, or else the one with less remaining.
func (c Config) Write(h http.Header, checks []limiter.Check, results []limiter.Result) Verdict {
	v := Judge(checks, results)
	if v.Tightest < 0 {
		return v
	}
	r := &results[v.Tightest]
	reset := r.ResetAfter
	if v.Refused || r.Remaining == 0 {
		reset = v.RetryAfter
	}
	if len(h) > 0 {
		if !v.Refused && (c.Dialect == None || describesTighter(h, r, reset)) {
			return v
		}
		Remove(h)
	}

	var f fields
	var buffer [256]byte
	text := buffer[:0]
	switch c.Dialect {
	case XRateLimit:
		text = f.number(text, xLimit, int64(r.Limit))
		text = f.number(text, xRemaining, int64(r.Remaining))
		switch {
		case r.Never:
		case c.Reset == ResetSeconds:
			text = f.number(text, xReset, seconds(reset))
		case c.Reset == ResetUnix || v.Refused:
			text = f.number(text, xReset, unixSeconds(r, reset))
		}
	case Draft6:
		text = f.number(text, draft6Limit, int64(r.Limit))
		text = f.number(text, draft6Remaining, int64(r.Remaining))
		if !r.Never {
			text = f.number(text, draft6Reset, seconds(reset))
		}
		limit := &checks[v.Tightest].Limit
		text = f.end(appendWindow(strconv.AppendInt(text, int64(limit.Count()), 10), limit), ietfPolicy)
	case Draft8:
		text = f.end(appendPolicies(text, checks, results), ietfPolicy)
		text = appendParameter(appendName(text, checks[v.Tightest].Layer), ";r=", int64(r.Remaining))
		if !r.Never {
			text = appendParameter(text, ";t=", seconds(reset))
		}
		text = f.end(text, ietfQuota)
	}
	if v.Refused && !r.Never {
		text = f.number(text, retryAfter, max(seconds(max(v.RetryAfter, c.MinRetryAfter)), 1))
	}
	f.set(h, text)
	return v
}

// fields marks where the values of a few fields end in one text, so that they
// all take two allocations.
type fields struct {
	names [5]string
	ends  [5]int
	count int
}

func (f *fields) number(text []byte, name string, n int64) []byte {
	return f.end(strconv.AppendInt(text, n, 10), name)
}

func (f *fields) end(text []byte, name string) []byte {
	f.names[f.count], f.ends[f.count] = name, len(text)
	f.count++
	return text
}

func (f *fields) set(h http.Header, text []byte) {
	all, values := string(text), make([]string, f.count)
	start := 0
	for i := range values {
		values[i], start = all[start:f.ends[i]], f.ends[i]
		h[f.names[i]] = values[i : i+1 : i+1] // so that Header.Add cannot reach the next value
	}
}

func appendPolicies(text []byte, checks []limiter.Check, results []limiter.Result) []byte {
	separator := ""
	for i := range checks {
		c := &checks[i]
		if hasQuota(c, &results[i]) || c.Refuses(&results[i]) {
			text = appendName(append(text, separator...), c.Layer)
			text = appendWindow(appendParameter(text, ";q=", int64(c.Limit.Count())), &c.Limit)
			if c.Limit.Algorithm() == limiter.AlgorithmInFlight {
				text = append(text, `;qu="concurrent-requests"`...)
			}
			separator = ", "
		}
	}
	return text
}

// appendName writes an RFC 9651 string, which holds only printable ASCII.
func appendName(text []byte, name string) []byte {
	return append(append(append(text, '"'), url.PathEscape(name)...), '"')
}

func appendWindow(text []byte, l *limiter.Limit) []byte {
	if l.Algorithm() == limiter.AlgorithmInFlight {
		return text
	}
	return appendParameter(text, ";w=", seconds(l.Period()))
}

func appendParameter(text []byte, key string, n int64) []byte {
	return strconv.AppendInt(append(text, key...), n, 10)
}

func seconds(d time.Duration) int64 {
	return int64((d + time.Second - 1) / time.Second)
}

func unixSeconds(r *limiter.Result, after time.Duration) int64 {
	return seconds(time.Duration(r.Receipt.At)*time.Microsecond + after)
}
