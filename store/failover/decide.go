package failover

import (
	"cmp"
	"context"
	"slices"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// Decide implements [limiter.Store]. When the remote store fails, it returns an
// error only for a check that is [limiter.FailClosed]. If ctx ends first it
// may return ctx's error, and then leaves behind no charge that needs settling.
func (s *Store) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	elapsed := s.elapsed()
	s.mu.Lock()
	c := s.newCall(remote.Decide, checks)
	if s.repeatRefusal(c.accounts, checks, results, elapsed) || s.tolerate(c.accounts, checks, results, elapsed) {
		c.leave()
		s.mu.Unlock()
		return nil
	}
	owes := slices.ContainsFunc(c.accounts, func(a *account) bool { return len(a.entries) > 0 })
	s.mu.Unlock()

	deadline := s.deadlines.Next()
	if owes {
		s.sendAhead(ctx, c.accounts)
		c.holdBack(checks)
	}
	err := c.run(ctx, deadline, checks, results)

	s.mu.Lock()
	fault, err := s.conclude(c, checks, results, err)
	c.leave()
	s.unlock()
	if fault == remote.Unanswered || fault == remote.Expired || fault == remote.Swamped {
		s.missedDeadline(fault)
	}
	return err
}

// conclude makes one all-or-nothing decision of what the call's legs decided apart,
// and of what the failure policies say about the rest. gone is the caller's own error.
func (s *Store) conclude(c *call, checks []limiter.Check, results []limiter.Result, gone error) (*remote.Fault, error) {
	var missing []*server // for each check that has no answer
	fault := c.collect(results, func(i int, sv *server) {
		if missing == nil {
			missing = make([]*server, len(checks))
		}
		missing[i], results[i] = sv, limiter.Result{Allowed: true, Degraded: true}
	})
	if fault == nil && gone == nil && len(c.legs) == 1 {
		return nil, nil
	}

	refused, err := false, gone
	for i := range checks {
		refused = refused || checks[i].Refuses(&results[i])
		if missing != nil && missing[i] != nil && checks[i].OnFailure == limiter.FailClosed && checks[i].Mode&limiter.Shadow == 0 {
			err = cmp.Or[error](err, unavailableError{fault.Err})
		}
	}
	if err == nil && missing != nil {
		refused = s.decideWithout(missing, c.accounts, checks, results, refused)
	}
	for i := range c.items {
		sent, at := &c.items[i].Check, c.items[i].Index
		switch a, r := c.accounts[at], &results[at]; {
		case r.Degraded || !r.Receipt.Open || c.counted:
		case refused || err != nil:
			s.undo(a, sent, r)
		case sent.Mode != checks[at].Mode: // it was provisional only while the other legs could refuse
			s.oweSettlement(a, sent, new(*r), 0)
		}
	}
	if gone != nil {
		fault = nil
	}
	return fault, err
}

// undo takes back what the remote store charged for a request that was refused
// elsewhere, and rewrites the result as if the store had known.
func (s *Store) undo(a *account, c *limiter.Check, r *limiter.Result) {
	switch units := int(r.Receipt.Units); {
	case c.Mode&limiter.ChargeRefused == 0 || c.Limit.HasSlots():
		s.refund(a, c, r)
		r.Remaining, r.Used, r.RetryAfter = r.Remaining+units, r.Used-units, 0
		if r.Remaining == r.Limit {
			r.ResetAfter = 0
		}
	case c.Mode&limiter.Provisional != 0:
		s.oweSettlement(a, c, new(*r), 0)
	}
	r.Receipt = limiter.Receipt{At: r.Receipt.At}
}

// refund has the outbox give back the charge that r stands for, if there is one.
func (s *Store) refund(a *account, c *limiter.Check, r *limiter.Result) {
	if r.Receipt.Open {
		free := *c
		free.Cost = 0
		s.oweSettlement(a, &free, new(*r), 0)
	}
}
