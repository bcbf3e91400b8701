package failover

import (
	"container/list"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

const (
	// leastLife keeps an entry from lapsing before it has had its turn. Without it, a
	// bucket that refills within one report would never hear of the units.
	leastLife = time.Second
	// logSteps is the most entries, in one period, that a sliding log's units take.
	logSteps = 256
	// maxUnits is where a sum stops growing. Any counter is spent by then.
	maxUnits = min(4*limiter.MaxWindowCount, math.MaxInt/2)
	// maxCopied is the longest key that an entry has a copy of.
	maxCopied = 32 << 10
)

// An entry is one thing that the remote store has yet to hear, as the arguments of
// a Settle. For a charge that was made on the mirror, the mode is [limiter.Backdated].
type entry struct {
	account *account
	check   limiter.Check
	receipt limiter.Receipt
	// until is when it no longer matters.
	until int64
	// isSum marks units that were admitted on the mirror. first is the time of the first, weighed
	// is what they all weigh there, and degraded says that some passed because the store failed.
	first, weighed  int64
	isSum, degraded bool

	serial uint64
	since  time.Duration
	// element is its place in the outbox, or nil once it has left.
	element *list.Element
	dropped bool

	// server is where it goes, as far as that is known. Once name is known, it stands
	// for the check's key and scope.
	server *server
	name   string
	// parcel is set from its first sending on, unless the store certainly did not run that.
	parcel         *parcel
	sending, alone bool
	// result is set while a caller of Settle waits for it.
	result *limiter.Result
	// changed, if anybody waits, is closed when a sending has ended.
	changed chan struct{}
}

// frozen reports that the store may have the entry as it is, so that it must not change.
func (e *entry) frozen() bool { return e.sending || e.parcel != nil }

func (e *entry) givesBack() bool { return e.check.Cost >= 0 && int64(e.check.Cost) < e.receipt.Units }

// size is the entry's share of the outbox. A caller chooses how long a key is.
func (e *entry) size() int { return 1 + (len(e.check.Key)+len(e.check.Scope))/512 }

func (e *entry) applyTo(state *limiter.State, now int64) {
	c := e.check
	if e.isSum {
		c.Cost = int(e.weighed)
	}
	state.Settle(&c, now, &limiter.Result{Receipt: e.receipt})
}

func (e *entry) notify() {
	if e.changed != nil {
		close(e.changed)
		e.changed = nil
	}
}

// unconfirmed returns the units that were admitted on the mirror and have yet to be confirmed.
func (a *account) unconfirmed() (units int64) {
	for _, e := range a.entries {
		if e.isSum {
			units += int64(e.check.Cost)
		}
	}
	return units
}

// A charge is units that were admitted on the mirror, or are given back there.
type charge struct {
	limiter.Receipt
	weight   int
	degraded bool
}

// window returns the time by which the remote store knows the charge. A long log's units
// are rounded later, so that they can be summed too.
func (ch *charge) window(c *limiter.Check) int64 {
	l := &c.Limit
	if l.Algorithm() == limiter.AlgorithmSlidingLog && (l.Count() > logSteps || c.Mode&limiter.ChargeRefused != 0) {
		step := l.Period().Microseconds() / logSteps
		return (ch.Expires + step - 1) / step * step
	}
	return ch.Expires
}

// openSum returns the sum for a window that can still be changed, or nil. A bucket has no windows.
func (a *account) openSum(c *limiter.Check, window int64) *entry {
	for _, e := range slices.Backward(a.entries) {
		if e.isSum && !e.frozen() && (e.receipt.Expires == window || c.Limit.Algorithm() == limiter.AlgorithmTokenBucket) {
			return e
		}
	}
	return nil
}

// oweUnits adds a charge to what the remote store will be told.
func (s *Store) oweUnits(a *account, c *limiter.Check, ch charge, sv *server, elapsed time.Duration) {
	if ch.Units == 0 || ch.Expires == 0 {
		return
	}
	window := ch.window(c)
	until := max(window, ch.At+leastLife.Microseconds())
	if c.Limit.Algorithm() == limiter.AlgorithmTokenBucket {
		window = until
	}
	e := a.openSum(c, window)
	if e == nil {
		e = s.newEntry(a, c, elapsed)
		e.check.Mode, e.check.Cost, e.isSum, e.first = limiter.Backdated, 0, true, ch.At
		if e.size() == 1 { // otherwise a delivery finds the server, and shortens the entry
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
	if e.degraded && e.check.Limit.Algorithm() == limiter.AlgorithmTokenBucket {
		used := peek(s.mirror.view(e.account, &e.check, now), &e.check, now).Used
		e.check.Cost, e.weighed = min(e.check.Cost, used), min(e.weighed, int64(used))
	}
}

// oweBack gives back units of a charge that was made on the mirror. The remote store
// need not hear of those that have not been sent yet.
func (s *Store) oweBack(a *account, c *limiter.Check, ch charge) {
	window := ch.window(c)
	if e := a.openSum(c, window); e != nil && e.first <= ch.At {
		units := min(ch.Units, int64(e.check.Cost))
		if e.add(-units, ch.weight); e.check.Cost == 0 {
			s.remove(e)
		}
		if ch.Units -= units; ch.Units == 0 || ch.degraded && c.Limit.Algorithm() == limiter.AlgorithmTokenBucket {
			return // the rest of a bucket's has been forgiven
		}
	}
	refund := *c
	refund.Mode, refund.Cost = limiter.Backdated, 0
	s.post(a, &refund, limiter.Receipt{At: ch.At, Expires: window, Units: ch.Units, Open: true}, window, reportEvery)
}

// oweLockout tells the remote store of the lockout that the account's state has.
func (s *Store) oweLockout(a *account, c *limiter.Check) {
	lockout := *c
	lockout.Mode, lockout.Cost = limiter.Backdated|limiter.Block, 0
	until := a.state.LockedUntil
	s.post(a, &lockout, limiter.Receipt{At: a.state.Updated, Expires: until, Open: true}, until, reportEvery)
}

// oweSettlement settles a charge of the remote store's on the mirror, which brings r up
// to date, and has the store told within a time.
func (s *Store) oweSettlement(a *account, c *limiter.Check, r *limiter.Result, within time.Duration) *entry {
	now, receipt := s.now(), r.Receipt
	s.mirror.view(a, c, now).Settle(c, now, r)
	s.mirror.save(a, c, r, now)
	until := receipt.Expires
	if int64(c.Cost) > receipt.Units {
		until = a.state.Counter.Expires
	}
	return s.post(a, c, receipt, until, within)
}

// post puts an entry that is never summed into the outbox.
func (s *Store) post(a *account, c *limiter.Check, receipt limiter.Receipt, until int64, within time.Duration) *entry {
	elapsed := s.elapsed()
	e := s.newEntry(a, c, elapsed)
	e.receipt, e.until = receipt, max(until, s.mirror.timeAt(elapsed+leastLife))
	s.deliverWithin(within)
	return e
}

func (s *Store) newEntry(a *account, c *limiter.Check, elapsed time.Duration) *entry {
	e := &entry{account: a, check: *c, since: elapsed}
	if len(c.Key)+len(c.Scope) <= maxCopied { // it can be a piece of a far longer text, which must not be kept alive
		e.check.Key, e.check.Scope = strings.Clone(c.Key), strings.Clone(c.Scope)
	}
	s.insert(e)
	return e
}
