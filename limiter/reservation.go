package limiter

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// A Reservation is a charge whose final cost is not known yet, or a slot of an
// in-flight limit. It is safe for concurrent use.
type Reservation struct {
	// Result is the outcome of Reserve. Go ahead only if it is Allowed. Settling
	// does not change it.
	Result
	open openTab
}

// Reserve charges n units to key if they fit, until the reservation is settled.
// Under an in-flight limit the slot is kept until then, however long that is,
// so always settle or release it. Reserve returns by ctx's deadline, even if the
// store hangs, and then leaves no charge.
func (l *Limiter) Reserve(ctx context.Context, key string, n int) (*Reservation, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t, err := l.tab(key, n, Provisional)
	if err != nil {
		return nil, err
	}
	t.cancellable = true
	if _, err := t.Decide(ctx); err != nil {
		t.recycle()
		return nil, err
	}
	r := &Reservation{Result: t.Results[0]}
	r.open.keep(t)
	return r, nil
}

// Settle replaces the reserved units with the true cost, even if ctx has ended.
// A greater cost is charged whether or not it fits. An in-flight slot is freed
// whatever the cost. Only the first call counts, and none on a refusal.
func (r *Reservation) Settle(ctx context.Context, cost int) error {
	return r.open.settle(ctx, cost)
}

// Release gives the reserved units back: it settles at a cost of 0.
func (r *Reservation) Release(ctx context.Context) error {
	return r.Settle(ctx, 0)
}

// A GroupReservation is a [Reservation] of several checks. It is safe for
// concurrent use.
type GroupReservation struct {
	// Verdict is the outcome of Reserve. Go ahead only if it is Allowed. Settling
	// does not change it.
	Verdict
	unlimited []int // the indexes of the checks that are not on the tab
	open      openTab
}

// Reserve charges every check if they all have room, until the reservation is
// settled. See [Limiter.Reserve].
func (g *Group) Reserve(ctx context.Context, checks ...Check) (*GroupReservation, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t, err := g.tabFor(checks, true)
	if err != nil {
		return nil, err
	}
	t.cancellable = true
	for i := range t.Checks {
		t.Checks[i].Mode |= Provisional
	}
	r := new(GroupReservation)
	if r.Verdict, err = t.decideAll(ctx, checks); err != nil {
		t.recycle()
		return nil, err
	}
	for i := range checks {
		if checks[i].unlimited() {
			r.unlimited = append(r.unlimited, i)
		}
	}
	r.open.keep(t)
	return r, nil
}

// Settle replaces the reserved units with the true costs, one for each check in
// their order. With no costs, the charges stand as they are. Slots are freed in
// either case. See [Reservation.Settle].
func (r *GroupReservation) Settle(ctx context.Context, costs ...int) error {
	if len(costs) == 0 {
		return r.open.settle(ctx)
	}
	if len(costs) != len(r.Results) {
		return fmt.Errorf("limiter: there are %d costs for %d checks", len(costs), len(r.Results))
	}
	for _, i := range slices.Backward(r.unlimited) {
		costs = slices.Concat(costs[:i], costs[i+1:])
	}
	return r.open.settle(ctx, costs...)
}

// Release gives all the reserved units back.
func (r *GroupReservation) Release(ctx context.Context) error {
	return r.Settle(ctx, make([]int, len(r.Results))...)
}

// An openTab is a decided tab and the lock of its owner.
type openTab struct {
	mu  sync.Mutex
	tab *Tab // nil once it is settled
}

func (o *openTab) keep(t *Tab) {
	o.tab = t
	t.Keep(&o.mu)
}

func (o *openTab) settle(ctx context.Context, costs ...int) error {
	for _, cost := range costs {
		if cost < 0 {
			return negativeCost(cost)
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	t := o.tab
	if t == nil {
		return nil
	}
	o.tab = nil
	for i, cost := range costs {
		t.SetCost(i, cost)
	}
	err := t.Close(ctx)
	t.recycle()
	return err
}
