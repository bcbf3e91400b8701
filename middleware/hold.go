package middleware

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// A hold keeps an exchange while the handler runs, for the charges that stay
// open until then and for handlers that look at them. The handler's goroutines
// can outlive the request, so they get the hold and never the pooled exchange.
type hold struct {
	// Context is the request's. The hold is itself the context that the handler
	// gets, which saves an allocation.
	context.Context

	mu       sync.Mutex
	exchange *exchange // nil once the request is over
	writer   outcomeWriter
}

// holdKey finds the innermost hold in a context.
type holdKey struct{}

func (h *hold) Value(key any) any {
	if key == (holdKey{}) {
		return h
	}
	return h.Context.Value(key)
}

// detached is a hold as context.WithoutCancel would give it, again without the
// allocation. A store call that was abandoned would leave a charge open.
type detached hold

func (*detached) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*detached) Done() <-chan struct{}       { return nil }
func (*detached) Err() error                  { return nil }

func (x *exchange) serveHeld(w http.ResponseWriter, r *http.Request, next http.Handler) {
	h := x.hold
	if x.provisional {
		h.writer = outcomeWriter{ResponseWriter: w, hold: h}
		w = &h.writer
	}
	if x.plan.reachable {
		r = r.WithContext(h)
	}
	if shortest := x.shortestLease(); shortest > 0 {
		x.plan.keeper.Keep(&x.lease, h, shortest)
	}

	status := statusPanicked
	defer func() { h.finish(status) }()
	next.ServeHTTP(w, r)
	status = http.StatusOK // what net/http sends for a handler that wrote nothing
}

func (x *exchange) shortestLease() (shortest time.Duration) {
	for i := range x.checks {
		if c := &x.checks[i]; isSlot(c) && (shortest == 0 || c.Limit.Period() < shortest) {
			shortest = c.Limit.Period()
		}
	}
	return shortest
}

func isSlot(c *limiter.Check) bool {
	return c.Limit.Algorithm() == limiter.AlgorithmInFlight
}

// statusPanicked stands for the status of a handler that panicked without one.
const statusPanicked = 0

// answer refunds what status does not count, and only then writes the headers,
// so that they are true. It acts once, before the response's first byte.
func (h *hold) answer(status int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	x := h.exchange
	if x == nil || x.err != nil {
		return
	}
	for i, l := range x.layers {
		switch c := &x.checks[i]; {
		case l.CountIf == nil || isSlot(c):
		case status != statusPanicked && !l.CountIf(status):
			x.stage(i, 0, 0)
		case !l.Settles:
			x.stage(i, c.Cost, 0)
		}
	}
	x.settleOrLog()
	if x.unsure && status != http.StatusTooManyRequests { // a refuser further in keeps its own headers
		x.plan.Headers.Write(h.writer.Header(), x.checks, x.results)
	}
}

// Renew extends the slots, for the plan's keeper.
func (h *hold) Renew() {
	h.mu.Lock()
	defer h.mu.Unlock()
	x := h.exchange
	if x == nil {
		return
	}
	for i := range x.checks {
		if c := &x.checks[i]; isSlot(c) {
			x.stage(i, c.Cost, limiter.Renew)
		}
	}
	x.settleOrLog()
}

// finish frees the slots, and lets every other open charge stand.
func (h *hold) finish(status int) {
	defer func() { // even if CountIf panics
		h.mu.Lock()
		defer h.mu.Unlock()
		x := h.exchange
		x.plan.keeper.Drop(&x.lease)
		for i := range x.checks {
			if c := &x.checks[i]; isSlot(c) {
				x.stage(i, 0, 0)
			} else if c.Mode&limiter.Provisional != 0 {
				x.stage(i, c.Cost, 0)
			}
		}
		x.settleLast()
		h.exchange = nil
		x.release()
	}()
	if h.writer.hold != nil {
		h.writer.answer(status)
	}
}
