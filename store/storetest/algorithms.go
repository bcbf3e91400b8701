package storetest

import (
	"math"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

func algorithmRules() []rule {
	return slices.Concat(
		forEachAlgorithm("a limit of 1 lets one pass", 1, func(t *trial, c limiter.Check) {
			t.allow(1, c)
			t.refuse(c)
		}),
		forEachAlgorithm("exactly Remaining more pass", 5, remainingIsExact),
		forEachAlgorithm("RetryAfter is exact", 5, func(t *trial, c limiter.Check) {
			t.advance(7 * time.Second)
			last := t.allow(5, c)
			equal(t, "a refusal's RetryAfter", t.refuse(c).RetryAfter, last.RetryAfter)
			t.waitOut(c, last.RetryAfter)
		}),
		forEachAlgorithm("a key is fresh after ResetAfter", 5, func(t *trial, c limiter.Check) {
			t.advance(t.allow(3, c).ResetAfter - time.Microsecond)
			equal(t, "being whole a microsecond early", t.peek(c).Remaining == 5, false)
			t.advance(time.Microsecond)
			t.remaining(c, 5)
			equal(t, "ResetAfter", t.peek(c).ResetAfter, 0)
		}),
		forEachAlgorithm("what can never fit is refused without a wait", 5, neverFits),
		forEachAlgorithm("steady refusals shut nobody out", 3, steadyRefusals),
		[]rule{
			{"a fixed window follows the clock", fixedWindow},
			{"an anchored window starts at the first request", anchoredWindow},
			{"a sliding window weighs the previous one", slidingWindow},
			{"a sliding window passes a daily job", slidingDailyJob},
			{"a sliding window passes bursts that are over a period apart", slidingBursts},
			{"a sliding window holds a burst for a whole period", slidingBoundary},
			{"a sliding log counts each request of one instant", slidingLog},
			{"a bucket refills without drift", bucketRefills},
			{"a spent bucket is not dropped early", spentBucketStays},
			{"the greatest count and period are exact", extremes},
		},
	)
}

func remainingIsExact(t *trial, c limiter.Check) {
	first := t.allow(1, costing(2, c))
	equal(t, "Limit", first.Limit, 5)
	equal(t, "Remaining", first.Remaining, 3)
	equal(t, "Remaining after too great a cost", t.refuse(costing(4, c)).Remaining, 3)
	equal(t, "Remaining", t.allow(3, c).Remaining, 0)
	t.refuse(c)
}

func neverFits(t *trial, c limiter.Check) {
	closed := c
	closed.Limit = c.Limit.WithCount(0)
	for _, never := range []limiter.Check{closed, costing(6, c), costing(math.MaxInt, c), costing(-1, c), costing(math.MinInt, c)} {
		result := t.refuse(inMode(limiter.ChargeRefused, never))
		equal(t, "Never", result.Never, true)
		equal(t, "RetryAfter", result.RetryAfter, 0)
	}
	t.remaining(c, 5)
}

func steadyRefusals(t *trial, c limiter.Check) {
	for range 10 {
		passed := 0
		for range 6 {
			if ok, _ := t.decide(c); ok {
				passed++
			}
			t.advance(10 * time.Second)
		}
		equal(t, "two or more passing in a minute", passed >= 2, true)
	}
}

func fixedWindow(t *trial) {
	c := layer("fixed", limiter.FixedWindow(10, time.Minute))
	t.align(time.Minute)
	t.advance(45 * time.Second)
	t.allow(10, c)
	equal(t, "RetryAfter", t.refuse(c).RetryAfter, 15*time.Second)
	t.waitOut(c, 15*time.Second)
	t.remaining(c, 10)
}

func anchoredWindow(t *trial) {
	c := layer("anchored", limiter.AnchoredWindow(2, time.Minute))
	t.align(time.Minute)
	t.advance(45 * time.Second)
	t.allow(1, c)
	t.advance(20 * time.Second)
	equal(t, "RetryAfter", t.allow(1, c).RetryAfter, 40*time.Second)
}

func slidingWindow(t *trial) {
	c := layer("sliding", limiter.SlidingWindow(100, time.Minute))
	t.align(time.Minute)
	t.advance(10 * time.Second)
	t.allow(1, c)
	t.advance(40 * time.Second)
	t.allow(1, costing(80, c)) // These 81 units now count as one every half second.
	t.advance(15 * time.Second)
	t.remaining(c, 19)
	t.advance(20 * time.Second)
	equal(t, "Remaining", t.allow(10, c).Remaining, 40)
	t.advance(15 * time.Second)
	t.allow(1, costing(70, c))
	equal(t, "RetryAfter", t.refuse(c).RetryAfter, 500*time.Millisecond)
	t.advance(10 * time.Second)
	t.remaining(c, 20)
}

func slidingDailyJob(t *trial) {
	c := layer("job", limiter.SlidingWindow(1, 24*time.Hour))
	for range 25 { // The job comes at every hour of the window.
		t.allow(1, c)
		t.advance(25 * time.Hour)
	}
}

func slidingBursts(t *trial) {
	c := layer("bursts", limiter.SlidingWindow(100, time.Minute))
	for range 15 { // The bursts come at every fourth second of the window.
		t.allow(100, c)
		t.advance(68 * time.Second)
	}
}

func slidingBoundary(t *trial) {
	const period = 15 * time.Minute
	c := layer("login", limiter.SlidingWindow(5, period))
	t.align(period)
	t.advance(period - 5*time.Second)
	t.allow(5, c)
	for range period/time.Second - 1 {
		t.advance(time.Second)
		t.refuse(c)
	}
	t.waitOut(c, time.Second)
	t.allow(5, c)
}

func slidingLog(t *trial) {
	c := layer("log", limiter.SlidingLog(5, time.Minute))
	t.allow(2, c)
	t.advance(20 * time.Second)
	t.allow(3, c)
	for range 15 {
		equal(t, "RetryAfter", t.refuse(c).RetryAfter, 40*time.Second)
	}
	equal(t, "RetryAfter for three", t.refuse(costing(3, c)).RetryAfter, time.Minute)
	t.waitOut(c, 40*time.Second)
	t.remaining(c, 2)
}

func bucketRefills(t *trial) {
	fast := layer("fast", limiter.TokenBucket(100_000, time.Second))
	t.allow(1, costing(100_000, fast))
	t.advance(time.Second)
	t.remaining(fast, 100_000)

	single := layer("single", limiter.TokenBucket(7, time.Minute).WithBurst(1))
	t.allow(1, single)
	t.waitOut(single, 8_571_429*time.Microsecond)

	sevenths := layer("sevenths", limiter.TokenBucket(7, time.Minute))
	equal(t, "ResetAfter", t.allow(7, sevenths).ResetAfter, time.Minute)
}

func spentBucketStays(t *trial) {
	c := layer("hourly", limiter.TokenBucket(1, time.Hour))
	t.allow(1, c)
	t.advance(10 * time.Minute)
	equal(t, "RetryAfter", t.refuse(c).RetryAfter, 50*time.Minute)
}

func extremes(t *trial) {
	const count, period = limiter.MaxCount, limiter.MaxPeriod
	sliding, bucket := layer("sliding", limiter.SlidingWindow(count, period)), layer("bucket", limiter.TokenBucket(count, period))
	t.align(period)
	t.allow(1, sliding, costing(count-1, bucket))
	t.advance(period / 2)
	t.remaining(bucket, count/2+1)
	t.allow(1, costing(count-2, sliding))
	t.advance(period / 4 * 3)
	t.remaining(sliding, count/2+1)
}
