package memstore

import (
	"context"

	"github.com/ratelayer/ratelayer/limiter"
)

// Decide implements [limiter.Store].
func (s *Store) Decide(_ context.Context, checks []limiter.Check, results []limiter.Result) error {
	now := s.clock.now()
	if len(checks) == 1 {
		s.decideOne(s.hasher.sum(&checks[0]), &checks[0], now, &results[0])
	} else if len(checks) > 1 {
		s.decideAll(checks, results, now)
	}
	return nil
}

// Bind is a shortcut for [limiter.Limiter.Allow]: it returns a function that
// decides check for any key. It returns nil unless via is s itself, so that a
// store which embeds s is not bypassed.
func (s *Store) Bind(via limiter.Store, check limiter.Check) func(key string) limiter.Result {
	if via != limiter.Store(s) {
		return nil
	}
	check.Key = ""
	withoutKey := s.hasher.sum(&check)
	return func(key string) (r limiter.Result) {
		now := s.clock.now() // first, as reading it waits for all the work before
		s.decideOne(s.hasher.withKey(withoutKey, key), &check, now, &r)
		return r
	}
}

func (s *Store) decideOne(hash uint64, c *limiter.Check, now int64, r *limiter.Result) {
	sh := s.shard(hash)
	now = sh.lock(now)
	at := sh.find(hash)
	var state limiter.State
	sh.load(at, &state)
	state.Decide(c, now, false, r)
	overCap := c.Mode&limiter.Peek == 0 && s.save(sh, at, c, now, &state, rankOf(c, r))
	sh.unlock(now)
	if overCap {
		s.makeRoom(hash)
	}
}

func (s *Store) decideAll(checks []limiter.Check, results []limiter.Result, now int64) {
	// The buffers keep all but the longest requests off the heap.
	counters, held := make([]location, 0, 16), make([]uint64, 0, 16)
	for i := range checks {
		hash := s.hasher.sum(&checks[i])
		counters, held = append(counters, location{hash: hash}), addSorted(held, s.shardIndex(hash))
	}
	for _, i := range held { // in one order for everyone, so that nobody deadlocks
		now = s.shards[i].lock(now)
	}
	for i, at := range counters { // all at once, so that the waits for memory overlap
		counters[i].cell = s.shard(at.hash).table.find(at.hash)
	}
	d := decision{checks: checks, results: results, counters: counters, now: now}
	s.decideFrom(&d, 0)
	for _, i := range held {
		s.shards[i].unlock(d.now)
	}
	if d.overCap {
		s.makeRoom(s.hashes(checks)...)
	}
}

// A decision is a request of several checks, whose shards are all locked.
type decision struct {
	checks   []limiter.Check
	results  []limiter.Result
	counters []location
	now      int64

	refused    bool // by any check that has been looked at
	cellsMoved bool // a new key may have moved cells, so counters is out of date
	overCap    bool
}

// decideFrom decides the checks from the ith on. It charges a copy of each state as
// if the later checks will pass, which they mostly do. If one of them refuses, it drops
// the copy and decides again. Nothing is saved until the last check has been decided.
func (s *Store) decideFrom(d *decision, i int) {
	c, r, at := &d.checks[i], &d.results[i], d.counters[i]
	sh := s.shard(at.hash)
	var state limiter.State
	sh.load(at, &state)

	// The copy of a boxed state shares the original's logs, so a charge to it could not be
	// dropped. Such a state is decided only once the request's verdict is known.
	isLast, refusedBefore := i == len(d.checks)-1, d.refused
	decided := isLast || refusedBefore || at.cell == nil || !at.cell.boxed()
	if decided {
		state.Decide(c, d.now, refusedBefore, r)
		d.refused = refusedBefore || c.Refuses(r)
	} else {
		d.refused = state.Blocks(c, d.now)
	}
	if refusedSoFar := d.refused; !isLast {
		s.decideFrom(d, i+1)
		if d.cellsMoved {
			at = sh.find(at.hash)
		}
		if decided && d.refused != refusedSoFar {
			state, decided = limiter.State{}, false
			sh.load(at, &state)
		}
	}
	if !decided {
		state.Decide(c, d.now, d.refused, r)
	}
	if c.Mode&limiter.Peek == 0 {
		d.cellsMoved = d.cellsMoved || at.cell == nil
		d.overCap = s.save(sh, at, c, d.now, &state, rankOf(c, r)) || d.overCap
	}
}

// addSorted adds n to a sorted set. With three layers, package slices would make the
// whole request a tenth slower.
func addSorted(set []uint64, n uint64) []uint64 {
	for i, member := range set {
		if member == n {
			return set
		}
		set[i], n = min(member, n), max(member, n)
	}
	return append(set, n)
}
