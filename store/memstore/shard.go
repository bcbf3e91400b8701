package memstore

import (
	"maps"
	"math"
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

// A counter is a hash and its slot, which is nil for a key that is not there.
type counter struct {
	hash uint64
	slot *slot
}

func (sh *shard) find(hash uint64) counter {
	return counter{hash, sh.table.find(hash)}
}

// decide returns by how many entries the shard grew.
func (sh *shard) decide(c counter, check *limiter.Check, now int64, blocked bool, r *limiter.Result) int {
	var state limiter.State
	sh.load(c, &state)
	state.Decide(check, now, blocked, r)
	if check.Mode&limiter.Peek != 0 {
		return 0
	}
	return sh.save(c, now, &state, rankOf(check, r))
}

// load fills in a zero state.
func (sh *shard) load(c counter, state *limiter.State) {
	switch s := c.slot; {
	case s == nil:
	case s.boxed():
		*state = *sh.boxes[s.hash]
	default:
		state.Counter.Expires, state.Counter.Used, state.Counter.Aux = s.expires(), s.used, s.aux
	}
}

// save returns by how many entries the shard grew. A state that has become fresh
// keeps its slot until the next sweep, as its key is likely to be back.
func (sh *shard) save(c counter, now int64, state *limiter.State, r rank) (grown int) {
	s, expires := c.slot, state.Expires()
	if s == nil {
		if expires <= now {
			return 0
		}
		s, grown = sh.insert(c.hash, now)
	}
	sh.soonest = min(sh.soonest, expires)
	meta := uint64(expires)<<8 | uint64(r)<<1
	if !s.boxed() && state.Plain() {
		s.meta, s.used, s.aux = meta, state.Counter.Used, state.Counter.Aux
		return grown
	}
	grown -= s.entries()
	sh.box(s, state)
	s.meta = meta | 1
	return grown + s.entries()
}

func (sh *shard) insert(hash uint64, now int64) (s *slot, grown int) {
	if sh.table.full() {
		grown -= sh.sweep(now)
		if sh.table.crowded() {
			sh.table.resize()
		}
	}
	return sh.table.insert(hash), grown + 1
}

// box saves a state that does not fit its slot.
func (sh *shard) box(s *slot, state *limiter.State) {
	box := sh.boxes[s.hash]
	if box == nil {
		if sh.boxes == nil {
			sh.boxes = make(map[uint64]*limiter.State)
		}
		box = new(limiter.State)
		sh.boxes[s.hash], s.used = box, 0
	}
	*box = *state
	// A log holds on to its array as it shrinks, so it counts at its longest
	// until it is worth copying to a smaller one.
	entries := uint32(boxEntries + len(box.Counter.Log) + len(box.Pending.Log))
	if entries*4 < s.used {
		box.Counter.Log = append([]limiter.Entry(nil), box.Counter.Log...)
		box.Pending.Log = append([]limiter.Entry(nil), box.Pending.Log...)
		s.used = 0
	}
	s.used = max(s.used, entries)
}

// sweep drops what has expired, and returns the entries freed.
func (sh *shard) sweep(now int64) int {
	if sh.soonest > now {
		return 0
	}
	return sh.removeIf(func(s *slot) bool { return s.expires() <= now })
}

// removeIf returns the entries freed, and gives back memory that is left idle.
func (sh *shard) removeIf(drop func(*slot) bool) (freed int) {
	sh.soonest = math.MaxInt64
	sh.table.removeIf(func(s *slot) bool {
		if !drop(s) {
			sh.soonest = min(sh.soonest, s.expires())
			return false
		}
		if s.boxed() {
			delete(sh.boxes, s.hash)
		}
		freed += s.entries()
		return true
	})
	if sh.table.sparse() {
		sh.table.resize()
		sh.boxes = maps.Collect(maps.All(sh.boxes)) // a map never shrinks, nor does its clone
	}
	return freed
}
