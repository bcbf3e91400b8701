package failover

import (
	"cmp"
	"context"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// applyPolicies decides the checks that the remote store left Degraded, so that
// with those it did decide they still make one all-or-nothing decision.
func (s *Store) applyPolicies(ctx context.Context, checks []limiter.Check, results []limiter.Result, failure error) error {
	if err := cmp.Or(ctx.Err(), failClosed(checks, results, failure)); err != nil {
		remote.Undo(s.remote, checks, results)
		return err
	}

	local := make([]limiter.Check, 0, 8)
	for i := range checks {
		if results[i].Degraded && checks[i].OnFailure == limiter.CountLocally {
			local = append(local, s.share(checks[i], checks[i].Cost))
		}
	}
	if remote.Refused(checks, results) {
		// A check that never passes carries the verdict over to the local store.
		local = append(local, limiter.Check{Limit: limiter.FixedWindow(0, limiter.MinPeriod)})
	}
	counted := make([]limiter.Result, len(local))
	_ = s.local.Decide(ctx, local, counted) // memstore never fails
	if remote.Refused(local, counted) {
		remote.Undo(s.remote, checks, results)
	}

	for i := range checks {
		switch c, r := &checks[i], &results[i]; {
		case !r.Degraded:
			continue
		case c.OnFailure == limiter.CountLocally:
			*r, counted = counted[0], counted[1:]
		default:
			*r = limiter.Result{Allowed: true, Limit: c.Limit.Burst(), Remaining: c.Limit.Burst()}
			r.Receipt.At = time.Now().UnixMicro()
		}
		results[i].Degraded = true
	}
	return nil
}

// failClosed returns failure if an undecided check asks for that.
func failClosed(checks []limiter.Check, results []limiter.Result, failure error) error {
	for i := range checks {
		if c := &checks[i]; results[i].Degraded && c.OnFailure == limiter.FailClosed && c.Mode&limiter.Shadow == 0 {
			return failure
		}
	}
	return nil
}

// share returns the check with this process's share of its limit. A share
// holds at least one request of this cost if the whole limit does, so that an
// outage turns no "later" into "never".
func (s *Store) share(c limiter.Check, cost int) limiter.Check {
	whole := c.Limit
	if s.replicas == 1 || whole.Count() == 0 {
		return c
	}
	divided := func(n int) int { return (n-1)/s.replicas + 1 }
	capacity := divided(whole.Burst())
	if cost <= whole.Burst() {
		capacity = max(capacity, cost)
	}
	if whole.Algorithm() == limiter.AlgorithmTokenBucket {
		c.Limit = whole.WithCount(divided(whole.Count())).WithBurst(capacity)
	} else {
		c.Limit = whole.WithCount(capacity)
	}
	return c
}
