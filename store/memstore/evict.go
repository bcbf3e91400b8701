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
	case r.Remaining == 0 || c.Limit.Algorithm() == limiter.AlgorithmInFlight: // a slot outlasts its lease
		return rankSpent
	}
	return rank(31 + bits.Len(uint(r.Limit-r.Remaining)) - bits.Len(uint(r.Limit)))
}

// Scores fall in three bands: keys with room left, spent keys and refused keys.
const (
	band         = 96
	refusedScore = 2 * band
	maxScore     = 3 * band
)

// score orders live keys for eviction. Within a band it is the logarithm of the
// share used times the time left.
func score(s *slot, now int64) int {
	timeLeft := bits.Len64(uint64(s.expires() - now))
	if r := s.rank(); r >= rankSpent {
		return band*int(1+r-rankSpent) + timeLeft
	}
	return int(s.rank()) + timeLeft
}

const (
	// evictedShare is the part of a shard that goes at once, so that one pass
	// over it pays for many new keys.
	evictedShare = 8
	// sampleSize is how many keys are scored to find where that part ends.
	sampleSize = 512
	// A shard with fewer keys than fairSample may hold only refused ones by
	// chance, so they are spared until patience shards have been tried.
	fairSample = 64
	patience   = 8
)

// makeRoom takes the shards in turn until the store is within its cap. Keys are
// spread evenly, so each shard's cheapest are among the store's cheapest.
func (s *Store) makeRoom() {
	for tried := 0; s.entries.Load() > s.maxEntries; tried++ {
		sh := s.shard(s.hand.Add(1))
		now := sh.lock(s.clock.now())
		below := maxScore
		if sh.table.used < fairSample && tried < min(patience, len(s.shards)-1) {
			below = refusedScore
		}
		freed, evicted := sh.evict(now, below)
		s.entries.Add(-int64(freed))
		sh.unlock(now)
		s.evictions.Add(uint64(evicted))
	}
}

// evict frees a share of the shard's keys: the expired, and then the live ones
// with the lowest scores under below. It returns the entries freed and the live
// keys among them.
func (sh *shard) evict(now int64, below int) (freed, evicted int) {
	var keys [maxScore]int
	sampled, expired := 0, 0
	for i := 0; i < len(sh.table.slots) && sampled < sampleSize; i++ {
		if s := &sh.table.slots[i]; s.hash != 0 {
			if sampled++; s.expires() <= now {
				expired++
			} else {
				keys[score(s, now)]++
			}
		}
	}
	wanted := (sampled+evictedShare-1)/evictedShare - expired
	cut := 0
	for wanted > keys[cut] && cut < below-1 {
		wanted -= keys[cut]
		cut++
	}

	// Keys that tie at the cut go evenly along the table, or one end would clog.
	owed := 0
	freed = sh.removeIf(func(s *slot) bool {
		if s.expires() <= now {
			return true
		}
		switch score := score(s, now); {
		case score > cut:
			return false
		case score == cut:
			if owed += wanted; owed < keys[cut] {
				return false
			}
			owed -= keys[cut]
		}
		evicted++
		return true
	})
	return freed, evicted
}
