// Package failover keeps limits true while a remote store is slow or down.
//
// It bounds every wait, and stops calling a store that keeps failing. A mirror holds
// the store's last word on each counter, and decisions go on from there by their
// [limiter.FailurePolicy]. An outbox holds what the store has yet to hear, and delivers
// it when the store is back. The mirror also repeats a refusal for a moment, so that a
// flood does not reach the store, and decides the limits that have a tolerance.
//
// A store from package redisstore is already wrapped. Call [New] for one of
// your own.
package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/ratelayer/ratelayer/internal/probe"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
	"github.com/ratelayer/ratelayer/store/memstore"
)

const defaultTimeout = 250 * time.Millisecond

// Config configures a [Store]. The zero value is ready to use.
type Config struct {
	// Timeout is the longest that a request waits for the remote store, queueing
	// included. Connecting may take longer. 0 means 250 ms.
	Timeout time.Duration
	// Replicas is the number of processes that share the remote store. Without the
	// store, each allows its share of what was left, rounded up. 0 means 1: each
	// allows all that was left.
	Replicas int
	// Remember is the longest that a refusal is repeated without asking the
	// remote store. 0 means a second, and a negative value means never.
	Remember time.Duration
	// Local configures the mirror. The outbox holds 100,000 entries, or the mirror's
	// MaxEntries if that is less.
	Local memstore.Config
	// Logger gets one line when an outage starts and one when it ends. Missed deadlines,
	// dropped entries and errors that no retry cures each get at most a line a minute.
	// Nil means [slog.Default].
	Logger *slog.Logger
}

// A Store is a [limiter.Store] that guards another. It is safe for concurrent
// use and needs no closing, but call [Store.Flush] before the process exits.
type Store struct {
	remote   remote.Store
	timeout  time.Duration
	replicas int
	// origin is where the times that are kept as a time.Duration count from. Those kept
	// as an int64 are the remote store's, in Unix microseconds.
	origin    time.Time
	deadlines remote.Deadlines
	calls     sync.Pool
	health    health

	// mu is never held while a part is sent or the logger is called.
	mu       sync.Mutex
	mirror   mirror
	outbox   outbox
	refusals refusals
}

var _ limiter.Store = (*Store)(nil)

// New wraps store, which need not honour its context: a call that takes too
// long is left behind, and what it charges late is refunded. The text of its
// errors is logged, so they must hold no keys.
func New(store limiter.Store, cfg Config) (*Store, error) {
	var faults []error
	switch store.(type) {
	case nil:
		faults = append(faults, errors.New("the store is nil"))
	case interface{ Stats() Stats }:
		faults = append(faults, errors.New("the store is already wrapped"))
	}
	if cfg.Timeout < 0 {
		faults = append(faults, fmt.Errorf("the Timeout %v is negative", cfg.Timeout))
	}
	if cfg.Replicas < 0 {
		faults = append(faults, fmt.Errorf("the number of Replicas, %d, is negative", cfg.Replicas))
	}
	if err := errors.Join(faults...); err != nil {
		return nil, fmt.Errorf("failover: %w", err)
	}

	s := &Store{timeout: cmp.Or(cfg.Timeout, defaultTimeout), replicas: max(cfg.Replicas, 1), origin: time.Now()}
	if own, ok := store.(remote.Provider); ok {
		s.remote = own.New(s.timeout)
	} else {
		s.remote = &adapter{store: store}
	}
	s.deadlines.After, s.health.logger = s.timeout, cfg.Logger
	s.mirror = newMirror(cfg.Local, s.origin)
	s.outbox.capacity = maxEntries
	if cfg.Local.MaxEntries > 0 {
		s.outbox.capacity = min(cfg.Local.MaxEntries, maxEntries)
	}
	s.refusals.longest = cmp.Or(cfg.Remember, time.Second)
	return s, nil
}

// Reset implements [limiter.Store]. It clears this process's own count and
// remembered refusals even when the remote store fails. Other processes may
// repeat a refusal for as long as [Config.Remember].
func (s *Store) Reset(ctx context.Context, check limiter.Check) error {
	if probe.Answer(ctx, s) { // Package metrics is looking for this store behind a wrapper.
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	checks := []limiter.Check{check}
	s.mu.Lock()
	c := s.newCall(remote.Reset, checks)
	a := c.accounts[0]
	s.discardUnsent(a)
	s.mirror.forget(a, &check, s.now())
	s.mu.Unlock()

	deadline := s.deadlines.Next()
	s.sendAhead(ctx, c.accounts)
	return c.do(ctx, deadline, checks, make([]limiter.Result, 1))
}

// Timeout returns the longest that a call waits for the remote store.
func (s *Store) Timeout() time.Duration { return s.timeout }

// Stats describes a [Store] at one moment.
type Stats struct {
	// Degraded reports that calls to the remote store, or to one of its shards,
	// are suspended.
	Degraded bool
	// Errors is how many remote calls have failed or timed out.
	Errors uint64
	// Late is how many decisions missed the deadline, and followed their failure policy.
	Late uint64
	// Remembered is how many requests were refused from memory.
	Remembered uint64
	// Local describes the mirror.
	Local memstore.Stats
	// Outbox describes what the remote store has yet to hear.
	Outbox OutboxStats
}

// OutboxStats describes the outbox of a [Store].
type OutboxStats struct {
	// Entries is how many it holds. An entry is a settlement, a lockout, or the
	// units of one counter in one window.
	Entries int
	// Age is how long the oldest entry has waited.
	Age time.Duration
	// Dropped is how many entries were given up while they still mattered: the
	// outbox was full, or sending them again might have counted them twice.
	Dropped uint64
}

// Stats is meant for a metrics scrape, not for each request.
func (s *Store) Stats() Stats {
	stats := Stats{
		Degraded: s.health.degraded(),
		Errors:   s.health.errors.Load(),
		Late:     s.health.late.Load(),
		Local:    s.mirror.table.Stats(),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	stats.Remembered = s.refusals.repeated
	stats.Outbox = OutboxStats{Entries: s.outbox.entries.Len(), Dropped: s.outbox.dropped}
	if oldest := s.outbox.oldest(); oldest != nil {
		stats.Outbox.Age = s.elapsed() - oldest.since
	}
	return stats
}

func (s *Store) elapsed() time.Duration { return time.Since(s.origin) }

// now returns the remote store's time, as well as it is known. It needs the lock.
func (s *Store) now() int64 { return s.mirror.timeAt(s.elapsed()) }

// An unavailableError wraps [limiter.ErrUnavailable] and reads like its cause. It does
// not wrap the cause, whose timeout a caller would take for that of its own context.
type unavailableError struct{ cause error }

func (e unavailableError) Error() string {
	return limiter.ErrUnavailable.Error() + ": " + e.cause.Error()
}
func (unavailableError) Unwrap() error { return limiter.ErrUnavailable }
