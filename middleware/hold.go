package middleware

import (
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/middleware/internal/rpc"
)

// A hold keeps an exchange while the handler runs, for the charges that stay
// open until then and for handlers that look at them. The handler's goroutines
// can outlive the request, so they get the hold and never the pooled exchange.
type hold struct {
	// Context is the request's. The hold is itself the context that the handler
	// gets, which saves an allocation.
	context.Context

	mu       sync.Mutex // the lock of the tab's owner
	request  *http.Request
	exchange *exchange // nil once the request is over
	// users counts those who still need the slots: the handler, and a connection
	// that it has hijacked.
	users    int32
	answered bool
	// inherited is the quota that another limiter had put in the response's header, which
	// a refund has to put back. Only a middleware's outermost hold keeps it.
	inherited http.Header
	writer    outcomeWriter
}

// holdKey finds the innermost hold in a context.
type holdKey struct{}

func (h *hold) Value(key any) any {
	if key == (holdKey{}) {
		return h
	}
	return h.Context.Value(key)
}

// visitHolds calls visit, under the lock, on the live holds from the innermost
// out, until it has found the one that it seeks.
func visitHolds(ctx context.Context, visit func(*hold) (found bool)) bool {
	locked := func(h *hold) bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return h.exchange != nil && visit(h)
	}
	for {
		h, ok := ctx.Value(holdKey{}).(*hold)
		if !ok || locked(h) {
			return ok
		}
		ctx = h.Context
	}
}

func (x *exchange) serveHeld(w http.ResponseWriter, r *http.Request, next http.Handler, refundable bool) {
	h := &hold{Context: r.Context(), request: r, exchange: x, users: 1}
	status := statusPanicked
	defer func() { h.finish(status) }()

	if refundable && len(w.Header()) > 0 && !visitHolds(h.Context, x.plan.sharesOwner) {
		h.inherited = http.Header{}
		headers.Merge(h.inherited, w.Header())
	}
	if !x.decide(w, r) {
		return
	}
	if x.needsOutcome || x.hasSlots && canHijack(w) {
		h.writer = outcomeWriter{ResponseWriter: w, request: r, listener: h}
		w = &h.writer
	}
	if x.plan.reachable || refundable {
		r = r.WithContext(h)
	}
	if x.hasSlots {
		x.tab.Keep(&h.mu)
	}
	next.ServeHTTP(w, r)
	status = statusUnwritten
}

// answer refunds what status does not count, and only then writes the headers,
// so that they are true. header is nil if it must be left alone.
func (h *hold) answer(status int, header http.Header) {
	h.mu.Lock()
	defer h.mu.Unlock()
	x := h.exchange
	if x == nil || h.answered {
		return
	}
	h.answered = true
	if status == http.StatusOK && len(header) > 0 && rpc.IsRefusal(header) {
		status = http.StatusTooManyRequests
	}
	// A caller who hangs up makes a handler give up, or a proxy write 502, whatever
	// the outcome would have been.
	succeeded := status > statusUnwritten && status < http.StatusBadRequest
	known := succeeded || status != statusPanicked && !hungUp(h.Context)
	if status == statusUnwritten {
		status = http.StatusOK // as net/http sends it
	}
	for i, l := range x.layers {
		switch c := &x.tab.Checks[i]; {
		case l.CountIf == nil || c.Limit.HasSlots():
		case known && !l.CountIf(status):
			x.tab.SetCost(i, 0)
		case !l.Settles:
			x.tab.SetCost(i, c.Cost)
		}
	}
	_ = x.tab.Settle(h.Context) // the tab logs a failure

	refusedFurtherIn := status == http.StatusTooManyRequests && (header["Retry-After"] != nil || header["Cache-Control"] != nil)
	if x.headersWait && header != nil && !refusedFurtherIn {
		x.writeHeaders(header)
	}
}

func (h *hold) hijacked(conn net.Conn) net.Conn {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.exchange == nil || !h.exchange.hasSlots {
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

// leave ends the request once nobody uses its slots.
func (h *hold) leave() {
	if x := h.closeTab(); x != nil {
		if x.plan.Meter != nil {
			x.meter(h.request)
		}
		x.release()
	}
}

func (h *hold) closeTab() *exchange {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.users--; h.users > 0 {
		return nil
	}
	x := h.exchange
	h.exchange = nil
	_ = x.tab.Close(h.Context) // the tab logs a failure
	return x
}
