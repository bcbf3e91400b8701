package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// A backend is the [remote.Store] that package failover guards.
type backend struct {
	names    namer
	router   *router
	requests sync.Pool
}

func (b *backend) Health() *remote.Health { return b.router.health }

func (b *backend) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	if err := validateSize(checks); err != nil {
		return err
	}
	q := b.newRequest()
	defer b.release(q)
	for i := range checks {
		q.add(i, &checks[i], limiter.Result{})
		results[i] = limiter.Result{Degraded: true}
	}
	err := q.run(ctx, stepCheck, results)
	if q.split && (err == nil || errors.Is(err, limiter.ErrUnavailable)) {
		b.reconcile(checks, results)
	}
	return err
}

// reconcile makes one decision of parts that were decided apart. Their checks
// with a lockout were charged provisionally.
func (b *backend) reconcile(checks []limiter.Check, results []limiter.Result) {
	refused := remote.Refused(checks, results)
	if refused {
		checks = slices.Clone(checks)
	}
	for i, c := range checks {
		if c.Limit.Lockout() == 0 || c.Mode&limiter.Provisional != 0 || !remote.Owes(&results[i]) {
			continue
		}
		if c.Mode |= limiter.Provisional; refused {
			checks[i] = c
		} else {
			b.SettleLater([]limiter.Check{c}, results[i:i+1])
		}
	}
	if refused {
		remote.Undo(b, checks, results)
	}
}

// abandon refunds what the parts were charged after their callers had given up
// and followed the failure policy.
func (b *backend) abandon(parts []*part) {
	for _, p := range parts {
		for i := 0; p.err == nil && i < len(p.items); i++ {
			remote.Undo(b, []limiter.Check{p.items[i].check}, []limiter.Result{p.items[i].result})
		}
	}
}

func (b *backend) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	if err := validateSize(checks); err != nil {
		return err
	}
	q := b.newSettlement(checks, results)
	defer b.release(q)
	return q.run(ctx, stepSettle, results)
}

func (b *backend) SettleLater(checks []limiter.Check, results []limiter.Result) {
	q := b.newSettlement(checks, results)
	q.divide(stepSettle, q.items, oneKey) // nobody will be there to try a finer grain
	q.submit(q.parts, time.Now().Add(b.router.health.Timeout()), false)
}

func (b *backend) Reset(ctx context.Context, check limiter.Check) error {
	q := b.newRequest()
	defer b.release(q)
	q.add(0, &check, limiter.Result{})
	return q.run(ctx, stepReset, make([]limiter.Result, 1))
}

func validateSize(checks []limiter.Check) error {
	if len(checks) > maxChecks {
		return fmt.Errorf("redisstore: a request has at most %d checks, not %d", maxChecks, len(checks))
	}
	return nil
}

func (b *backend) newRequest() *request {
	if q, ok := b.requests.Get().(*request); ok {
		return q
	}
	return &request{router: b.router, names: b.names}
}

func (b *backend) newSettlement(checks []limiter.Check, results []limiter.Result) *request {
	q := b.newRequest()
	for i := range checks {
		if remote.Owes(&results[i]) {
			q.add(i, &checks[i], results[i])
		}
	}
	return q
}

func (b *backend) release(q *request) {
	if q.held {
		return
	}
	clear(q.items)
	clear(q.parts)
	q.items, q.parts, q.split = q.items[:0], q.parts[:0], false
	b.requests.Put(q)
}
