package storetest

import (
	"slices"
	"strconv"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

func changeRules() []rule {
	return slices.Concat(
		forEveryCounter("a changed count keeps the units used", 10, countChanges),
		forEachAlgorithm("a lockout outlasts a raised count", 2, func(t *trial, c limiter.Check) {
			c.Limit = c.Limit.WithLockout(time.Hour)
			t.allow(2, c)
			t.refuse(c)
			raised := withCount(100, c)
			equal(t, "Locked", t.refuse(raised).Locked, true)
			t.waitOut(raised, time.Hour)
		}),
		[]rule{
			{"a window keeps its end when its count changes", windowCountChanges},
			{"a bucket refills at its new count", bucketCountChanges},
			{"a faster bucket keeps what was left of its burst", fasterBucket},
			{"a spent bucket gains what its count is raised by", raisedBucket},
			{"a refusal moves a bucket to its new count", refusalRewritesBucket},
			{"settling an older charge keeps a raised bucket's units", settleAfterRaise},
			{"a refund across a change gives back only what has not refilled", refundAcrossChange},
			{"a peek leaves a bucket at its old count", peekLeavesBucket},
		},
	)
}

func countChanges(t *trial, c limiter.Check) {
	t.allow(1, costing(6, c))
	equal(t, "Remaining under a raised count", t.allow(1, withCount(1000, c)).Remaining, 993)
	equal(t, "Used under a lowered count", t.refuse(withCount(3, c)).Used, 7)
	t.allow(3, c)
	t.refuse(c)
}

func windowCountChanges(t *trial) {
	c := layer("window", limiter.AnchoredWindow(120, time.Minute))
	t.allow(1, costing(50, c))
	t.advance(20 * time.Second)
	equal(t, "RetryAfter", t.refuse(withCount(10, c)).RetryAfter, 40*time.Second)
	t.remaining(withCount(600, c), 550)
}

func bucketCountChanges(t *trial) {
	c := layer("bucket", limiter.TokenBucket(120, time.Minute))
	t.allow(1, costing(60, c))
	equal(t, "ResetAfter", t.peek(withCount(600, c)).ResetAfter, 6*time.Second)
	lowered := withCount(10, c)
	equal(t, "RetryAfter", t.refuse(lowered).RetryAfter, 51*6*time.Second)
	t.waitOut(lowered, 51*6*time.Second)
}

func fasterBucket(t *trial) {
	c := layer("bucket", limiter.TokenBucket(10, time.Hour).WithBurst(10))
	t.allow(1, c)
	raised := withCount(1000, c)
	t.remaining(raised, 9)
	t.allow(9, raised)
	equal(t, "RetryAfter", t.refuse(raised).RetryAfter, time.Hour/1000)
}

func raisedBucket(t *trial) {
	c := layer("bucket", limiter.TokenBucket(10, time.Hour))
	t.allow(10, c)
	t.allow(5, withCount(15, c))
	t.refuse(withCount(15, c))
}

func refusalRewritesBucket(t *trial) {
	own := layer("own", limiter.TokenBucket(10, time.Hour))
	bystander := layer("bystander", own.Limit)
	t.allow(10, own, bystander)
	t.refuse(costing(995, withCount(1000, own)))
	t.refuse(withCount(1000, bystander), layer("closed", limiter.FixedWindow(0, time.Minute)))
	t.advance(5 * time.Hour / 1000)
	t.remaining(own, 5)
	t.remaining(bystander, 5)
}

func settleAfterRaise(t *trial) {
	c := inMode(limiter.Provisional, layer("bucket", limiter.TokenBucket(10, 24*time.Hour)))
	charge := t.allow(1, c)
	raised := withCount(100_000, c)
	t.allow(1, costing(90_000, raised))
	t.settle(c, charge, 2)
	equal(t, "Used", t.peek(raised).Used, 90_002)
}

func refundAcrossChange(t *trial) {
	for _, count := range []int{5, 1000} {
		c := inMode(limiter.Provisional, layer("at-once-"+strconv.Itoa(count), limiter.TokenBucket(10, time.Hour).WithBurst(10)))
		charge := t.allow(1, costing(9, c))
		t.allow(1, withCount(count, c))
		t.settle(c, charge, 0)
		t.remaining(withCount(count, c), 9)
	}

	c := inMode(limiter.Provisional, layer("late", limiter.TokenBucket(10, time.Hour).WithBurst(10)))
	charge, raised := t.allow(1, costing(9, c)), withCount(1000, c)
	t.allow(1, raised)
	t.advance(9 * time.Hour / 1000)
	t.allow(9, raised)
	t.settle(c, charge, 0)
	t.remaining(raised, 0)
}

func peekLeavesBucket(t *trial) {
	c := layer("bucket", limiter.TokenBucket(10, time.Hour))
	t.allow(10, c)
	t.remaining(withCount(1000, c), 990)
	t.advance(time.Hour / 10)
	t.remaining(c, 1)
}
