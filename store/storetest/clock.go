package storetest

import (
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

func clockRules() []rule {
	const name = "a clock that steps back credits nothing twice"
	return slices.Concat(
		forEachAlgorithm(name+"/after Decide", 10, func(t *trial, c limiter.Check) {
			timeStandsStill(t, c, func(c limiter.Check) { t.allow(1, c) })
		}),
		forEachAlgorithm(name+"/after Settle", 10, func(t *trial, c limiter.Check) {
			twin := twinOf(c)
			charges := map[string]limiter.Result{c.Layer: t.allow(1, c), twin.Layer: t.allow(1, twin)}
			timeStandsStill(t, c, func(c limiter.Check) { t.settle(c, charges[c.Layer], 2) })
		}),
	)
}

func twinOf(c limiter.Check) limiter.Check { return layer("twin", c.Limit) }

// timeStandsStill gives two counters the same history, which ends with change.
// It then spends what is left of one before the clock steps back, and of the
// other after. Nothing may tell them apart.
func timeStandsStill(t *trial, c limiter.Check, change func(limiter.Check)) {
	const step, hint = 45 * time.Second, " (is State.Updated kept?)"
	twin := twinOf(c)
	t.allow(4, c, twin)
	t.advance(90*time.Second + time.Microsecond)
	change(c)
	change(twin)
	left := t.peek(twin).Remaining
	want := t.allow(left, twin)

	t.stepBack(step)
	equal(t, "Remaining after the step"+hint, t.peek(c).Remaining, left)
	t.allow(left, c)
	t.refuse(c)
	t.advance(step)
	got := t.refuse(c)
	equal(t, "RetryAfter once the clock has caught up"+hint, got.RetryAfter, want.RetryAfter)
	equal(t, "ResetAfter once the clock has caught up"+hint, got.ResetAfter, want.ResetAfter)
}

// stepBack turns the clock back, and skips the rule if the clock cannot do that.
func (t *trial) stepBack(step time.Duration) {
	t.Helper()
	before := t.now()
	func() {
		defer func() { _ = recover() }() // Some fake clocks panic on a negative duration.
		t.advance(-step)
	}()
	if !t.now().Equal(before.Add(-step)) {
		t.Skip("the store's clock does not step back")
	}
}
