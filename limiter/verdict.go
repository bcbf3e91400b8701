package limiter

import "time"

// A Verdict is what the results of one decision come to.
type Verdict struct {
	// Allowed reports that the request passes.
	Allowed bool
	// Tightest is the index of the result to tell the caller about, or -1 if none
	// has a quota to show. On a refusal it is the refusing check with the longest
	// wait. Otherwise it is the one that lets the fewest more requests pass.
	Tightest int
	// RetryAfter is the time until the same request passes all of its checks. It
	// is 0 if that is now, or never.
	RetryAfter time.Duration
	// Results has the result of each check.
	Results []Result
}

// Judge sums up the results of one decision, as the fields of a [Verdict] do.
func Judge(checks []Check, results []Result) (allowed bool, tightest int, wait time.Duration) {
	allowed, tightest = true, -1
	for i := range checks {
		c, r := &checks[i], &results[i]
		refuses := c.Refuses(r)
		if !refuses && !c.HasQuota(r) {
			continue
		}
		wait = max(wait, r.RetryAfter)
		if tightest < 0 || tighter(r, c.Cost, &results[tightest], checks[tightest].Cost) {
			tightest, allowed = i, !refuses
		}
	}
	if !allowed && results[tightest].Never {
		wait = 0
	}
	return allowed, tightest, wait
}

// HasQuota reports whether r, the result of this check, says how many more
// requests will pass. An in-flight limit's does not, because its slot is free
// again by the time that the caller hears of it.
func (c *Check) HasQuota(r *Result) bool {
	return c.enforced() && !c.Limit.HasSlots() && (!r.Degraded || c.OnFailure != FailOpen)
}

func tighter(a *Result, aCost int, b *Result, bCost int) bool {
	// Each Remaining in requests and not in units, cross-multiplied.
	aLeft, bLeft := float64(a.Remaining)*float64(max(bCost, 1)), float64(b.Remaining)*float64(max(aCost, 1))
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

func passes(checks []Check, results []Result) bool {
	for i := range checks {
		if checks[i].Refuses(&results[i]) {
			return false
		}
	}
	return true
}
