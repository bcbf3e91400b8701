package failover

import (
	"context"
	"errors"
	"slices"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

var errMayBeLost = errors.New("a settlement may not have arrived, and cannot be sent again")

// Settle implements [limiter.Store], even if ctx has ended. What the remote store does not
// confirm in time stays in the outbox, and its result is the mirror's, with Degraded set.
// The error is for a settlement that failed and cannot safely be sent again. Its charge
// is closed all the same.
func (s *Store) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	var accounts []*account
	var entries []*entry
	var renewals []int
	s.mu.Lock()
	for i := range checks {
		c, r := &checks[i], &results[i]
		if !r.Receipt.Open {
			continue
		}
		switch a := s.mirror.open(c); {
		case isLocal(r):
			s.settleLocally(a, c, r)
			s.mirror.close(a)
		case r.Receipt.Units == 0 && c.Mode&limiter.Backdated == 0 && a.server().failing():
			r.Receipt.Local = true // a stream's units are summed, as there is no charge to find again
			s.settleLocally(a, c, r)
			r.Degraded = true
			s.mirror.close(a)
		case c.Mode&limiter.Renew != 0:
			renewals = append(renewals, i)
			s.mirror.close(a)
		default:
			e := s.oweSettlement(a, c, r, reportEvery)
			e.result, r.Degraded = r, true
			accounts, entries = append(accounts, a), append(entries, e)
		}
	}
	s.unlock()

	ctx, deadline := context.WithoutCancel(ctx), s.deadlines.Next()
	if len(renewals) > 0 {
		s.renew(ctx, deadline, renewals, checks, results)
	}
	if len(entries) == 0 {
		return nil
	}
	s.push(ctx, &haste{accounts: accounts, own: entries, deadline: deadline, stop: deadline.Done()})

	s.mu.Lock()
	defer s.mu.Unlock()
	for i, e := range entries {
		e.result = nil
		s.mirror.close(accounts[i])
	}
	if slices.ContainsFunc(entries, func(e *entry) bool { return e.dropped }) {
		return unavailableError{errMayBeLost}
	}
	return nil
}

// renew extends slots that the remote store gave. One that it fails to extend becomes a
// local charge. If that renewal arrives after all, it is not undone, but expires.
func (s *Store) renew(ctx context.Context, deadline *remote.Deadline, indexes []int, checks []limiter.Check, results []limiter.Result) {
	slots, held := make([]limiter.Check, len(indexes)), make([]limiter.Result, len(indexes))
	for n, i := range indexes {
		slots[n], held[n] = checks[i], results[i]
	}
	s.mu.Lock()
	c := s.newCall(remote.Settle, slots)
	s.mu.Unlock()
	_ = c.run(ctx, deadline, slots, held) // ctx never ends

	s.mu.Lock()
	defer s.unlock()
	c.collect(held, func(n int, _ *server) { s.settleLocally(c.accounts[n], &slots[n], &held[n]) })
	c.leave()
	for n, i := range indexes {
		results[i] = held[n]
	}
}
