package failover

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

const (
	// failuresToOpen is how many calls must fail, one after another, to open a breaker.
	failuresToOpen = 3
	// probePause is the time from a failure to the next probe.
	probePause = 250 * time.Millisecond
	// logPause is the least time between two lines about one kind of trouble.
	logPause = time.Minute
)

var suspended = &remote.Fault{Err: errors.New("recent calls failed, so this one was not made"), NotRun: true}

// health is the breakers of a store's servers, and what an operator is told of them.
type health struct {
	logger       *slog.Logger
	servers      sync.Map // of *server, by name
	errors, late atomic.Uint64
	// open counts the open breakers.
	open atomic.Int32

	mu           sync.Mutex // guards the servers too, and keeps the log lines in order
	outageBegan  time.Duration
	outageLogged bool

	lateLine, lastingLine, droppedLine throttle
}

// A server is the breaker of one server. While it is failing, the outbox sends nothing
// there, and probes find out when it is back. Once it is open, requests stay away too.
type server struct {
	failures atomic.Int32 // in a row, up to failuresToOpen

	// lastFailure is the last that counted.
	lastFailure, nextProbe time.Duration
	// sample is an item that failed, and tells a probe where to go. If its counter has
	// moved, the new server's answer closes this breaker, as nothing else would.
	sample remote.Item
	// probing is closed when the probe under way has ended. It is nil if there is none.
	probing chan struct{}
}

func (sv *server) failing() bool { return sv != nil && sv.failures.Load() > 0 }
func (sv *server) isOpen() bool  { return sv.failures.Load() == failuresToOpen }

func (h *health) degraded() bool { return h.open.Load() > 0 }

func (h *health) server(name string) *server {
	sv, ok := h.servers.Load(name)
	if !ok {
		sv, _ = h.servers.LoadOrStore(name, new(server))
	}
	return sv.(*server)
}

func (h *health) log() *slog.Logger { return cmp.Or(h.logger, slog.Default()) }

// A throttle lets one log line through in each logPause.
type throttle struct{ next atomic.Int64 }

func (t *throttle) allows(now time.Duration) bool {
	next := t.next.Load()
	return int64(now) >= next && t.next.CompareAndSwap(next, int64(now+logPause))
}

// judge tells the breaker of a trip's outcome, unless it has heard of the trip before.
func (s *Store) judge(t *trip, fault *remote.Fault) {
	if fault != nil && fault.Lasting && s.health.lastingLine.allows(s.elapsed()) {
		s.health.log().Error("ratelayer: the store fails in a way that no retry will cure", "error", fault.Err)
	}
	if !t.judged.CompareAndSwap(false, true) {
		return
	}
	switch {
	case fault == nil:
		s.succeed(t.server)
		if s.health.degraded() { // This server may have taken over from one that no request goes to any more.
			s.probeAll(true)
		}
	case fault != remote.Apart && fault != remote.Swamped || t.probes:
		s.fail(t, fault)
	}
	if t.probes {
		s.health.mu.Lock()
		defer s.health.mu.Unlock()
		close(t.server.probing)
		t.server.probing = nil
	}
}

func (s *Store) succeed(sv *server) {
	if !sv.failing() {
		return
	}
	h := &s.health
	h.mu.Lock()
	if sv.failures.Swap(0) == failuresToOpen && h.open.Add(-1) == 0 && h.outageLogged {
		h.log().Info("ratelayer: the store is back, and counting is shared again",
			"after", (s.elapsed() - h.outageBegan).Round(time.Millisecond))
	}
	sv.sample = remote.Item{}
	h.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.outbox.lastHeld = nil
	s.deliverWithin(0)
}

func (s *Store) fail(t *trip, fault *remote.Fault) {
	h, sv, now := &s.health, t.server, s.elapsed()
	h.errors.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if sv.nextProbe = now + probePause; !sv.failing() {
		sv.sample = remote.Item{Check: t.Items[0].Check, Place: t.Items[0].Place}
	}
	// Calls that were under way together say no more than one of them does.
	if !sv.failing() || t.sent >= sv.lastFailure {
		sv.lastFailure = now
		if !sv.isOpen() && sv.failures.Add(1) == failuresToOpen && h.open.Add(1) == 1 {
			// A wrong set-up that fails only some calls opens the breaker over and over, and has its own line.
			if h.outageBegan, h.outageLogged = now, !fault.Lasting; h.outageLogged {
				h.log().Warn("ratelayer: the store is failing, so each limit follows its failure policy", "error", fault.Err)
			}
		}
	}
}

// admits reports whether a request may go to the server. While its breaker is open, one
// request at a time finds out whether it is back, unless the outbox is doing that.
func (s *Store) admits(sv *server) bool {
	if !sv.isOpen() {
		return true
	}
	if s.outbox.retrying.Load() {
		s.probe(sv, true)
		return false
	}
	s.health.mu.Lock()
	defer s.health.mu.Unlock()
	now := s.elapsed()
	if now < sv.nextProbe {
		return false
	}
	sv.nextProbe = now + s.timeout + probePause
	return true
}

// probe asks a failing server something harmless, unless a probe is under way. It returns
// a channel that is closed when that has ended, or nil if there is nothing to wait for.
// prompted says that a request wants the probe now. That is paced only while the breaker is open.
func (s *Store) probe(sv *server, prompted bool) <-chan struct{} {
	s.health.mu.Lock()
	probing, now := sv.probing, s.elapsed()
	if probing != nil || !sv.failing() || prompted && sv.isOpen() && now < sv.nextProbe {
		s.health.mu.Unlock()
		return probing
	}
	probing = make(chan struct{})
	sv.probing, sv.nextProbe = probing, now+s.timeout+probePause
	items := []remote.Item{sv.sample}
	s.health.mu.Unlock()

	items[0].Check.Mode = limiter.Peek
	s.remote.Locate(items)
	t := &trip{store: s, server: sv, probes: true}
	// The mark is a write, so a server that can only be read does not seem well.
	t.Part = remote.Part{Op: remote.Decide, Items: items, Context: context.Background(), Mark: s.remote.NewMark(items), Insist: true}
	t.sendWatched(s.deadlines.Next())
	return probing
}

func (s *Store) probeAll(prompted bool) {
	for _, sv := range s.health.servers.Range {
		s.probe(sv.(*server), prompted)
	}
}

// missedDeadline counts a decision that the store did not make in time.
func (s *Store) missedDeadline(fault *remote.Fault) {
	if total := s.health.late.Add(1); s.health.lateLine.allows(s.elapsed()) {
		s.health.log().Warn("ratelayer: a decision missed the deadline, and followed its failure policy",
			"error", fault.Err, "timeout", s.timeout, "total", total)
	}
}
