package memstore

import (
	"math/bits"

	"github.com/ratelayer/ratelayer/limiter"
)

// A rank is what a key would lose by being evicted, as of its last request.
// Below rankSpent, each step doubles the share of its limit that it has used.
type rank uint8

const (
	rankSpent   rank = 32
	rankRefused rank = 33
)

func rankOf(c *limiter.Check, r *limiter.Result) rank {
	switch {
	case !r.Allowed || r.Locked:
		return rankRefused
	case r.Remaining == 0 || r.Limit > c.Limit.Burst(): // credit has been paid for
		return rankSpent
	}
	return rank(max(31+bits.Len(uint(r.Limit-r.Remaining))-bits.Len(uint(r.Limit)), 0))
}

// Scores fall in three bands: keys with room left, spent keys and refused keys.
const (
	band         = 96
	refusedScore = 2 * band
	maxScore     = 3 * band
)

// score orders live keys for eviction. Within a band it is the logarithm of the
// share used times the time left.
func score(s *cell, now int64) int {
	timeLeft := bits.Len64(uint64(s.expires() - now))
	if r := s.rank(); r >= rankSpent {
		return band*int(1+r-rankSpent) + timeLeft
	}
	return int(s.rank()) + timeLeft
}

const (
	// evictedShare is the part of the victims in a shard that goes at once, so
	// that one pass over it pays for many new keys.
	evictedShare = 8
	// Where the expired keys come to one in expiredShare of the victims, they pay
	// for the pass, and no live key goes.
	expiredShare = 32
	// sampleSize is how many keys are scored to find where an eviction ends.
	sampleSize = 512
	// A shard with fewer victims than fairSample may hold only refused ones by
	// chance, so they are kept until patience such shards have been tried.
	fairSample = 64
	patience   = 8
)

// makeRoom takes the shards in turn until the store is within its cap, or no
// layer above its share has anything left but the keys just written. Keys are
// spread evenly, so a layer's cheapest in one shard are among its cheapest of all.
// No lock may be held.
func (s *Store) makeRoom(written ...uint64) {
	spared := s.copyCells(make([]cell, 0, 16), written)
	// Two rounds without progress find any victim, a refused one too. The bound
	// ends the loop when other goroutines keep changing what there is to find.
	for tried, idle, passedOver := 0, 0, 0; s.overCap() && idle < 2*len(s.shards); tried++ {
		hand := s.hand.Add(1)
		if s.sweepAhead(hand) {
			continue
		}
		sh := s.shard(hand)
		now := sh.lock(s.clock.now())
		v := victims{spared: spared}
		if !v.choose(s.ledger.layers.Load().byTag, s.maxEntries) {
			sh.unlock(now)
			return
		}
		found := sh.sample(&v, now)
		below := maxScore
		if found.live < fairSample && passedOver < patience && tried < len(s.shards)-1 {
			below = refusedScore
		}
		expired, evicted := sh.evict(&v, found.cut(below), now, &s.ledger)
		sh.shrink()
		sh.unlock(now)

		s.evictions.Add(uint64(evicted))
		if idle++; expired+evicted > 0 {
			idle = 0
		} else if found.live > 0 {
			passedOver++
		}
	}
}

// sweepAhead reports that the hand's shard has no expired keys, and that it has
// dropped some from a later one. A shard is swept as it grows, so one without any
// says nothing of the others.
func (s *Store) sweepAhead(hand uint64) bool {
	clock := s.clock.now()
	for ahead := range uint64(min(expiredShare, len(s.shards))) {
		sh := s.shard(hand + ahead)
		now := sh.lock(clock)
		if sh.soonest <= now {
			defer sh.unlock(now)
			return ahead > 0 && sh.sweep(now, &s.ledger) > 0
		}
		sh.unlock(now)
	}
	return false
}

// copyCells appends the cells of the hashes that have one.
func (s *Store) copyCells(copies []cell, hashes []uint64) []cell {
	for _, hash := range hashes {
		sh := s.shard(hash)
		sh.mu.Lock()
		if found := sh.table.find(hash); found != nil {
			copies = append(copies, *found)
		}
		sh.mu.Unlock()
	}
	return copies
}

// A sample describes the first keys of a shard.
type sample struct {
	expired int           // expired keys of any layer
	live    int           // live victims
	byScore [maxScore]int // how many of those have each score
}

func (sh *shard) sample(v *victims, now int64) (found sample) {
	for i := 0; i < len(sh.table.cells) && found.live+found.expired < sampleSize; i++ {
		switch s := &sh.table.cells[i]; {
		case s.id == 0:
		case s.expires() <= now:
			found.expired++
		case v.include(s):
			found.live++
			found.byScore[score(s, now)]++
		}
	}
	return found
}

// A cut is where an eviction ends. Every victim with a lower score goes. Of those
// with the same score, wanted go out of every ties. The zero value takes none.
type cut struct {
	score, wanted, ties int
}

// cut finds the cheapest part of the victims, among those that score under below.
func (s *sample) cut(below int) cut {
	if s.expired*expiredShare >= s.live {
		return cut{}
	}
	wanted := (s.live + evictedShare - 1) / evictedShare
	var c cut
	for score, keys := range s.byScore[:below] {
		if keys > 0 && wanted > 0 {
			c = cut{score: score, wanted: min(wanted, keys), ties: keys}
			wanted -= keys
		}
	}
	return c
}

// evict drops every expired key and the victims up to the cut, and returns how
// many of each it dropped.
func (sh *shard) evict(v *victims, c cut, now int64, l *ledger) (expired, evicted int) {
	if c.wanted == 0 {
		return sh.sweep(now, l), 0
	}
	// Keys that tie at the cut go evenly along the table, or one end would clog.
	owed := 0
	dropped := sh.removeIf(l, func(s *cell) bool {
		if s.expires() <= now {
			return true
		}
		switch score := score(s, now); {
		case score > c.score || !v.include(s):
			return false
		case score == c.score:
			if owed += c.wanted; owed < c.ties {
				return false
			}
			owed -= c.ties
		}
		evicted++
		return true
	})
	return dropped - evicted, evicted
}
