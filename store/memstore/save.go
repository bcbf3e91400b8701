package memstore

import (
	"math/rand/v2"

	"github.com/ratelayer/ratelayer/limiter"
)

// keptKeys is the size up to which a full table grows without being swept. Most callers
// are far under their rate, so their counters expire between their requests, and
// would otherwise be dropped and added again each time. Over all the shards of a
// default store, that comes to about 65,000 keys.
const keptKeys = 128

// save writes a state to its locked shard, and reports whether that took the
// store over its cap. A state that has become fresh keeps its cell until the
// next sweep, as its key is likely to be back.
func (s *Store) save(sh *shard, c location, check *limiter.Check, now int64, state *limiter.State, r rank) (overCap bool) {
	switch {
	case c.cell == nil:
		return state.Expires() > now && s.saveNew(sh, c.hash, check, now, state, r)
	case !c.cell.boxed() && fitsCell(state):
		sh.savePlain(c.cell, state, r)
		return false
	}
	before := c.cell.entries()
	sh.saveBoxed(c.cell, state, r)
	grown := c.cell.entries() - before
	if grown == 0 {
		return false
	}
	s.ledger.add(c.cell.tag(), grown)
	return grown > 0 && s.grew(c.cell.tag())
}

func (s *Store) saveNew(sh *shard, hash uint64, check *limiter.Check, now int64, state *limiter.State, r rank) (overCap bool) {
	t := s.ledger.addKey(check, entriesOf(state))
	full := sh.table.full()
	if full && sh.table.used >= keptKeys || t == tagInFlight && inFlightSweepIsDue(sh.table.used) {
		sh.sweep(now, &s.ledger)
	}
	if full && sh.table.crowded() {
		sh.table.resize()
	}
	if added := sh.table.insert(hash, t); fitsCell(state) {
		sh.savePlain(added, state, r)
	} else {
		sh.saveBoxed(added, state, r)
	}
	return s.grew(t)
}

// inFlightSweepIsDue reports whether a new in-flight key should sweep a shard of
// so many keys. The cap does not limit in-flight states, so finished ones would
// otherwise fill all the free cells of a large table, each with its box. Drawing
// lots keeps them to about one key in 32, and needs no counter in the shard.
func inFlightSweepIsDue(keys int) bool {
	return rand.N(max(keys/32, 64)) == 0
}

// grew follows a write that added entries under the tag, and reports whether it
// has to make room. An in-flight state never has to.
func (s *Store) grew(t tag) (overCap bool) {
	s.keepTidy()
	return t != tagInFlight && s.overCap()
}

func (s *Store) overCap() bool {
	return s.ledger.capped.Load() > s.maxEntries
}
