package client

import (
	"net/http"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

// An Answer is what the transport takes a response to say about rate limits.
// [Config.Interpret] may change it.
type Answer struct {
	// Refused reports that a rate limit turned the request away before the server
	// acted on it. Such a request is sent again whatever its method.
	Refused bool
	// Final reports that the request must not be sent again.
	Final bool
	// RetryAfter is the wait that the server asks for, or 0 if it names none.
	RetryAfter time.Duration
	// Quotas are those that the request counts against. To pace requests, a quota
	// needs a Remaining, or else a Limit and a Window within which the transport
	// counts for itself. Set the Has field of each figure that you give.
	Quotas []headers.Quota
}

// statusOverloaded is Anthropic's status for a request that it had no room for.
const statusOverloaded = 529

// These bound what a server or a hook can claim, so that no sum overflows.
const (
	mostUnits   = 1 << 30
	longestWait = 100 * 365 * 24 * time.Hour
)

// interpret reads a response that arrived at now.
func (c *Config) interpret(resp *http.Response, unannounced *unannouncedLimit, now time.Time) Answer {
	a := Answer{Final: resp.Header.Get("X-Should-Retry") == "false"}
	if !fromCache(resp) {
		a.Quotas = headers.ParseAll(resp.Header, now)
	}
	if unannounced.quota.HasLimit {
		a.Quotas = append(a.Quotas, unannounced.quota)
	}
	if resp.StatusCode >= http.StatusBadRequest {
		a.readError(resp, unannounced, headers.Parse(resp.Header, now))
	}
	if c.Interpret != nil {
		peek(resp, func() { c.Interpret(resp, &a) })
	}
	a.bound()
	return a
}

func (a *Answer) readError(resp *http.Response, unannounced *unannouncedLimit, tightest headers.Quota) {
	a.RetryAfter = tightest.RetryAfter
	if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusForbidden {
		return
	}
	explained := tightest.HasRetryAfter || tightest.HasRemaining && tightest.Remaining == 0
	if !explained {
		a.RetryAfter = unannounced.waitIn(resp)
	}
	a.Refused = resp.StatusCode == http.StatusTooManyRequests || explained || a.RetryAfter > 0
	if tightest.HasLimit && tightest.Limit == 0 && !tightest.HasReset && a.RetryAfter == 0 {
		a.Final = true // nothing ever passes
	}
}

func (a *Answer) bound() {
	a.RetryAfter = clamp(a.RetryAfter, longestWait)
	// The slice is copied because a hook may share its own among responses.
	a.Quotas = slices.Clone(a.Quotas[:min(len(a.Quotas), maxRouteQuotas)])
	for i := range a.Quotas {
		q := &a.Quotas[i]
		q.Limit, q.Remaining = clamp(q.Limit, mostUnits), clamp(q.Remaining, mostUnits)
		q.Reset, q.Window = clamp(q.Reset, longestWait), clamp(q.Window, longestWait)
	}
}

func clamp[T int | time.Duration](value, most T) T { return min(max(value, 0), most) }

// fromCache reports whether the response's quota is that of an earlier moment,
// and perhaps of another caller.
func fromCache(resp *http.Response) bool {
	age := resp.Header["Age"]
	return resp.StatusCode < http.StatusBadRequest && len(age) > 0 && age[0] != "0"
}
