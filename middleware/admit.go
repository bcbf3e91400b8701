package middleware

import (
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/ratelayer/ratelayer/middleware/internal/bodyfield"
)

// An Admission is a request that [Middleware.Admit] has decided. Its methods are
// safe for concurrent use, and after Done they change no counter and no header.
type Admission struct {
	// Decision is as it was when the request was admitted or refused.
	Decision

	hold              hold
	original, request *http.Request
	done              atomic.Bool
}

// Admit decides r as [Middleware.Handler] would, but needs no ResponseWriter. It
// is for a gRPC call, a WebSocket message, or the middleware chain of a framework.
//
//	admission := mw.Admit(r)
//	defer admission.Done()
//	if admission.Status != 0 {
//		// Refuse it in your protocol, or with admission.Refuse(w).
//	}
//	r = admission.Request()
//	// Do the work. Then, before the first byte of the response:
//	admission.Answer(status, header)
func (m *Middleware) Admit(r *http.Request) *Admission {
	s := m.setup.Load()
	x := s.main.exchanges.Get().(*exchange)
	x.collect(r)
	x.headersWait = true
	passes, _ := x.tab.Decide(r.Context()) // the tab keeps the error
	if len(x.layers) > 0 && x.isTapped() {
		x.tellRecorders(r)
	}

	a := &Admission{Decision: *x.record(x.verdict()), original: r, request: r}
	a.Layers = slices.Clone(a.Layers)
	h := &a.hold
	h.Context, h.request, h.exchange, h.users = r.Context(), r, x, 1
	if x.plan.reachable || len(s.atRoutes) > 0 {
		a.request = r.WithContext(h)
	}
	if observe := x.plan.Observe; observe != nil && len(x.layers) > 0 {
		observed := false
		defer func() {
			if !observed { // it panicked, so the caller gets no admission to finish
				a.Done()
			}
		}()
		observe(r, &x.decision)
		observed = true
	}
	if passes && x.hasSlots {
		x.tab.Keep(&h.mu)
	}
	return a
}

// Request returns the request to go on with. Its context is the one that
// [Settle], [DecisionFrom] and the limits of [Middleware.With] need.
func (a *Admission) Request() *http.Request { return a.request }

// Answer gives the response's status, before its first byte is sent. It refunds
// what [Layer.CountIf] does not count, and writes the rate limit headers to
// header, which may be nil. A status of 0 means that the handler wrote none.
// Only the first call counts.
func (a *Admission) Answer(status int, header http.Header) {
	switch {
	case a.Status != 0:
		a.WriteHeaders(header)
	case headerIsBusy(a.original):
		a.hold.answer(status, nil)
	default:
		a.hold.answer(status, header)
	}
}

// WriteHeaders writes the headers of a refusal. For a request that passes, it
// writes the quota as it stands; use it in place of [Admission.Answer] where the
// status will never be known.
func (a *Admission) WriteHeaders(header http.Header) {
	h := &a.hold
	h.mu.Lock()
	defer h.mu.Unlock()
	switch x := h.exchange; {
	case x == nil || header == nil || len(header) > 0 && headerIsBusy(a.original):
	case a.Status != 0:
		x.describeRefusal(header)
	default:
		x.writeHeaders(header)
	}
}

// Refuse answers a refused request as [Middleware.Handler] would. It does nothing
// if the request has passed.
func (a *Admission) Refuse(w http.ResponseWriter) {
	h := &a.hold
	h.mu.Lock()
	x := h.exchange
	if x == nil || a.Status == 0 {
		h.mu.Unlock()
		return
	}
	w, d := x.prepareRefusal(w, a.original)
	refuse, own := x.refuser(d), a.Decision
	own.RetryAfter = d.RetryAfter // with that of any limiter further out
	h.mu.Unlock()
	refuse(w, a.original, &own)
}

// Wrap returns a writer that calls [Admission.Answer] itself, just before it sends
// a status. A connection that is hijacked through it keeps the request's slots
// until it is closed.
func (a *Admission) Wrap(w http.ResponseWriter) http.ResponseWriter {
	if a.Status != 0 {
		return w
	}
	return &outcomeWriter{ResponseWriter: w, request: a.original, listener: &a.hold}
}

// Done ends the request. It frees the slots, and charges that got no answer stand.
// It is safe to repeat.
func (a *Admission) Done() {
	if !a.done.Swap(true) {
		a.hold.leave()
		bodyfield.Restore(a.original)
		bodyfield.Restore(a.request)
	}
}
