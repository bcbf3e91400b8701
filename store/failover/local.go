package failover

import (
	"math"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// This file has the decisions that are made on the mirror, and reported afterwards.

const chargesNothing = limiter.Peek | limiter.Grant | limiter.Block

// tolerate admits a request whose checks all have room, in the mirror and in their
// tolerance, and reports whether it did. Any other request is for the remote store.
func (s *Store) tolerate(accounts []*account, checks []limiter.Check, results []limiter.Result, elapsed time.Duration) bool {
	now := s.mirror.timeAt(elapsed)
	for i, a := range accounts {
		c := &checks[i]
		if c.Limit.Tolerance() == 0 || c.Mode&chargesNothing != 0 || a.unconfirmed() > int64(c.Limit.Tolerance())-int64(c.Cost) {
			return false
		}
		if s.mirror.view(a, c, now).Blocks(&limiter.Check{Limit: c.Limit, Cost: c.Cost}, now) { // a shadow check too
			return false
		}
	}
	// On a clock that is ahead of a counter's own, each report would free the tolerance anew.
	// And the rest of the outbox is kept for what has no other way to the store.
	if s.health.degraded() || elapsed < s.mirror.unsteady || s.outbox.size+len(checks) > s.outbox.capacity/2 {
		return false
	}
	for i, a := range accounts {
		c, r := &checks[i], &results[i]
		a.state.Decide(c, now, false, r)
		r.Receipt.Local = true
		s.mirror.save(a, c, r, now)
		s.oweUnits(a, c, charge{r.Receipt, 1, false}, nil, elapsed)
	}
	return true
}

// decideWithout decides, by its failure policy, each check whose server gave no answer.
// It reports whether the request is refused, as the other checks may have done already.
func (s *Store) decideWithout(missing []*server, accounts []*account, checks []limiter.Check, results []limiter.Result, refused bool) bool {
	elapsed := s.elapsed()
	now := s.mirror.timeAt(elapsed)
	for i, sv := range missing {
		if c := &checks[i]; sv != nil && c.OnFailure == limiter.CountLocally {
			shared := s.shareOf(c, c.Cost)
			refused = s.mirror.view(accounts[i], c, now).Blocks(&shared.check, now) || refused
		}
	}
	for i, sv := range missing {
		switch c, r := &checks[i], &results[i]; {
		case sv == nil:
			continue
		case c.OnFailure == limiter.CountLocally:
			s.countLocally(accounts[i], c, r, refused, sv, elapsed)
		default:
			*r = limiter.Result{Allowed: true, Limit: c.Limit.Burst(), Remaining: c.Limit.Burst(), Receipt: limiter.Receipt{At: now}}
		}
		results[i].Degraded = true
	}
	return refused
}

func (s *Store) countLocally(a *account, c *limiter.Check, r *limiter.Result, refused bool, sv *server, elapsed time.Duration) {
	now, shared := s.mirror.timeAt(elapsed), s.shareOf(c, c.Cost)
	lockedUntil := a.state.LockedUntil
	a.state.Decide(&shared.check, now, refused, r)
	shared.restore(r)
	if c.Mode&limiter.Peek != 0 {
		return
	}
	s.mirror.save(a, c, r, now)

	chargedRefusal := c.Mode&(limiter.ChargeRefused|chargesNothing) == limiter.ChargeRefused &&
		!r.Never && lockedUntil <= now && !c.Limit.HasSlots()
	if r.Receipt.Open {
		s.oweUnits(a, c, charge{r.Receipt, shared.weight, true}, sv, elapsed)
	} else if chargedRefusal {
		s.oweUnits(a, c, charge{a.latest(&c.Limit, now, int64(c.Cost)), shared.weight, true}, sv, elapsed)
	}
	if a.state.LockedUntil > lockedUntil {
		s.oweLockout(a, c)
	}
}

// settleLocally settles or renews a charge on the mirror. The charge was made there,
// or it is a slot that the remote store has failed to renew.
func (s *Store) settleLocally(a *account, c *limiter.Check, r *limiter.Result) {
	elapsed, before := s.elapsed(), *r
	now, charged, shared := s.mirror.timeAt(elapsed), r.Receipt.Units, share{check: *c, weight: 1, replicas: 1}
	if r.Degraded {
		shared = s.shareOf(c, int(charged))
	}
	r.Receipt.Units *= int64(shared.weight)
	s.mirror.view(a, c, now).Settle(&shared.check, now, r)
	shared.restore(r)
	s.mirror.save(a, c, r, now)

	final := int64(c.Cost)
	switch {
	case c.Mode&limiter.Renew != 0:
		// The store gets a new slot, with this process's own time, before it loses the old.
		r.Receipt.Local, final = !r.Degraded, 0
		s.oweUnits(a, c, charge{r.Receipt, shared.weight, r.Degraded}, nil, elapsed)
	case final > charged:
		s.oweUnits(a, c, charge{a.latest(&c.Limit, now, final-charged), shared.weight, r.Degraded}, nil, elapsed)
	}
	switch {
	case !isLocal(&before):
		release := *c
		release.Mode, release.Cost = c.Mode&^limiter.Renew, 0
		s.post(a, &release, before.Receipt, before.Receipt.Expires, 0)
	case final < 0: // which leaves the charge as it was
		final = charged
		fallthrough
	default:
		s.oweSettled(a, c, charge{before.Receipt, shared.weight, r.Degraded}, min(final, charged), elapsed)
	}
}

// isLocal reports whether r's charge was made on the mirror.
func isLocal(r *limiter.Result) bool { return r.Degraded || r.Receipt.Local }

// latest returns a receipt for units that have just been added to the account's state.
func (a *account) latest(l *limiter.Limit, now, units int64) limiter.Receipt {
	if l.KeepsLog() {
		return limiter.Receipt{At: now, Expires: now + l.Period().Microseconds(), Units: units}
	}
	return limiter.Receipt{At: now, Expires: a.state.Counter.Expires, Units: units}
}

// A share is a check as one of several replicas counts it without the remote store. It
// takes the others to do as it does, so each unit weighs as much as one from every
// replica. The limit is widened by that surplus, so that a request passes as long as
// its own cost fits, and an outage turns no "later" into "never".
type share struct {
	check                     limiter.Check
	replicas, weight, surplus int
}

// shareOf returns the share of a check that is, or was, admitted at this cost.
func (s *Store) shareOf(c *limiter.Check, cost int) share {
	sh, l := share{check: *c, replicas: s.replicas, weight: 1}, &c.Limit
	if s.replicas == 1 || l.Count() == 0 || cost < 0 || c.Mode&(limiter.Grant|limiter.Block) != 0 {
		return sh
	}
	most := min(max(l.MaxCount(), limiter.MaxCount), math.MaxInt-l.Burst()) // beyond it the arithmetic saturates
	sh.weight = min(s.replicas, max(most/max(cost, 1), 1))
	sh.surplus = cost * (sh.weight - 1)
	if c.Cost > 0 {
		sh.check.Cost = min(c.Cost, math.MaxInt/sh.weight) * sh.weight
	}
	if l.Algorithm() == limiter.AlgorithmTokenBucket {
		sh.check.Limit = l.WithBurst(l.Burst() + sh.surplus)
	} else {
		sh.check.Limit = l.WithCount(l.Count() + sh.surplus)
	}
	return sh
}

// restore makes a result of the share's check one of the real check.
func (sh *share) restore(r *limiter.Result) {
	r.Limit -= sh.surplus
	r.Receipt.Units /= int64(sh.weight)
	if left := r.Remaining - sh.surplus; left > 0 {
		r.Remaining = (left-1)/sh.replicas + 1
	} else {
		r.Remaining = 0
	}
}
