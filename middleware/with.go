package middleware

import (
	"context"
	"net/http"
	"slices"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/middleware/internal/bodyfield"
)

// With returns a middleware for limits that are declared at their route:
//
//	exports, err := mw.With(middleware.Layer{Name: "export", Limit: limiter.FixedWindow(2, time.Hour), Key: tenantID})
//	router.With(exports).Post("/export", export)
//
// If these layers refuse a request, what m charged for it further out is given
// back, except in layers that charge refusals. They use the rest of m's
// configuration, and follow [Middleware.Reconfigure]. [Middleware.Usage],
// [Middleware.Peek] and [Middleware.Reset] see them.
//
// Their names must be new to m, so call With once, and use the result on every
// route that shares the limit. From then on, m's handlers get a copy of the request.
func (m *Middleware) With(layers ...Layer) (func(http.Handler) http.Handler, error) {
	m.changing.Lock()
	defer m.changing.Unlock()
	layers = slices.Clone(layers)
	for i := range layers {
		l := &layers[i]
		for _, list := range []*[]string{&l.Routes, &l.Except, &l.Methods, &l.ExceptMethods} {
			*list = slices.Clone(*list)
		}
	}
	s, err := m.setup.Load().with(layers)
	if err != nil {
		return nil, err
	}
	m.publish(s)

	i := len(s.atRoutes) - 1
	return func(next http.Handler) http.Handler {
		next = markProxy(next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			m.setup.Load().atRoutes[i].serve(w, r, next, true)
			bodyfield.Restore(r)
		})
	}, nil
}

// refundOuter gives back what the same middleware has charged further out for a
// request that p refuses, and makes header say so.
func (p *plan) refundOuter(ctx context.Context, header http.Header) {
	var outer []*hold
	visitHolds(ctx, func(h *hold) bool {
		if p.sharesOwner(h) {
			outer = append(outer, h)
		}
		return false
	})
	if len(outer) == 0 {
		return
	}
	headers.Remove(header)
	headers.Merge(header, outer[len(outer)-1].inherited)
	for _, h := range outer {
		h.refund(header)
	}
}

func (p *plan) sharesOwner(h *hold) bool { return h.exchange.plan.owner == p.owner }

func (h *hold) refund(header http.Header) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if x := h.exchange; x != nil && !h.answered {
		h.answered = true
		_ = x.tab.Refund(h.Context) // the tab logs a failure
		x.writeHeaders(header)      // so that the refusal's wait covers these layers too
	}
}
