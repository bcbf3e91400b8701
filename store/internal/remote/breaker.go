package remote

import (
	"cmp"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// failuresToOpen is how many calls in a row must fail.
	failuresToOpen = 3
	// probePause is the time from a failed probe to the next.
	probePause = 250 * time.Millisecond
)

var (
	// ErrOpen is the failure of a call that a [Breaker] did not allow.
	ErrOpen = errors.New("recent calls failed, so this one was not made")
	// ErrTimeout is the failure of a call that took longer than [Health.Timeout].
	ErrTimeout = errors.New("no connection or no answer within the timeout")
)

// Health sums up the breakers of one store. It is safe for concurrent use.
type Health struct {
	timeout time.Duration
	logger  *slog.Logger
	errors  atomic.Uint64

	mu    sync.Mutex // guards the breakers too, and keeps the log lines in order
	open  atomic.Int32
	since time.Time
}

// NewHealth returns the health of a store whose calls take at most timeout.
// Zero arguments mean [DefaultTimeout] and [slog.Default].
func NewHealth(timeout time.Duration, logger *slog.Logger) *Health {
	return &Health{timeout: cmp.Or(timeout, DefaultTimeout), logger: logger}
}

// Timeout returns the longest that a request may wait.
func (h *Health) Timeout() time.Duration { return h.timeout }

// Degraded reports whether any breaker is open.
func (h *Health) Degraded() bool { return h.open.Load() > 0 }

// Errors returns the number of calls that have failed.
func (h *Health) Errors() uint64 { return h.errors.Load() }

// NewBreaker returns a closed breaker for one more server.
func (h *Health) NewBreaker() *Breaker { return &Breaker{health: h} }

func (h *Health) log() *slog.Logger { return cmp.Or(h.logger, slog.Default()) }

// A Breaker stops the calls to a server that keeps failing, but for one probe
// at a time. It is safe for concurrent use.
type Breaker struct {
	health    *Health
	failures  atomic.Int32 // in a row, up to failuresToOpen
	nextProbe time.Time
}

// Failing reports whether the last call failed.
func (b *Breaker) Failing() bool { return b.failures.Load() > 0 }

// Allow reports whether a call may go ahead.
func (b *Breaker) Allow() bool {
	if b.failures.Load() < failuresToOpen {
		return true
	}
	b.health.mu.Lock()
	defer b.health.mu.Unlock()
	now := time.Now()
	if now.Before(b.nextProbe) {
		return false
	}
	b.nextProbe = now.Add(b.health.timeout + probePause) // holds even if the probe never reports
	return true
}

// Succeed closes the breaker.
func (b *Breaker) Succeed() {
	if !b.Failing() {
		return
	}
	h := b.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if b.failures.Swap(0) == failuresToOpen && h.open.Add(-1) == 0 {
		h.log().Info("ratelayer: the store is back, and counting is shared again",
			"after", time.Since(h.since).Round(time.Millisecond))
	}
}

// Fail counts a failed call. The error is logged, so it must hold no key.
func (b *Breaker) Fail(err error) {
	h := b.health
	h.errors.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	b.nextProbe = now.Add(probePause)
	if b.failures.Load() < failuresToOpen && b.failures.Add(1) == failuresToOpen && h.open.Add(1) == 1 {
		h.since = now
		h.log().Warn("ratelayer: the store is failing, so each limit follows its failure policy", "error", err)
	}
}
