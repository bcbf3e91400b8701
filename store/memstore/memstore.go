// Package memstore keeps rate limit counters in the memory of one process.
//
// It stores a randomly seeded hash of each counter's identity and never the key
// itself, so a key costs the same whatever its length. Each replica of a service
// counts alone; to share limits, use package redisstore.
package memstore

import (
	"context"
	"math/bits"
	"sync/atomic"

	"github.com/ratelayer/ratelayer/internal/probe"
	"github.com/ratelayer/ratelayer/limiter"
)

// DefaultMaxEntries is the cap of a zero [Config]. It takes under 100 MB, or
// about 120 MB once logs have replaced half of a full store. Each key with a
// slot in flight adds about 200 bytes.
const DefaultMaxEntries = 2_000_000

const (
	// entriesPerShard bounds the work of one sweep, eviction or growth, which
	// each go over a single shard.
	entriesPerShard = 4096
	maxShards       = 1 << 16
)

// Config configures a [Store]. The zero value is ready to use.
type Config struct {
	// MaxEntries caps the memory. A key is one entry. A key with a log or a
	// lockout is a few, and one more for each request in its log, so keep the
	// cap well above the count of any log. In-flight limits stand outside the
	// cap: their slots are never evicted. 0 or less means DefaultMaxEntries.
	//
	// A layer's equal share is the cap divided by the number of layers that hold
	// entries. At the cap, expired keys go first. Live keys go only from layers
	// above their share, the largest first. Within a layer, those with least to
	// lose go first, and keys that are being refused last of all. A request never
	// evicts its own keys, even if they alone are more than the cap.
	MaxEntries int
}

// A Store is a [limiter.Store] in memory. Its methods are safe for concurrent
// use, ignore their context and never fail. It needs no closing.
type Store struct {
	hasher     hasher
	clock      clock
	shards     []shard
	maxEntries int64
	tidying    atomic.Bool

	ledger    ledger // its padding keeps what follows away from the fields above
	evictions atomic.Uint64
	hand      atomic.Uint64 // the next shard to evict from
}

var _ limiter.Store = (*Store)(nil)

// cacheLinePad keeps fields that are often written away from those only read.
type cacheLinePad [64]byte

// New returns an empty store.
func New(cfg Config) *Store {
	if cfg.MaxEntries <= 0 {
		cfg.MaxEntries = DefaultMaxEntries
	}
	shards := min(1<<bits.Len(uint(cfg.MaxEntries-1)/entriesPerShard), maxShards)
	s := &Store{hasher: newHasher(), shards: make([]shard, shards), maxEntries: int64(cfg.MaxEntries)}
	s.clock.start()
	s.ledger.start()
	return s
}

// Settle implements [limiter.Store].
func (s *Store) Settle(_ context.Context, checks []limiter.Check, results []limiter.Result) error {
	now, overCap := s.clock.now(), false
	for i := range checks {
		if !results[i].Receipt.Open {
			continue
		}
		hash := s.hasher.sum(&checks[i])
		sh := s.shard(hash)
		now = sh.lock(now)
		var state limiter.State
		c := sh.find(hash)
		sh.load(c, &state)
		state.Settle(&checks[i], now, &results[i])
		overCap = s.save(sh, c, &checks[i], now, &state, rankOf(&checks[i], &results[i])) || overCap
		sh.unlock(now)
	}
	if overCap {
		s.makeRoom(s.hashes(checks)...)
	}
	return nil
}

// Reset implements [limiter.Store].
func (s *Store) Reset(ctx context.Context, check limiter.Check) error {
	if probe.Answer(ctx, s) { // Package metrics is looking for this store behind a wrapper.
		return nil
	}
	hash := s.hasher.sum(&check)
	sh := s.shard(hash)
	now := sh.lock(s.clock.now())
	s.save(sh, sh.find(hash), &check, now, &limiter.State{}, 0) // a fresh state takes no more room
	sh.unlock(now)
	return nil
}

// Stats describes a [Store] at one moment.
type Stats struct {
	// Keys is the number of live counters.
	Keys int
	// Evictions is how many live counters have been dropped at the cap. Each is
	// a caller whose count started afresh.
	Evictions uint64
}

// Stats goes over the store, one small part at a time, and drops what has
// expired. It is meant for a metrics scrape, not for each request.
func (s *Store) Stats() Stats {
	return Stats{Keys: s.tidy(), Evictions: s.evictions.Load()}
}

func (s *Store) hashes(checks []limiter.Check) []uint64 {
	hashes := make([]uint64, len(checks))
	for i := range checks {
		hashes[i] = s.hasher.sum(&checks[i])
	}
	return hashes
}

func (s *Store) shardIndex(hash uint64) uint64 {
	return hash & uint64(len(s.shards)-1)
}

func (s *Store) shard(hash uint64) *shard {
	return &s.shards[s.shardIndex(hash)]
}
