package memstore

import (
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// A Mirror holds copies of another store's states, on that store's clock, with the
// cap and the eviction of a [Store]. Package failover keeps one; an application has
// no need to. Its owner makes one call at a time, except to Stats.
type Mirror struct{ store *Store }

// NewMirror returns an empty mirror, whose clock shows this process's time.
func NewMirror(cfg Config) Mirror {
	m := Mirror{New(cfg)}
	m.SetTime(time.Now().UnixMicro())
	return m
}

// SetTime sets the clock by which states expire, in Unix microseconds.
func (m Mirror) SetTime(now int64) { m.store.clock.set(now) }

// ID returns the number by which the mirror knows the check's counter.
func (m Mirror) ID(c *limiter.Check) uint64 { return m.store.hasher.sum(c) }

// Load fills in a zero state. Its logs are the mirror's own, so save any change to them.
func (m Mirror) Load(id uint64, state *limiter.State) {
	sh := m.store.shard(id)
	sh.mu.Lock()
	sh.load(sh.find(id), state)
	sh.mu.Unlock()
}

// Save keeps a state. The result that goes with it says how much it would lose by eviction.
func (m Mirror) Save(id uint64, c *limiter.Check, state *limiter.State, r *limiter.Result, now int64) {
	sh := m.store.shard(id)
	sh.mu.Lock()
	overCap := m.store.save(sh, sh.find(id), c, now, state, rankOf(c, r))
	sh.unlock(now)
	if overCap {
		m.store.makeRoom(id)
	}
}

// Stats is [Store.Stats].
func (m Mirror) Stats() Stats { return m.store.Stats() }
