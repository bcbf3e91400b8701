package failover

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// maxCalls bounds the goroutines that a store which never returns can hold.
const maxCalls = 1 << 14

var errTooManyCalls = errors.New("too many calls are under way")

// A guard makes a [remote.Store] of any store. It runs each call on a goroutine
// of its own, with copies of the arguments, so that it can leave the call behind.
type guard struct {
	store   limiter.Store
	health  *remote.Health
	breaker *remote.Breaker
	calls   atomic.Int32
}

func newGuard(store limiter.Store, health *remote.Health) *guard {
	return &guard{store: store, health: health, breaker: health.NewBreaker()}
}

func (g *guard) Health() *remote.Health { return g.health }

func (g *guard) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	ownChecks, ownResults := slices.Clone(checks), make([]limiter.Result, len(checks))
	err := g.call(ctx, false,
		func(ctx context.Context) error { return g.store.Decide(ctx, ownChecks, ownResults) },
		func() { remote.Undo(g, ownChecks, ownResults) })
	for i := range results {
		if results[i] = (limiter.Result{Degraded: true}); err == nil {
			results[i] = ownResults[i]
		}
	}
	return err
}

func (g *guard) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	var ownChecks []limiter.Check
	var ownResults []limiter.Result
	closes := false
	for i := range checks {
		if remote.Owes(&results[i]) {
			ownChecks, ownResults = append(ownChecks, checks[i]), append(ownResults, results[i])
			closes = closes || remote.Closes(&checks[i])
		}
	}
	err := g.call(ctx, closes,
		func(ctx context.Context) error { return g.store.Settle(ctx, ownChecks, ownResults) },
		func() { remote.Undo(g, ownChecks, ownResults) }) // a slot renewed under a receipt that nobody has
	for i, next := 0, 0; err == nil && i < len(results); i++ {
		if remote.Owes(&results[i]) {
			results[i], next = ownResults[next], next+1
		}
	}
	return err
}

func (g *guard) SettleLater(checks []limiter.Check, results []limiter.Result) {
	go func() { _ = g.Settle(context.Background(), checks, results) }()
}

func (g *guard) Reset(ctx context.Context, check limiter.Check) error {
	return g.call(ctx, false, func(ctx context.Context) error { return g.store.Reset(ctx, check) }, func() {})
}

// call runs work under the timeout and, unless it closes a charge, the breaker.
// If work succeeds after its caller has left, orphaned runs.
func (g *guard) call(ctx context.Context, closes bool, work func(context.Context) error, orphaned func()) error {
	if !closes && !g.breaker.Allow() {
		return remote.Unavailable(remote.ErrOpen)
	}
	if g.calls.Add(1) > maxCalls {
		g.calls.Add(-1)
		return remote.Unavailable(errTooManyCalls)
	}
	// The call outlives ctx, so that the breaker hears only of the store's own failures.
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), g.health.Timeout())
	stop := context.AfterFunc(limited, func() { g.breaker.Fail(remote.ErrTimeout) })
	outcome, left := make(chan error), make(chan struct{})
	defer close(left)
	go func() {
		defer g.calls.Add(-1)
		defer cancel()
		err := remote.Contain(func() error { return work(limited) })
		if inTime := stop(); inTime && err == nil {
			g.breaker.Succeed()
		} else if inTime {
			g.breaker.Fail(err)
		}
		select {
		case outcome <- err:
		case <-left:
			if err == nil {
				orphaned()
			}
		}
	}()

	select {
	case err := <-outcome:
		if err != nil {
			return remote.Unavailable(err)
		}
		return nil
	case <-limited.Done():
		return remote.Unavailable(remote.ErrTimeout)
	case <-ctx.Done():
		return ctx.Err()
	}
}
