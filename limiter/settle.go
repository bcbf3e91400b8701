package limiter

import (
	"context"
	"sync"
	"time"
)

// A batch is the checks of a tab that go to the store in its next call, changed
// as that call needs. A tab keeps the buffers, so that settling allocates nothing.
type batch struct {
	indexes []int // in the tab
	checks  []Check
	results []Result
}

func (b *batch) add(t *Tab, i int) *Check {
	b.indexes, b.checks, b.results = append(b.indexes, i), append(b.checks, t.Checks[i]), append(b.results, t.Results[i])
	return &b.checks[len(b.checks)-1]
}

func (b *batch) empty() {
	clear(b.checks) // the keys
	b.indexes, b.checks, b.results = b.indexes[:0], b.checks[:0], b.results[:0]
}

// SetCost gives the final cost of check i, for the next Settle or Close. It does
// nothing if the request was refused, or has its final cost already. A slot
// is freed whatever the cost. Units from [Tab.Charge] are not given back.
func (t *Tab) SetCost(i, cost int) {
	c, receipt := &t.Checks[i], &t.Results[i].Receipt
	if !receipt.Open {
		t.setUncountedCost(i, cost)
		return
	}
	if c.Limit.HasSlots() {
		cost = 0
	}
	if cost != c.Cost {
		t.addUnits(i, cost-c.Cost)
	}
	if cost != c.Cost || c.pends() { // the store has otherwise nothing to learn
		t.batch.add(t, i).Cost = cost
	}
	receipt.Open = false // whatever comes of the call: it may go through, and must not twice
}

// Settle tells the store of the costs that have been set, even if ctx has ended.
func (t *Tab) Settle(ctx context.Context) error {
	b := &t.batch
	if len(b.indexes) == 0 {
		return nil
	}
	err := t.group.settle(ctx, b)
	for n, i := range b.indexes {
		// After an error too, as other shards may have renewed their slots.
		b.results[n].Degraded = t.Results[i].Degraded // which says whether the store has the charge
		t.Results[i] = b.results[n]
		if b.checks[n].Mode&Renew == 0 {
			t.Results[i].Receipt.Open = false
		}
	}
	b.empty()
	if t.stalled = err != nil; t.stalled {
		t.report(err)
	}
	return err
}

func (g *Group) settle(ctx context.Context, b *batch) error {
	if !g.instant && ctx.Done() != nil {
		ctx = context.WithoutCancel(ctx)
	}
	err := g.store.Settle(ctx, b.checks, b.results)
	for i := range b.checks {
		if c := &b.checks[i]; c.Mode&Renew == 0 {
			g.wake(c)
		}
	}
	return err
}

// Refund treats an admitted request as refused after all. It gives back every
// charge that is not settled, except where refusals are charged.
func (t *Tab) Refund(ctx context.Context) error {
	for i := range t.Checks {
		if c := &t.Checks[i]; c.Mode&ChargeRefused != 0 {
			t.SetCost(i, c.Cost)
		} else {
			t.SetCost(i, 0)
		}
	}
	t.admitted = false
	return t.Settle(ctx)
}

// Keep renews the tab's slots until Close. Renewals run on another goroutine and
// lock owner, so the owner must hold that lock in all its later calls.
func (t *Tab) Keep(owner sync.Locker) {
	var shortest time.Duration
	for i := range t.Checks {
		if l := &t.Checks[i].Limit; l.HasSlots() && t.Results[i].Receipt.Open && (shortest == 0 || l.Period() < shortest) {
			shortest = l.Period()
		}
	}
	if shortest > 0 {
		t.owner = owner
		t.group.keeper.Keep(&t.lease, (*slotHolder)(t), shortest)
	}
}

// A slotHolder is a tab, as its lease sees it.
type slotHolder Tab

func (h *slotHolder) Renewal() func() {
	t, owner, closings := (*Tab)(h), h.owner, h.closings.Load()
	return func() {
		owner.Lock()
		defer owner.Unlock()
		if t.closings.Load() == closings { // the tab may be another request's by now
			t.renew()
		}
	}
}

// renew extends the slots. If it fails, the next renewal tries again.
func (t *Tab) renew() {
	for i := range t.Checks {
		if t.Checks[i].Limit.HasSlots() && t.Results[i].Receipt.Open {
			t.batch.add(t, i).Mode |= Renew
		}
	}
	_ = t.Settle(context.Background())
}

// Close frees the slots, settles the costs that have been set, and lets every
// other charge stand, even if ctx has ended.
func (t *Tab) Close(ctx context.Context) error {
	if t.group.keeper.Drop(&t.lease) {
		t.owner = nil
		t.closings.Add(1)
	}
	for i := range t.Checks {
		if c := &t.Checks[i]; t.decided && c.staysOpen() {
			t.SetCost(i, c.Cost)
		}
	}
	if t.stalled && len(t.batch.indexes) > 0 {
		// The request has waited out one timeout already, and need not wait for another.
		g, b, onError := t.group, t.batch, t.OnError
		t.batch = batch{}
		go func() {
			if err := g.settle(ctx, &b); err != nil && onError != nil {
				onError(err)
			}
		}()
	}
	err := t.Settle(ctx)
	t.stalled = false
	return err
}
