package limiter

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/ratelayer/ratelayer/internal/layername"
	"github.com/ratelayer/ratelayer/internal/lease"
)

var errNeedsReserve = errors.New("limiter: an in-flight limit needs Reserve, so that the slot can be given back")

// A Limiter applies one limit to any number of keys. It is safe for concurrent
// use, holds no counts of its own, and is cheap to make.
type Limiter struct {
	store     Store
	name      string
	limit     Limit
	onFailure FailurePolicy
	keeper    *lease.Keeper
	bound     func(key string) Result // Allow, if the store is a Binder
}

// New returns a limiter that counts in store. Limiters and middleware layers
// with the same store, name, algorithm and period share their counters.
func New(store Store, name string, limit Limit) (*Limiter, error) {
	var noStore error
	if store == nil {
		noStore = errors.New("the store is nil: use memstore.New or redisstore.New")
	}
	if err := errors.Join(noStore, layername.Validate(name), limit.Validate()); err != nil {
		return nil, fmt.Errorf("limiter %q: %w", name, err)
	}
	if limit == Unlimited() {
		store = unlimitedStore{}
	}
	l := &Limiter{store: store, name: name, limit: limit, keeper: new(lease.Keeper)}
	if binder, ok := store.(Binder); ok && limit.algorithm != AlgorithmInFlight {
		l.bound = binder.Bind(store, l.check("", 1, 0))
	}
	return l, nil
}

// WithFailurePolicy returns a limiter on the same counters that follows policy
// while a remote store is down. The default is [CountLocally].
func (l *Limiter) WithFailurePolicy(policy FailurePolicy) *Limiter {
	derived := *l
	derived.onFailure = policy
	return &derived
}

// Allow charges one unit to key if it fits. A refusal is not an error: see
// [Result.Allowed].
func (l *Limiter) Allow(ctx context.Context, key string) (res Result, err error) {
	if l.bound != nil {
		res = l.bound(key)
		return res, nil
	}
	return l.AllowN(ctx, key, 1)
}

// AllowN charges n units to key if they all fit.
func (l *Limiter) AllowN(ctx context.Context, key string, n int) (Result, error) {
	if l.limit.algorithm == AlgorithmInFlight {
		return Result{}, errNeedsReserve
	}
	return l.decide(ctx, key, n, 0)
}

// Peek reports what Allow would find, and charges nothing.
func (l *Limiter) Peek(ctx context.Context, key string) (Result, error) {
	return l.decide(ctx, key, 1, Peek)
}

// Reset forgets what key has used, and ends its lockout.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	return l.store.Reset(ctx, l.check(key, 0, 0))
}

func (l *Limiter) check(key string, cost int, mode Mode) Check {
	return Check{Layer: l.name, Key: key, Limit: l.limit, Cost: cost, Mode: mode, OnFailure: l.onFailure}
}

// A call holds the arguments of one store call, which would otherwise escape
// to the heap through the interface.
type call struct {
	checks  [1]Check
	results [1]Result
}

var calls = sync.Pool{New: func() any { return new(call) }}

func (l *Limiter) decide(ctx context.Context, key string, cost int, mode Mode) (res Result, err error) {
	if cost < 0 {
		return Result{}, negativeCost(cost)
	}
	c := calls.Get().(*call)
	c.checks[0] = l.check(key, cost, mode)
	if err = l.store.Decide(ctx, c.checks[:], c.results[:]); err == nil {
		res = c.results[0]
	}
	c.checks[0].Key = ""
	calls.Put(c)
	return res, err
}

func negativeCost(cost int) error {
	return fmt.Errorf("limiter: cost %d is negative", cost)
}

type unlimitedStore struct{}

func (unlimitedStore) Decide(_ context.Context, _ []Check, results []Result) error {
	results[0] = Result{Allowed: true, Limit: math.MaxInt, Remaining: math.MaxInt, Receipt: Receipt{At: time.Now().UnixMicro()}}
	return nil
}

func (unlimitedStore) Settle(context.Context, []Check, []Result) error { return nil }
func (unlimitedStore) Reset(context.Context, Check) error              { return nil }
