package limitcache

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"time"
)

// logEvery keeps an outage from writing a line for each caller.
const logEvery = time.Minute

// A try is one call of the lookup. The cache's lock guards its fields.
type try struct {
	done  chan struct{}
	ended bool
	err   error
	// outdated reports that Refresh was called after the try began.
	outdated bool
}

// start begins a lookup if there is room for one. The caller holds the lock.
func (c *Cache[V]) start(id digest, key string, e *entry[V]) {
	if len(c.table.running) >= c.cfg.MaxLookups {
		return
	}
	e.try = &try{done: make(chan struct{})}
	c.table.running[id] = e
	go c.run(id, key, e)
}

func (c *Cache[V]) run(id digest, key string, e *entry[V]) {
	ctx, cancel := context.WithTimeout(context.Background(), c.cfg.Timeout)
	defer cancel()
	var value V
	var err error
	returned := false
	defer func() {
		if !returned { // This covers runtime.Goexit too.
			_ = recover()
			err = panicError{string(debug.Stack())}
		}
		if c.finish(id, e, value, err) {
			c.log(err)
		}
	}()
	value, err = c.lookup(ctx, key)
	if errors.Is(err, ErrNoLimit) {
		value, err = *new(V), ErrNoLimit
	} else if err != nil {
		err = lookupError{err}
	}
	returned = true
}

// finish records a lookup's outcome, and reports whether it is a failure to log.
func (c *Cache[V]) finish(id digest, e *entry[V], value V, err error) (log bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, t := time.Now(), e.try
	if err == nil || errors.Is(err, ErrNoLimit) {
		e.value, e.err, e.answered, e.due = value, err, true, now.Add(c.cfg.RefreshAfter)
	} else {
		t.err = err
		c.fail(e, err, now)
		if log = !now.Before(c.quietEnd); log {
			c.quietEnd = now.Add(logEvery)
		}
	}
	if t.outdated {
		e.due = time.Time{}
	}
	e.try, t.ended = nil, true
	delete(c.table.running, id)
	c.table.file(id, e)
	close(t.done)
	close(c.room)
	c.room = make(chan struct{})
	return log
}

// fail puts off an entry's next try, and leaves any answer that it has.
func (c *Cache[V]) fail(e *entry[V], err error, now time.Time) {
	e.due, e.waitUntil = now.Add(c.cfg.RetryAfter), time.Time{}
	if !e.answered {
		e.err = err
	}
}

func (c *Cache[V]) log(err error) {
	attrs := []any{"error", err.Error()} // A handler could unwrap the error itself, and find the key.
	if p, ok := errors.AsType[panicError](err); ok {
		attrs = append(attrs, "stack", p.stack)
	}
	cmp.Or(c.cfg.Logger, slog.Default()).Warn("ratelayer: a limit could not be looked up, so the last known one applies, or else the layer's own", attrs...)
}
