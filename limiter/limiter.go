package limiter

import (
	"context"
	"errors"
	"fmt"

	"github.com/ratelayer/ratelayer/internal/layername"
)

var errNoStore = errors.New("the store is nil: use memstore.New or redisstore.New")

// A Limiter applies one limit to any number of keys. It is safe for concurrent
// use, holds no counts of its own, and is cheap to make.
//
// Most callers want [Limiter.Allow]. Use [Limiter.Wait] to pace work instead of
// refusing it, and [Limiter.Reserve] for a cost that is known only afterwards or
// for an in-flight limit.
type Limiter struct {
	group *Group
	check Check // all of it but the key, the cost and the mode
	// bound is Allow, if the store has that shortcut.
	bound func(key string) Result
}

// A binder is a [Store] that cannot fail, and can prepare a check to be decided
// many times. That saves a third of the time of Allow.
type binder interface {
	// Bind returns a function that decides check, with the key it is given. It
	// returns nil unless via is the binder itself, so that a store which embeds
	// one is not bypassed.
	Bind(via Store, check Check) func(key string) Result
}

func bind(store Store, check Check) func(key string) Result {
	if b, ok := store.(binder); ok {
		return b.Bind(store, check)
	}
	return nil
}

// New returns a limiter that counts in store. Limiters and middleware layers
// with the same store, name, algorithm and period share their counters.
func New(store Store, name string, limit Limit) (*Limiter, error) {
	var noStore error
	if store == nil {
		noStore = errNoStore
	}
	if err := errors.Join(noStore, layername.Validate(name), limit.Validate()); err != nil {
		return nil, fmt.Errorf("limiter %q: %w", name, err)
	}
	if limit == Unlimited() {
		store = unlimitedStore{}
	}
	return newLimiter(NewGroup(store), Check{Layer: name, Limit: limit}), nil
}

func newLimiter(g *Group, check Check) *Limiter {
	l := &Limiter{group: g, check: check}
	if g.instant && !check.Limit.HasSlots() {
		l.bound = bind(g.store, l.Check("", 1))
	}
	return l
}

// WithFailurePolicy returns a limiter on the same counters that follows policy
// while its store is down. The default is [CountLocally].
func (l *Limiter) WithFailurePolicy(policy FailurePolicy) *Limiter {
	derived := *l
	derived.check.OnFailure = policy
	return &derived
}

// WithScope returns a limiter whose keys belong to scope, such as a tenant. Its
// counters are those of a middleware layer whose Scope gives that text.
func (l *Limiter) WithScope(scope string) *Limiter {
	check := l.check
	check.Scope = scope
	return newLimiter(l.group, check)
}

// Check returns the check that charges cost units to key, for a [Group].
func (l *Limiter) Check(key string, cost int) Check {
	c := l.check
	c.Key, c.Cost = key, cost
	return c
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
	return l.decide(ctx, key, n, 0)
}

// Peek reports what Allow would find, and charges nothing.
func (l *Limiter) Peek(ctx context.Context, key string) (Result, error) {
	return l.decide(ctx, key, 1, Peek)
}

// Wait blocks until one unit is charged to key. See [Limiter.WaitN].
func (l *Limiter) Wait(ctx context.Context, key string) error {
	return l.WaitN(ctx, key, 1)
}

// WaitN blocks until n units are charged to key. If ctx would end first it
// returns at once, with an error that wraps [context.DeadlineExceeded].
//
// The waiters of one process pass in order of arrival, and up to 100,000 can
// wait on one key. A waiter holds no charge, so giving up costs nothing. Waiting
// sits out a lockout, but starts none.
func (l *Limiter) WaitN(ctx context.Context, key string, n int) error {
	t, err := l.tab(key, n, 0)
	if err == nil {
		err = t.wait(ctx)
		t.recycle()
	}
	return err
}

// Reset forgets what key has used, and ends its lockout.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	return l.group.reset(ctx, l.Check(key, 0))
}

func (l *Limiter) tab(key string, cost int, mode Mode) (*Tab, error) {
	t := l.group.pooledTab()
	t.Checks = append(t.Checks, l.check)
	c := &t.Checks[0]
	c.Key, c.Cost, c.Mode = key, cost, mode
	if err := c.validateUse(mode == Provisional); err != nil {
		t.recycle()
		return nil, err
	}
	return t, nil
}

func (l *Limiter) decide(ctx context.Context, key string, cost int, mode Mode) (res Result, err error) {
	t, err := l.tab(key, cost, mode)
	if err != nil {
		return Result{}, err
	}
	if _, err = t.Decide(ctx); err == nil {
		res = t.Results[0]
	}
	t.recycle()
	return res, err
}

// unlimitedStore takes the place of the store under an unlimited limit.
type unlimitedStore struct{}

func (unlimitedStore) Decide(_ context.Context, _ []Check, results []Result) error {
	results[0] = unlimitedResult()
	return nil
}

func (unlimitedStore) Settle(context.Context, []Check, []Result) error { return nil }
func (unlimitedStore) Reset(context.Context, Check) error              { return nil }
