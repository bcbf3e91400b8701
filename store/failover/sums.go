package failover

import (
	"math"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// This file keeps the entries that sum the units admitted on the mirror.

const (
	// logSteps is the most entries, in one period, that a sliding log's units take.
	logSteps = 256
	// maxUnits is where a sum stops growing. Any counter is spent by then.
	maxUnits = min(4*limiter.MaxWindowCount, math.MaxInt/2)
)

// A charge is units that were admitted on the mirror, or are given back there.
type charge struct {
	limiter.Receipt
	weight   int
	degraded bool
}

// window returns the time by which the remote store knows the charge. A long log's units
// are rounded later, so that they can be summed too.
func (ch *charge) window(c *limiter.Check) int64 {
	switch l := &c.Limit; {
	case l.Algorithm() == limiter.AlgorithmTokenBucket:
		return max(ch.Expires, ch.At+leastLife.Microseconds())
	case l.Algorithm() == limiter.AlgorithmSlidingLog && (l.Count() > logSteps || c.Mode&limiter.ChargeRefused != 0):
		step := l.Period().Microseconds() / logSteps
		return (ch.Expires + step - 1) / step * step
	}
	return ch.Expires
}

// mode returns the mode in which the remote store hears of the charge. One that is yet
// to be settled must not start a lockout there either.
func (ch *charge) mode(c *limiter.Check) limiter.Mode {
	if ch.Open && c.Limit.Lockout() != 0 {
		return limiter.Backdated | c.Mode&limiter.Provisional
	}
	return limiter.Backdated
}

// openSum returns the sum for a charge that can still be changed, or nil. A bucket's
// final units are all one sum.
func (a *account) openSum(c *limiter.Check, ch *charge) *entry {
	window, mode := ch.window(c), ch.mode(c)
	anyWindow := c.Limit.Algorithm() == limiter.AlgorithmTokenBucket && mode == limiter.Backdated
	for _, e := range slices.Backward(a.entries) {
		if e.isSum && !e.frozen() && e.check.Mode == mode && (e.receipt.Expires == window || anyWindow) {
			return e
		}
	}
	return nil
}

// oweUnits adds a charge to what the remote store will be told. Under a tolerance even a sum
// of nothing is sent, since its answer is how the mirror learns of a block or of others' units.
func (s *Store) oweUnits(a *account, c *limiter.Check, ch charge, sv *server, elapsed time.Duration) {
	if ch.Units == 0 && ch.degraded {
		return
	}
	window := ch.window(c)
	until := max(window, ch.At+leastLife.Microseconds())
	e := a.openSum(c, &ch)
	if e == nil {
		e = s.newEntry(a, c, elapsed)
		e.check.Mode, e.check.Cost, e.isSum, e.first = ch.mode(c), 0, true, ch.At
		if sv != nil && e.size() == 1 {
			e.server = sv
		}
	}
	e.check.Limit, e.receipt, e.until = c.Limit, limiter.Receipt{At: ch.At, Expires: window, Open: true}, until
	e.degraded = e.degraded || ch.degraded
	e.add(min(ch.Units, maxUnits), ch.weight)
	s.forgive(e, ch.At)
	s.schedule(e.server)
}

func (e *entry) add(units int64, weight int) {
	e.check.Cost = int(min(int64(e.check.Cost)+units, maxUnits))
	e.weighed = min(max(e.weighed+min(units, maxUnits/int64(weight))*int64(weight), int64(e.check.Cost)), maxUnits)
}

// forgive takes out of a bucket's sum what has refilled during an outage. Under a tolerance
// nothing is taken out, or each process would have the whole refill to itself.
func (s *Store) forgive(e *entry, now int64) {
	if e.isSum && e.degraded && e.check.Mode == limiter.Backdated && e.check.Limit.Algorithm() == limiter.AlgorithmTokenBucket {
		used := peek(s.mirror.view(e.account, &e.check, now), &e.check, now).Used
		e.check.Cost, e.weighed = min(e.check.Cost, used), min(e.weighed, int64(used))
	}
}

// oweSettled settles a charge that was made on the mirror at no more than its units. The
// remote store need not hear of those that have not been sent yet.
func (s *Store) oweSettled(a *account, c *limiter.Check, ch charge, final int64, elapsed time.Duration) {
	pending := ch.mode(c) != limiter.Backdated
	if final == ch.Units && !pending {
		return
	}
	if e := a.openSum(c, &ch); e != nil && e.first <= ch.At {
		back := ch.Units - final
		if pending { // all of it leaves this sum, and what stands joins the final units
			back = ch.Units
		}
		unsent := min(back, int64(e.check.Cost))
		if e.add(-unsent, ch.weight); e.check.Cost == 0 && e.degraded {
			s.remove(e)
		}
		if pending {
			stands := ch
			stands.Units, stands.Open = min(final, unsent), false
			s.oweUnits(a, c, stands, nil, elapsed)
			final -= stands.Units
		}
		// What is missing from a bucket's sum has been forgiven.
		if ch.Units -= unsent; unsent == back || !pending && ch.degraded && c.Limit.Algorithm() == limiter.AlgorithmTokenBucket {
			return
		}
	}
	settled, window := *c, ch.window(c)
	settled.Mode, settled.Cost = ch.mode(c), int(final)
	s.post(a, &settled, limiter.Receipt{At: ch.At, Expires: window, Units: ch.Units, Open: true}, window, reportEvery)
}
