package memstore

import (
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/ratelayer/ratelayer/limiter"
)

// boxEntries is what a boxed state takes in memory before its logs, in entries.
const boxEntries = 5

// A shard is the counters under one lock. It fills one cache line.
type shard struct {
	mu    sync.Mutex
	table table
	boxes map[uint64]*limiter.State
	// latest is the last time used here. No decision is made at an earlier one,
	// which lets callers read the clock before they wait for the lock.
	latest int64
	// soonest is a time before which nothing here expires.
	soonest int64
}

// lock returns the time to decide at.
func (sh *shard) lock(now int64) int64 {
	sh.mu.Lock()
	return max(now, sh.latest)
}

func (sh *shard) unlock(now int64) {
	sh.latest = now
	sh.mu.Unlock()
}

// A location is a hash and its cell, which is nil for a key that is not there.
type location struct {
	hash uint64
	cell *cell
}

func (sh *shard) find(hash uint64) location {
	return location{hash, sh.table.find(hash)}
}

// load fills in a zero state.
func (sh *shard) load(at location, state *limiter.State) {
	switch s, c := at.cell, &state.Counter; {
	case s == nil:
	case s.meta&(boxedBit|narrowBit) == 0:
		c.Expires, c.Era, c.Used, c.Detail, c.Aux = s.expires(), uint16(s.a>>48), int64(s.a&(1<<48-1)), s.b>>32, uint32(s.b)
	case s.boxed():
		*state = *sh.boxes[s.id]
	default:
		c.Expires, c.Era, c.Used, c.Detail, c.Aux = s.expires(), uint16(s.a>>48), int64(s.a>>24&(1<<24-1)), s.b, uint32(s.a&(1<<24-1))
	}
}

// fitsCell reports whether the state has neither a log nor a lockout, and numbers
// that are small enough for one of a cell's forms.
func fitsCell(state *limiter.State) bool {
	c := &state.Counter
	return int64(len(c.Log)|len(state.Pending.Log))|state.LockedUntil == 0 &&
		(uint64(c.Used>>48)|c.Detail>>32 == 0 || (c.Used|int64(c.Aux))>>24 == 0)
}

// savePlain saves a state that fits its cell.
func (sh *shard) savePlain(s *cell, state *limiter.State, r rank) {
	c := &state.Counter
	sh.soonest = min(sh.soonest, c.Expires)
	meta, a, b := uint64(c.Expires)<<8|uint64(r)<<1, uint64(c.Era)<<48, c.Detail
	if c.Detail>>32 == 0 {
		a, b = a|uint64(c.Used), c.Detail<<32|uint64(c.Aux)
	} else {
		meta, a = meta|narrowBit, a|uint64(c.Used)<<24|uint64(c.Aux)
	}
	// Most refusals change nothing, and a write would take the cell out of other cores' caches.
	if s.a != a || s.b != b || s.meta != meta {
		s.meta, s.a, s.b = meta, a, b
	}
}

// saveBoxed saves a state that does not fit its cell, or once did not.
func (sh *shard) saveBoxed(s *cell, state *limiter.State, r rank) {
	sh.soonest = min(sh.soonest, state.Expires())
	s.meta = uint64(state.Expires())<<8 | uint64(r)<<1 | boxedBit
	box := sh.boxes[s.id]
	if box == nil {
		if sh.boxes == nil {
			sh.boxes = make(map[uint64]*limiter.State)
		}
		box = new(limiter.State)
		sh.boxes[s.id], s.a = box, 0
	}
	*box = *state
	// A log holds on to its array as it shrinks, so it counts at its longest
	// until it is worth copying to a smaller one.
	entries := uint64(boxedEntries(box))
	if entries*4 < s.a {
		box.Counter.Log = slices.Concat(box.Counter.Log)
		box.Pending.Log = slices.Concat(box.Pending.Log)
		s.a = 0
	}
	s.a = max(s.a, entries)
}

// entriesOf returns the entries that a state counts as in a new cell.
func entriesOf(state *limiter.State) int {
	if fitsCell(state) {
		return 1
	}
	return boxedEntries(state)
}

func boxedEntries(state *limiter.State) int {
	return boxEntries + len(state.Counter.Log) + len(state.Pending.Log)
}

// sweep drops what has expired, and returns the number of keys dropped.
func (sh *shard) sweep(now int64, l *ledger) int {
	if sh.soonest > now {
		return 0
	}
	return sh.removeIf(l, func(s *cell) bool { return s.expires() <= now })
}

// removeIf returns the number of keys dropped. It takes their entries off the ledger.
func (sh *shard) removeIf(l *ledger, drop func(*cell) bool) (dropped int) {
	// Most of what goes is one layer's, so the ledger is told only when the tag changes.
	owner, freed := tag(0), 0
	before := sh.table.used
	sh.soonest = math.MaxInt64
	sh.table.removeIf(func(s *cell) bool {
		if !drop(s) {
			sh.soonest = min(sh.soonest, s.expires())
			return false
		}
		if s.boxed() {
			delete(sh.boxes, s.id)
		}
		if s.tag() != owner {
			l.add(owner, -freed)
			owner, freed = s.tag(), 0
		}
		freed += s.entries()
		return true
	})
	l.add(owner, -freed)
	return before - sh.table.used
}

// shrink gives back the memory that dropped keys have left idle.
func (sh *shard) shrink() {
	if sh.table.sparse() {
		sh.table.resize()
		sh.boxes = maps.Collect(maps.All(sh.boxes)) // a map never shrinks, nor does its clone
	}
}
