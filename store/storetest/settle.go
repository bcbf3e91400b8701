package storetest

import (
	"math"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

func settleRules() []rule {
	return slices.Concat(
		forEachAlgorithm("settling down refunds the difference once", 7, func(t *trial, c limiter.Check) {
			settled := t.settle(c, t.allow(1, costing(5, c)), 2)
			equal(t, "Remaining", settled.Remaining, 5)
			t.settle(c, settled, 0)
			t.remaining(c, 5)
		}),
		forEachAlgorithm("settling up may overdraw", 5, func(t *trial, c limiter.Check) {
			settled := t.settle(c, t.allow(1, c), 8)
			t.refuse(c)
			t.waitOut(c, settled.RetryAfter)
		}),
		forEachAlgorithm("a negative or huge cost mints nothing", 5, mintsNothing),
		forEachAlgorithm("a refusal has nothing to refund", 1, func(t *trial, c limiter.Check) {
			t.allow(1, c)
			t.settle(c, t.refuse(c), 0)
			t.remaining(c, 0)
		}),
		forEachAlgorithm("a late refund leaves newer charges alone", 10, func(t *trial, c limiter.Check) {
			old := t.allow(1, costing(10, c))
			t.advance(old.ResetAfter)
			t.allow(1, costing(10, c))
			t.settle(c, old, 0)
			t.remaining(c, 0)
		}),
		forEachAlgorithm("Used shows an overdraft", 5, func(t *trial, c limiter.Check) {
			charge := t.allow(1, costing(2, c))
			equal(t, "Used", charge.Used, 2)
			settled := t.settle(c, charge, 8)
			equal(t, "Used after settling", settled.Used, 8)
			equal(t, "Remaining", settled.Remaining, 0)
			equal(t, "Limit", settled.Limit, 5)
			equal(t, "a refusal's Used", t.refuse(c).Used, 8)
		}),
		forEveryCounter("a receipt from before a Reset is void", 5, voidReceipt),
		[]rule{
			{"a refund reaches a sliding window's previous window", slidingRefund},
			{"a bucket is refunded only what has not refilled", bucketRefund},
		},
	)
}

func mintsNothing(t *trial, c limiter.Check) {
	first, second, third, fourth := t.allow(1, c), t.allow(1, c), t.allow(1, c), t.allow(1, c)
	t.settle(c, first, math.MinInt)
	t.remaining(c, 1)
	t.settle(c, second, math.MaxInt)
	t.settle(c, third, math.MaxInt)
	t.settle(c, fourth, 0)
	t.remaining(c, 0)
}

func slidingRefund(t *trial) {
	c := layer("sliding", limiter.SlidingWindow(100, time.Minute))
	t.align(time.Minute)
	t.allow(1, costing(21, c))
	t.advance(40 * time.Second)
	old := t.allow(1, costing(60, c))
	t.advance(40 * time.Second)
	equal(t, "Remaining", t.allow(1, costing(10, c)).Remaining, 50)
	equal(t, "Remaining after the refund", t.settle(c, old, 0).Remaining, 80)
}

func voidReceipt(t *trial, c limiter.Check) {
	old := t.allow(1, costing(5, c))
	t.ok(t.store.Reset(t.Context(), c))
	t.advance(time.Microsecond) // A store need not tell two charges of one instant apart.
	current := t.allow(1, costing(5, c))
	t.settle(c, old, 0)
	t.refuse(c)
	t.settle(c, current, 0)
	t.remaining(c, 5)
}

func bucketRefund(t *trial) {
	c := layer("partly", limiter.TokenBucket(10, 10*time.Second))
	charge := t.allow(1, costing(6, c))
	t.advance(4 * time.Second)
	t.allow(1, costing(8, c))
	equal(t, "Remaining", t.settle(c, charge, 0).Remaining, 2)

	c = layer("queued", c.Limit)
	t.allow(1, costing(6, c))
	charge = t.allow(1, costing(4, c))
	t.advance(5 * time.Second)
	equal(t, "Remaining, when the refill went to an earlier charge,", t.settle(c, charge, 0).Remaining, 9)

	c = layer("overtaken", c.Limit)
	first, second := t.allow(1, costing(5, c)), t.allow(1, costing(5, c))
	t.settle(c, first, 0)
	t.advance(5 * time.Second)
	t.allow(1, costing(10, c))
	equal(t, "Remaining, when an earlier refund hastened the refill,", t.settle(c, second, 0).Remaining, 0)
}
