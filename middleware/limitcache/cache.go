package limitcache

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// A Cache keeps what a lookup gives for each key, such as a customer's plan. It is
// safe for concurrent use. Its only goroutines are the lookups under way, so it
// needs no closing.
type Cache[V any] struct {
	lookup func(context.Context, string) (V, error)
	cfg    Config

	mu    sync.Mutex
	table table[V]
	// room is closed and replaced whenever a lookup ends.
	room     chan struct{}
	quietEnd time.Time // no failure is logged before this
}

// New returns an empty cache. It calls lookup from many goroutines, but once at a
// time for a key. An error other than [ErrNoLimit] is a failure, and so is a panic.
//
// A lookup serves many requests, so its context comes from none of them. It must
// return when that context ends: until it does, its key is not looked up again, and
// it counts against [Config.MaxLookups].
func New[V any](lookup func(ctx context.Context, key string) (V, error), cfg Config) (*Cache[V], error) {
	err := cfg.validate()
	if lookup == nil {
		err = errors.Join(errors.New("limitcache: the lookup is nil"), err)
	}
	if err != nil {
		return nil, err
	}
	cfg.setDefaults()
	entries, err := newTable[V](cfg.MaxKeys)
	if err != nil {
		return nil, err
	}
	return &Cache[V]{lookup: lookup, cfg: cfg, table: entries, room: make(chan struct{})}, nil
}

// Get returns the value that a request with this key would get, and waits as that
// request would. The error is [ErrNoLimit] for an empty key and for a caller without a
// limit of their own. Any other error means that no value is known yet.
func (c *Cache[V]) Get(ctx context.Context, key string) (V, error) {
	value, _, err := c.get(ctx, key)
	return value, err
}

// get also returns the time until the next try, which is 0 if the key has an answer.
func (c *Cache[V]) get(ctx context.Context, key string) (value V, retry time.Duration, err error) {
	if key == "" {
		return value, 0, ErrNoLimit
	}
	id := digestOf(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	var waitUntil time.Time // This outlasts an entry that is evicted during the wait.
	for {
		e, now := c.table.entry(id), time.Now()
		if e.try == nil && !now.Before(e.due) {
			if now.Sub(e.waitUntil) > c.cfg.RetryAfter { // Those who waited for room hung up long ago.
				e.waitUntil = time.Time{}
			}
			c.start(id, key, e)
		}
		switch {
		case e.answered:
			return e.value, 0, e.err
		case e.try == nil && now.Before(e.due):
			return value, e.due.Sub(now), e.err
		case e.waitUntil.IsZero():
			e.waitUntil = cmp.Or(waitUntil, now.Add(c.cfg.MaxWait))
		}
		waitUntil = cmp.Or(waitUntil, e.waitUntil)
		switch late := !now.Before(waitUntil); {
		case late && e.try != nil:
			return value, c.cfg.RetryAfter, errLate
		case late:
			c.fail(e, errBusy, now)
			return value, c.cfg.RetryAfter, errBusy
		}
		patience, cancel := context.WithDeadline(ctx, waitUntil)
		c.await(patience, e)
		cancel()
		if ctx.Err() != nil && !e.answered {
			return value, c.cfg.RetryAfter, ctx.Err()
		}
	}
}

// Refresh looks a key up now, as after an upgrade, and waits for the answer. It does
// not trust a lookup that was already under way, which may have read the old plan.
//
// If the lookup fails, the last known value stays, and the error wraps the lookup's
// without its text. If ctx ends first, the key is still refreshed, at the latest by
// its next request. Refresh reaches only this process.
func (c *Cache[V]) Refresh(ctx context.Context, key string) error {
	if key == "" {
		return nil
	}
	id := digestOf(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.table.entry(id)
	e.due = time.Time{}
	older := e.try
	if older != nil {
		older.outdated = true
	}
	for {
		if e = c.table.entry(id); e.try == nil {
			c.start(id, key, e)
		}
		current := e.try
		c.await(ctx, e)
		if current != nil && current != older && current.ended {
			return current.err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// await lets go of the lock until ctx ends or the entry's lookup does. If the entry
// has none, it waits for room to start one.
func (c *Cache[V]) await(ctx context.Context, e *entry[V]) {
	event := c.room
	if e.try != nil {
		event = e.try.done
	}
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-event:
	case <-ctx.Done():
	}
}
