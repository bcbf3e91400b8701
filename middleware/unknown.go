package middleware

import (
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// LimitUnknown is what a [Layer.LimitFor] returns when it cannot find a caller's
// limit now, and will try again after retry. Package limitcache does that for you.
//
// The caller is then counted under the layer's own limit, apart from their real
// counter, which may hold far more than that limit allows. The result is Degraded,
// and a refusal tells them to wait no longer than retry.
func LimitUnknown(retry time.Duration) (limiter.Limit, bool) {
	// No valid limit looks like this, so it cannot be taken for a caller's own.
	return limiter.Unlimited().WithLockout(max(retry, limiter.MinPeriod)), false
}

// retryOfUnknown returns the wait in a result of LimitUnknown, or else 0.
func retryOfUnknown(limit limiter.Limit) time.Duration {
	if limit.Algorithm() != limiter.AlgorithmUnlimited {
		return 0
	}
	return limit.Lockout()
}

// unknownSuffix ends the layer name of the counters for callers whose limit is
// unknown. No layer's own name can hold it.
const unknownSuffix = "~unknown"

// withUnknown returns a caller's check in l, and the one that stands in for it while
// their limit is unknown, if that can happen.
func (l *layer) withUnknown(c limiter.Check) []limiter.Check {
	if l.LimitFor == nil || l.Limit.Algorithm() == limiter.AlgorithmUnlimited {
		return []limiter.Check{c}
	}
	standIn := c
	standIn.Layer, standIn.Limit = c.Layer+unknownSuffix, l.Limit
	return []limiter.Check{c, standIn}
}

// showUnknown shortens the waits of the layers that did not know the caller's limit,
// and returns the checks without unknownSuffix.
func (x *exchange) showUnknown() []limiter.Check {
	checks := slices.Clone(x.tab.Checks)
	for i, l := range x.layers {
		if r := &x.tab.Results[i]; l.retry > 0 {
			if r.Never && checks[i].Cost >= 0 { // the real limit may well hold it
				r.Never, r.RetryAfter = false, l.retry
			}
			capWait(r, l.retry)
			checks[i].Layer = l.Name
		}
	}
	return checks
}

func capWait(r *limiter.Result, retry time.Duration) {
	r.RetryAfter, r.ResetAfter = min(r.RetryAfter, retry), min(r.ResetAfter, retry)
}
