package limiter

import (
	"context"
	"fmt"
	"math"
)

// A surcharge is what a check has cost beyond its Cost.
type surcharge struct {
	units int
	// final does for a check that was not counted what closing its receipt does for the others.
	final bool
}

// Charge adds units to check i, whether or not they fit, even if ctx has ended.
// They are final. The result is Allowed unless the counter is now overdrawn or
// locked out. It does nothing for a slot, or if the request was refused.
//
// If the store fails, the result is Degraded, and is as last known less these units.
// That is an error only for a check that is [FailClosed].
func (t *Tab) Charge(ctx context.Context, i, units int) (Result, error) {
	c, r := &t.Checks[i], &t.Results[i]
	if !t.owes(i) {
		return *r, nil
	}
	t.addUnits(i, units)
	if t.uncounted(i) {
		return *r, nil
	}
	// It is the settling up of a charge of nothing.
	b := &t.batch
	defer b.empty()
	more := b.add(t, i)
	more.Cost, more.Mode, b.results[0].Receipt = units, c.Mode&^Provisional, Receipt{Open: true}
	if err := t.group.settle(ctx, b); err != nil {
		return t.chargeAlone(i, units, err)
	}
	now := b.results[0]
	r.Limit, r.Used, r.Remaining, r.Locked = now.Limit, now.Used, now.Remaining, now.Locked
	// The first charge keeps its receipt, and with it the time that the waits run from.
	since := duration(now.Receipt.At - r.Receipt.At)
	if r.ResetAfter = now.ResetAfter + since; now.RetryAfter > 0 {
		r.RetryAfter = now.RetryAfter + since
	}
	if now.Degraded && c.OnFailure == FailClosed && c.Mode&Shadow == 0 {
		now.Allowed = false
		return now, ErrUnavailable
	}
	now.Allowed = now.Used <= now.Limit && !now.Locked
	return now, nil
}

// chargeAlone keeps a stream to its budget while the store is away. The tab's own
// result does not become Degraded, as that says which store has the first charge.
func (t *Tab) chargeAlone(i, units int, cause error) (Result, error) {
	t.report(cause)
	r := &t.Results[i]
	r.Used += min(units, math.MaxInt-r.Used)
	r.Remaining = max(r.Remaining-units, 0)
	guess := *r
	guess.Allowed, guess.Degraded = r.Used <= r.Limit && !r.Locked, true
	if t.Checks[i].OnFailure == FailClosed {
		guess.Allowed = false
		return guess, fmt.Errorf("%w: %w", ErrUnavailable, cause)
	}
	return guess, nil
}

// Charged returns the units that check i has cost a request which passed, with all
// that has been settled or added, even if the store could not count them.
func (t *Tab) Charged(i int) int {
	switch {
	case !t.owes(i):
		return 0
	case len(t.surcharges) == 0:
		return t.Checks[i].Cost
	}
	return t.Checks[i].Cost + t.surcharges[i].units
}

// owes reports whether the request has passed check i at a cost in units.
func (t *Tab) owes(i int) bool {
	return t.admitted && t.Results[i].Allowed && !t.Checks[i].Limit.HasSlots()
}

// uncounted reports whether check i passed by its failure policy, and no store has it.
func (t *Tab) uncounted(i int) bool {
	return t.Failure != nil || t.Results[i].Degraded && t.Checks[i].OnFailure == FailOpen
}

func (t *Tab) setUncountedCost(i, cost int) {
	if t.owes(i) && t.uncounted(i) && !t.surchargeOf(i).final {
		t.surchargeOf(i).final = true
		t.addUnits(i, cost-t.Checks[i].Cost)
	}
}

func (t *Tab) addUnits(i, units int) {
	s := t.surchargeOf(i)
	s.units += min(units, math.MaxInt-t.Checks[i].Cost-s.units)
}

func (t *Tab) surchargeOf(i int) *surcharge {
	if len(t.surcharges) == 0 {
		t.surcharges = append(t.surcharges, make([]surcharge, len(t.Checks))...)
	}
	return &t.surcharges[i]
}
