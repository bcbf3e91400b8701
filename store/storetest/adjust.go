package storetest

import (
	"math"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

func adjustRules() []rule {
	return slices.Concat(
		forEachWindow("Grant adds credit until the window ends", 5, grantAddsCredit),
		forEachWindow("Grant opens a window that a refund does not close", 5, func(t *trial, c limiter.Check) {
			t.grant(c, 3)
			t.settle(c, t.allow(1, costing(8, c)), 0)
			t.remaining(c, 8)
			t.remaining(withCount(20, c), 23)
		}),
		forEveryCounter("Block locks a key out for the longest time asked", 5, blockLocksOut),
		forEveryCounter("Block keeps the units used", 5, func(t *trial, c limiter.Check) {
			t.allow(2, c)
			t.block(c, time.Second)
			t.refuse(c)
			t.waitOut(c, time.Second)
			t.remaining(c, 3)
		}),
		[]rule{
			{"Reset ends credit and a block", resetAdjustments},
			{"Grant shortens a lockout that was waiting for room", grantAfterLockout},
			{"large open charges start no lockout", largeOpenCharges},
		},
	)
}

func grantAfterLockout(t *trial) {
	c := layer("window", limiter.AnchoredWindow(2, 24*time.Hour).WithLockout(time.Minute))
	t.allow(2, c)
	equal(t, "RetryAfter", t.refuse(c).RetryAfter, 24*time.Hour)
	t.grant(c, 5)
	t.waitOut(c, time.Minute)
}

func largeOpenCharges(t *trial) {
	const tenth = min(limiter.MaxWindowCount, math.MaxInt) / 10
	c := inMode(limiter.Provisional, layer("window", limiter.AnchoredWindow(10*tenth, time.Hour).WithLockout(time.Minute)))
	charge := t.allow(1, costing(9*tenth, c))
	t.refuse(costing(5*tenth, c))
	t.settle(c, charge, 0)
	t.allow(1, c)
}

func (t *trial) grant(c limiter.Check, units int) limiter.Result {
	t.Helper()
	return t.allow(1, inMode(limiter.Grant, costing(units, c)))
}

func (t *trial) block(c limiter.Check, d time.Duration) {
	t.Helper()
	c.Limit = c.Limit.WithLockout(d)
	t.allow(1, inMode(limiter.Block, costing(0, c)))
}

func grantAddsCredit(t *trial, c limiter.Check) {
	end := t.allow(5, c).ResetAfter
	t.refuse(c)
	t.advance(time.Second)
	t.grant(c, 2)
	granted := t.grant(c, 1)
	equal(t, "Limit", granted.Limit, 8)
	equal(t, "Used", granted.Used, 5)
	t.allow(2, c)
	t.refuse(costing(2, c))
	t.advance(end - time.Second - time.Microsecond)
	t.remaining(c, 1)
	t.advance(time.Microsecond)
	equal(t, "Limit in the next window", t.peek(c).Limit, 5)
	t.remaining(c, 5)
}

func blockLocksOut(t *trial, c limiter.Check) {
	other := layer("other", limiter.AnchoredWindow(5, time.Hour))
	t.block(c, time.Minute)
	t.block(c, time.Hour)
	t.block(c, time.Second)
	result := t.refuse(c, other)
	equal(t, "Locked", result.Locked, true)
	equal(t, "RetryAfter", result.RetryAfter, time.Hour)
	t.remaining(other, 5)
	t.waitOut(c, time.Hour)
	t.allow(5, c)
}

func resetAdjustments(t *trial) {
	c := layer("window", limiter.AnchoredWindow(5, time.Minute))
	t.grant(c, 3)
	t.block(c, time.Hour)
	equal(t, "Limit, while blocked,", t.refuse(c).Limit, 8)
	t.ok(t.store.Reset(t.Context(), c))
	equal(t, "Limit", t.allow(1, c).Limit, 5)
}
