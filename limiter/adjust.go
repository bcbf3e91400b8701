package limiter

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Grant gives key more units, until its window ends. They raise [Result.Limit].
// It is an error unless the limit is a fixed, anchored or calendar window.
func (l *Limiter) Grant(ctx context.Context, key string, units int) error {
	return l.group.Grant(ctx, l.Check(key, 0), units)
}

// Block locks key out for d, unless it is locked out for longer. Reset lifts it.
func (l *Limiter) Block(ctx context.Context, key string, d time.Duration) error {
	return l.group.Block(ctx, l.Check(key, 0), d)
}

// Grant is [Limiter.Grant] for the check's counter.
func (g *Group) Grant(ctx context.Context, check Check, units int) error {
	switch {
	case check.Limit.family() != windowFamily:
		return fmt.Errorf("limiter %q: credit lasts until a window ends, and this limit is %q", check.Layer, check.Limit.algorithm)
	case units < 1 || int64(units) > MaxWindowCount:
		return fmt.Errorf("limiter %q: a grant of %d is not between 1 and %d", check.Layer, units, int64(MaxWindowCount))
	}
	check.Mode, check.Cost = Grant, units
	err := g.adjust(ctx, check.Limit.Validate(), check)
	g.wake(&check)
	return err
}

// Block is [Limiter.Block] for the check's counter.
func (g *Group) Block(ctx context.Context, check Check, d time.Duration) error {
	if check.unlimited() {
		return fmt.Errorf("limiter %q: an unlimited limit has no counter to block", check.Layer)
	}
	fault := errors.Join(check.Limit.Validate(), validateSpan("lockout", micros(d), MinPeriod))
	check.Mode, check.Cost, check.Limit.lockout = Block, 0, micros(d)
	return g.adjust(ctx, fault, check)
}

// adjust fails closed, since a change that only this process knew of would be lost.
// For the same reason it takes away a tolerance.
func (g *Group) adjust(ctx context.Context, fault error, check Check) error {
	if fault != nil {
		return fmt.Errorf("limiter %q: %w", check.Layer, fault)
	}
	check.OnFailure, check.MaxDelay, check.Limit.tolerance = FailClosed, 0, 0
	t := g.pooledTab()
	defer t.recycle()
	t.Checks = append(t.Checks, check)
	_, err := t.Decide(ctx)
	return err
}
