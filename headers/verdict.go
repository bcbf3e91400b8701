package headers

import (
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// A Verdict is what the results of a request's checks come to.
type Verdict struct {
	// Refused reports that the request does not pass.
	Refused bool
	// Tightest is the index of the check that the fields describe, or -1 if none
	// has a quota to show. On a refusal it is the refusing check with the longest
	// wait; otherwise the one with the lowest Remaining, then the longest wait.
	Tightest int
	// RetryAfter is the time until the same request passes all of its checks. It
	// is 0 if the request passes now, or never will.
	RetryAfter time.Duration
}

// Judge sums up the results of one decision.
func Judge(checks []limiter.Check, results []limiter.Result) Verdict {
	v := Verdict{Tightest: -1}
	for i := range checks {
		c, r := &checks[i], &results[i]
		refuses := c.Refuses(r)
		if !refuses && !hasQuota(c, r) {
			continue
		}
		v.RetryAfter = max(v.RetryAfter, r.RetryAfter)
		if v.Tightest < 0 || tighter(r, &results[v.Tightest]) {
			v.Tightest, v.Refused = i, refuses
		}
	}
	if v.Refused && results[v.Tightest].Never {
		v.RetryAfter = 0
	}
	return v
}

// hasQuota reports whether the check says how many more requests will pass. An
// in-flight limit does not: its slot is free again when the caller reads this.
func hasQuota(c *limiter.Check, r *limiter.Result) bool {
	return c.Mode&(limiter.Shadow|limiter.Peek) == 0 &&
		c.Limit.Algorithm() != limiter.AlgorithmInFlight &&
		(!r.Degraded || c.OnFailure != limiter.FailOpen)
}

func tighter(a, b *limiter.Result) bool {
	switch {
	case a.Allowed != b.Allowed:
		return !a.Allowed
	case a.Never != b.Never:
		return a.Never
	case a.Allowed && a.Remaining != b.Remaining:
		return a.Remaining < b.Remaining
	case a.RetryAfter != b.RetryAfter:
		return a.RetryAfter > b.RetryAfter
	}
	return a.ResetAfter > b.ResetAfter
}
