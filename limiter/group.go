package limiter

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/ratelayer/ratelayer/limiter/internal/lease"
)

// ErrNever is returned by Wait when no wait would be long enough.
var ErrNever = errors.New("limiter: the limit can never hold this cost")

var errNeedsReserve = errors.New("limiter: an in-flight limit needs Reserve, so that the slot can be given back")

// A Group decides several limits together: a request is charged to all of its
// checks or to none. Make the checks with [Limiter.Check]. They count in the
// group's store, on the same counters as middleware layers of the same names.
//
// It is safe for concurrent use. For a single limit, use the [Limiter] itself.
type Group struct {
	store Store
	// storeID is the same for groups on the same store, and can be a map's key.
	storeID any
	// instant reports that the store is in this process, and never blocks or fails.
	instant bool
	// timeout is the longest that the store takes to answer, or 0 if it does not say.
	timeout time.Duration
	keeper  lease.Keeper
}

// NewGroup returns a group that counts in store. It panics if store is nil.
func NewGroup(store Store) *Group {
	if store == nil {
		panic("limiter: " + errNoStore.Error())
	}
	g := &Group{store: store, storeID: store, instant: bind(store, Check{}) != nil}
	if bounded, ok := store.(interface{ Timeout() time.Duration }); ok {
		g.timeout = bounded.Timeout()
	}
	if !reflect.ValueOf(store).Comparable() {
		g.storeID = g
	}
	return g
}

// Allow charges every check if they all have room. A refusal is not an error:
// see [Verdict.Allowed].
func (g *Group) Allow(ctx context.Context, checks ...Check) (Verdict, error) {
	t, err := g.tabFor(checks, false)
	if err != nil {
		return Verdict{}, err
	}
	defer t.recycle()
	return t.decideAll(ctx, checks)
}

// Wait blocks until every check is charged, as [Limiter.WaitN] does for one. It
// holds no charge meanwhile, and holds up only those who need the limit that it
// is waiting for.
func (g *Group) Wait(ctx context.Context, checks ...Check) error {
	t, err := g.tabFor(checks, false)
	if err != nil {
		return err
	}
	defer t.recycle()
	return t.wait(ctx)
}

// Reset forgets what the check's counter has used, and ends its lockout.
func (g *Group) Reset(ctx context.Context, check Check) error {
	if err := check.Limit.Validate(); err != nil || check.unlimited() {
		return err
	}
	return g.reset(ctx, check)
}

func (g *Group) reset(ctx context.Context, check Check) error {
	err := g.store.Reset(ctx, check)
	g.wake(&check)
	return err
}

// wake tells those who wait on the check's counter that it may have room.
func (g *Group) wake(c *Check) {
	if queues.inUse() {
		queues.wake(g.queueID(c))
	}
}

var tabs = sync.Pool{New: func() any { return new(Tab) }}

func (g *Group) pooledTab() *Tab {
	t := tabs.Get().(*Tab)
	t.group = g
	return t
}

func (t *Tab) recycle() {
	t.Clear()
	t.group, t.cancellable = nil, false
	tabs.Put(t)
}

// tabFor returns a tab with the checks that need the store.
func (g *Group) tabFor(checks []Check, reserves bool) (*Tab, error) {
	for i := range checks {
		c := &checks[i]
		if err := c.Limit.Validate(); err != nil {
			return nil, fmt.Errorf("limiter %q: %w", c.Layer, err)
		}
		if err := c.validateUse(reserves); err != nil {
			return nil, err
		}
		for j := range i {
			if checks[j].Layer == c.Layer && !c.unlimited() && g.queueID(&checks[j]) == g.queueID(c) {
				return nil, fmt.Errorf("limiter %q: two checks are on one counter; make them one, with both costs", c.Layer)
			}
		}
	}
	t := g.pooledTab()
	for i := range checks {
		if !checks[i].unlimited() {
			t.Checks = append(t.Checks, checks[i])
		}
	}
	return t, nil
}

func (c *Check) validateUse(reserves bool) error {
	switch {
	case c.Cost < 0:
		return negativeCost(c.Cost)
	case c.Limit.HasSlots() && !reserves && c.Mode&Peek == 0:
		return errNeedsReserve
	}
	return nil
}

func negativeCost(cost int) error {
	return fmt.Errorf("limiter: cost %d is negative", cost)
}

func (c *Check) unlimited() bool { return c.Limit.algorithm == AlgorithmUnlimited }

func unlimitedResult() Result {
	return Result{Allowed: true, Limit: math.MaxInt, Remaining: math.MaxInt, Receipt: Receipt{At: time.Now().UnixMicro()}}
}

// decideAll decides a tab from tabFor, and gives a result for each of the checks.
func (t *Tab) decideAll(ctx context.Context, checks []Check) (Verdict, error) {
	if _, err := t.Decide(ctx); err != nil {
		return Verdict{}, err
	}
	results := append(make([]Result, 0, len(checks)), t.Results...)
	for i := range checks {
		if checks[i].unlimited() {
			results = slices.Insert(results, i, unlimitedResult())
		}
	}
	allowed, tightest, wait := Judge(checks, results)
	return Verdict{allowed, tightest, wait, results}, nil
}

// wait decides a tab whose checks may wait for as long as ctx lasts.
func (t *Tab) wait(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t.cancellable = true
	for i := range t.Checks {
		c := &t.Checks[i]
		c.MaxDelay, c.Mode, c.Limit.lockout = forever, c.Mode&^ChargeRefused, 0
	}
	if allowed, err := t.Decide(ctx); allowed || err != nil {
		return err
	}
	_, tightest, wait := Judge(t.Checks, t.Results)
	name := t.Checks[tightest].Layer
	if t.Results[tightest].Never {
		return ErrNever
	}
	if _, ok := ctx.Deadline(); ok {
		return fmt.Errorf("limiter %q has no room for %v: %w", name, wait, context.DeadlineExceeded)
	}
	return fmt.Errorf("limiter %q has %d waiters on this key already", name, maxWaiting)
}
