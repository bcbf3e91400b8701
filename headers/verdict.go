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
	// wait; otherwise the one with the lowest Remaining for its cost, then the
	// longest wait.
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
		if v.Tightest < 0 || tighter(r, c.Cost, &results[v.Tightest], checks[v.Tightest].Cost) {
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

func tighter(a *limiter.Result, aCost int, b *limiter.Result, bCost int) bool {
	// Each Remaining in requests and not in units, cross-multiplied.
	aLeft, bLeft := int64(a.Remaining)*int64(max(bCost, 1)), int64(b.Remaining)*int64(max(aCost, 1))
	switch {
	case a.Allowed != b.Allowed:
		return !a.Allowed
	case a.Never != b.Never:
		return a.Never
	case a.Allowed && aLeft != bLeft:
		return aLeft < bLeft
	case a.RetryAfter != b.RetryAfter:
		return a.RetryAfter > b.RetryAfter
	}
	return a.ResetAfter > b.ResetAfter
}
