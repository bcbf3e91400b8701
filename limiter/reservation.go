package limiter

import (
	"context"
	"sync"

	"github.com/ratelayer/ratelayer/internal/lease"
)

// A Reservation is a charge whose final cost is not known yet, or a slot of an
// in-flight limit. It is safe for concurrent use.
type Reservation struct {
	// Result is the outcome of Reserve. Go ahead only if it is Allowed. Settling
	// does not change it.
	Result

	limiter *Limiter
	mu      sync.Mutex
	lease   lease.Lease
	call    call
}

// Reserve charges n units to key if they fit, until the reservation is settled.
// Under an in-flight limit the slot is kept until then, however long that is,
// so always settle or release it.
func (l *Limiter) Reserve(ctx context.Context, key string, n int) (*Reservation, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A call that was abandoned halfway would leave a charge that nobody settles.
	ctx = context.WithoutCancel(ctx)
	res, err := l.decide(ctx, key, n, Provisional)
	if err != nil {
		return nil, err
	}
	r := &Reservation{Result: res, limiter: l}
	r.call.checks[0], r.call.results[0] = l.check(key, n, Provisional), res
	if res.Allowed && l.limit.algorithm == AlgorithmInFlight {
		l.keeper.Keep(&r.lease, (*slot)(r), l.limit.Period())
	}
	return r, nil
}

// A slot is a reservation under an in-flight limit.
type slot Reservation

// Renew implements [lease.Holder]. If it fails, the next renewal tries again.
func (s *slot) Renew() {
	s.mu.Lock()
	defer s.mu.Unlock()
	check := s.call.checks[0]
	check.Mode |= Renew
	_ = s.limiter.store.Settle(context.Background(), []Check{check}, s.call.results[:])
}

// Settle replaces the reserved units with the true cost, even if ctx has ended.
// A greater cost is charged whether or not it fits. An in-flight slot is freed
// whatever the cost. Only the first call counts, and none on a refusal.
func (r *Reservation) Settle(ctx context.Context, cost int) error {
	if cost < 0 {
		return negativeCost(cost)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	check, receipt := &r.call.checks[0], &r.call.results[0].Receipt
	r.limiter.keeper.Drop(&r.lease)
	if !receipt.Open {
		return nil
	}
	if check.Cost = cost; check.Limit.algorithm == AlgorithmInFlight {
		check.Cost = 0
	}
	err := r.limiter.store.Settle(context.WithoutCancel(ctx), r.call.checks[:], r.call.results[:])
	receipt.Open = false // after an error too: it may have gone through, and must not twice
	return err
}

// Release gives the reserved units back: it settles at a cost of 0.
func (r *Reservation) Release(ctx context.Context) error {
	return r.Settle(ctx, 0)
}
