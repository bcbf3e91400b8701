package storetest

import (
	"math"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

func backdateRules() []rule {
	return slices.Concat(
		forEveryCounter("backdated units count, and can be refunded", 5, func(t *trial, c limiter.Check) {
			t.allow(1, c)
			receipt := t.decideAlone(costing(3, c))
			equal(t, "Remaining", t.backdate(c, receipt, 0, 3).Remaining, 1)
			t.backdate(c, receipt, 3, 1)
			t.remaining(c, 3)
			t.backdate(c, receipt, 1, -1)
			t.remaining(c, 3)
		}),
		forEveryCounter("backdated units lapse with their window", 5, lapseWithTheirWindow),
		forEveryCounter("a backdated lockout stands", 5, backdatedLockout),
		forEachAlgorithm("a huge backdated cost, told again, mints nothing", 5, func(t *trial, c limiter.Check) {
			receipt := t.decideAlone(c)
			t.backdate(c, receipt, 0, math.MaxInt)
			t.backdate(c, receipt, math.MaxInt, math.MaxInt)
			t.remaining(c, 0)
		}),
		forEachLimit("a backdated log entry is released by its Expires", releasedByExpires,
			limiter.SlidingLog(5, time.Minute), limiter.InFlight(5)),
		[]rule{
			{"a bucket forgives backdated debt beyond one period", bucketForgives},
			{"a sliding window takes backdated units into the previous window", intoThePreviousWindow},
			{"an anchored window refunds backdated units until they lapse", anchoredRefund},
		},
	)
}

// decideAlone returns the receipt that a process would make now, without the store.
func (t *trial) decideAlone(c limiter.Check) limiter.Receipt {
	t.Helper()
	var state limiter.State
	var result limiter.Result
	state.Decide(&c, t.now().UnixMicro(), false, &result)
	return result.Receipt
}

// backdate gives the store the final cost of a receipt, of which it knows told units.
func (t *trial) backdate(c limiter.Check, receipt limiter.Receipt, told, cost int) limiter.Result {
	t.Helper()
	receipt = limiter.Receipt{Open: true, At: receipt.At, Expires: receipt.Expires, Units: int64(told)}
	return t.settle(inMode(limiter.Backdated, c), limiter.Result{Receipt: receipt}, cost)
}

func (t *trial) advanceTo(micros int64) {
	t.Helper()
	t.advance(time.UnixMicro(micros).Sub(t.now()))
}

func lapseWithTheirWindow(t *trial, c limiter.Check) {
	receipt := t.decideAlone(costing(5, c))
	t.advance(time.Second)
	t.backdate(c, receipt, 0, 4)
	t.remaining(c, 1)
	t.advanceTo(receipt.Expires)
	t.remaining(c, 5)

	t.allow(1, c)
	t.backdate(c, receipt, 4, 5)
	t.remaining(c, 4)
	t.backdate(c, receipt, 5, 0)
	t.remaining(c, 4)
}

func backdatedLockout(t *trial, c limiter.Check) {
	now, block := t.now(), inMode(limiter.Block, c)
	until := func(d time.Duration) limiter.Receipt {
		return limiter.Receipt{At: now.Add(-time.Minute).UnixMicro(), Expires: now.Add(d).UnixMicro()}
	}
	equal(t, "Locked, by a lockout that has ended,", t.backdate(block, until(0), 0, 0).Locked, false)
	t.backdate(block, until(time.Hour), 0, 1)
	t.backdate(block, until(time.Minute), 0, 0)
	refusal := t.refuse(c)
	equal(t, "Locked", refusal.Locked, true)
	equal(t, "Used", refusal.Used, 0)
	t.waitOut(c, time.Hour)
}

func releasedByExpires(t *trial, c limiter.Check) {
	receipt := t.decideAlone(costing(2, c))
	t.advance(time.Second)
	t.allow(1, c)
	t.backdate(c, receipt, 0, 2)
	t.remaining(c, 2)

	other := receipt
	other.Expires++
	t.backdate(c, other, 2, 0)
	t.remaining(c, 2)
	for range 2 { // The second release finds nothing of its own.
		t.backdate(c, receipt, 2, 0)
		t.remaining(c, 4)
	}
}

func bucketForgives(t *trial) {
	c := layer("bucket", limiter.TokenBucket(10, time.Minute))
	receipt := t.decideAlone(costing(10, c))
	equal(t, "Used", t.backdate(c, receipt, 0, 12).Used, 12)
	t.backdate(c, receipt, 12, 1000)
	t.waitOut(c, time.Minute)

	overdrawn := t.settle(c, t.allow(1, c), 100)
	t.backdate(c, t.decideAlone(c), 0, 1)
	equal(t, "Used, after a debt that was greater already,", t.peek(c).Used, overdrawn.Used)
}

func intoThePreviousWindow(t *trial) {
	for name, current := range map[string]int{"idle": 0, "busy": 2} {
		c := layer(name, limiter.SlidingWindow(10, time.Minute))
		t.align(time.Minute)
		t.advance(40 * time.Second)
		receipt := t.decideAlone(c)
		t.advance(30 * time.Second)
		t.allow(current, c)
		t.backdate(c, receipt, 0, 6)
		t.remaining(c, 4-current)
		t.waitOut(costing(5, c), 30*time.Second)
		t.remaining(c, 10-current)
	}
}

func anchoredRefund(t *trial) {
	c := layer("opened first", limiter.AnchoredWindow(5, time.Minute))
	t.allow(1, c)
	t.advance(10 * time.Second)
	receipt := t.decideAlone(c)
	t.backdate(c, receipt, 0, 3)
	t.backdate(c, receipt, 3, 0)
	t.remaining(c, 4)

	// These units arrive too late to be recorded, so their refund would be of another's.
	receipt.Expires = receipt.At + time.Second.Microseconds()
	t.advanceTo(receipt.Expires)
	t.backdate(c, receipt, 0, 1)
	t.backdate(c, receipt, 1, 0)
	t.remaining(c, 4)
}
