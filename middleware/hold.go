package middleware

import (
	"context"
	"net"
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
	users    int // the handler, and a connection that it has hijacked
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
	h := &hold{Context: r.Context(), exchange: x, users: 1}
	x.hold = h
	status := statusPanicked
	defer func() { h.finish(status) }()

	ctx := r.Context()
	if x.holds {
		ctx = (*detached)(h)
	}
	if len(x.checks) > 0 && !x.decide(ctx, w, r) {
		return
	}
	shortest := x.shortestLease()
	if x.provisional || shortest > 0 && canHijack(w) {
		h.writer = outcomeWriter{ResponseWriter: w, request: r, listener: h}
		w = &h.writer
	}
	if x.plan.reachable {
		r = r.WithContext(h)
	}
	if shortest > 0 {
		x.plan.keeper.Keep(&x.lease, h, shortest)
	}
	next.ServeHTTP(w, r)
	status = statusUnwritten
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

// answer refunds what status does not count, and only then writes the headers,
// so that they are true. It acts once, before the response's first byte.
func (h *hold) answer(status int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	x := h.exchange
	if x == nil || x.err != nil {
		return
	}
	// A caller who hangs up makes a handler give up, or a proxy write 502, whatever
	// the outcome would have been.
	gone := hungUp(h.writer.request)
	known := status != statusPanicked && (!gone || status != statusUnwritten && status < http.StatusBadRequest)
	if status == statusUnwritten {
		status = http.StatusOK // as net/http sends it
	}
	for i, l := range x.layers {
		switch c := &x.checks[i]; {
		case l.CountIf == nil || isSlot(c):
		case known && !l.CountIf(status):
			x.stage(i, 0, 0)
		case !l.Settles:
			x.stage(i, c.Cost, 0)
		}
	}
	x.settleOrLog()
	if header := h.writer.safeHeader(); x.unsure && header != nil && status != http.StatusTooManyRequests { // a refuser further in keeps its own headers
		x.plan.Headers.Write(header, x.checks, x.results)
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

func (h *hold) hijacked(conn net.Conn) net.Conn {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.exchange == nil || h.exchange.shortestLease() == 0 {
		return conn
	}
	h.users++
	return watch(conn, h.leave)
}

func (h *hold) finish(status int) {
	defer h.leave() // even if CountIf panics
	if h.writer.listener != nil {
		h.writer.answer(status)
	}
}

// leave frees the slots once nobody uses them, and lets every other open charge stand.
func (h *hold) leave() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.users--; h.users > 0 {
		return
	}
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
}
