package failover

import (
	"container/list"
	"strings"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

const (
	// leastLife keeps an entry from lapsing before it has had its turn. Without it, a
	// bucket that refills within one report would never hear of the units.
	leastLife = time.Second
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
	// isSum marks units that were admitted on the mirror. first is the time of the first, and weighed
	// is what they all weigh there. degraded marks what was decided because the store failed.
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

// follows reports that the entry must not overtake the sums before it, as its units may be theirs.
func (e *entry) follows() bool {
	return e.givesBack() || e.check.Mode&limiter.Backdated != 0 && e.receipt.Units > 0
}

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

// server returns where the account's entries go, or nil if that is not known.
func (a *account) server() *server {
	if len(a.entries) == 0 {
		return nil
	}
	return a.entries[len(a.entries)-1].server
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

// oweLockout tells the remote store of the lockout that the account's state has.
func (s *Store) oweLockout(a *account, c *limiter.Check) {
	lockout := *c
	lockout.Mode, lockout.Cost = limiter.Backdated|limiter.Block, 0
	until := a.state.LockedUntil
	s.post(a, &lockout, limiter.Receipt{At: a.state.Updated, Expires: until, Open: true}, until, reportEvery).degraded = true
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
	if e.size() == 1 { // otherwise a delivery finds the server, and shortens the entry
		e.server = a.server()
	}
	if len(c.Key)+len(c.Scope) <= maxCopied { // it can be a piece of a far longer text, which must not be kept alive
		e.check.Key, e.check.Scope = strings.Clone(c.Key), strings.Clone(c.Scope)
	}
	s.insert(e)
	return e
}
