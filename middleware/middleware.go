package middleware

import (
	"context"
	"errors"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/clientip"
	"github.com/ratelayer/ratelayer/middleware/internal/bodyfield"
	"github.com/ratelayer/ratelayer/store/memstore"
)

// A Middleware applies a [Config] to requests. It is safe for concurrent use,
// and needs no closing. Make one with [New].
type Middleware struct {
	plan        atomic.Pointer[plan]
	reconfigure sync.Mutex
}

// New returns a middleware, or an error that names every mistake in cfg.
func New(cfg Config) (*Middleware, error) {
	if cfg.Store == nil {
		cfg.Store = memstore.New(memstore.Config{})
	}
	m := new(Middleware)
	if err := m.Reconfigure(cfg); err != nil {
		return nil, err
	}
	return m, nil
}

// ByIP returns a middleware that applies limit to each client address, in
// memory. Behind a proxy, list the proxy's addresses or CIDR ranges, and the
// client's is read from X-Forwarded-For.
//
// It panics if an argument is invalid. For values that come from outside the
// program, use [New], which returns an error.
func ByIP(limit limiter.Limit, trustedProxies ...string) func(http.Handler) http.Handler {
	m, err := New(Config{
		Layers:   []Layer{{Name: "ip", Limit: limit}},
		ClientIP: clientip.Config{TrustedProxies: trustedProxies},
	})
	if err != nil {
		panic(err)
	}
	return m.Handler
}

// Handler returns a handler that calls next for the requests that pass. All the
// handlers of one Middleware share its counters.
func (m *Middleware) Handler(next http.Handler) http.Handler {
	if _, ok := next.(*httputil.ReverseProxy); ok {
		next = Proxy(next)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.plan.Load().serve(w, r, next)
		bodyfield.Restore(r)
	})
}

// Reconfigure replaces the whole configuration in one step, or, if cfg has a
// mistake, changes nothing. A layer that keeps its name, algorithm and period
// keeps its counters. Requests under way finish under the old configuration.
func (m *Middleware) Reconfigure(cfg Config) error {
	m.reconfigure.Lock()
	defer m.reconfigure.Unlock()
	if cfg.Store == nil {
		cfg.Store = m.plan.Load().Store
	}
	p, err := compile(cfg)
	if err != nil {
		return err
	}
	m.plan.Store(p)
	return nil
}

// ClientIP returns the address of r's client, as [Config.ClientIP] finds it.
func (m *Middleware) ClientIP(r *http.Request) netip.Addr {
	return m.plan.Load().clientIP.Addr(r)
}

func (p *plan) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	x := p.exchanges.Get().(*exchange)
	x.collect(r)
	if x.holds || p.reachable {
		x.serveHeld(w, r, next)
		return
	}
	passes := len(x.checks) == 0 || x.decide(r.Context(), w, r)
	x.release()
	if passes {
		next.ServeHTTP(w, r)
	}
}

// decide asks the store, and answers the request unless it passes.
func (x *exchange) decide(ctx context.Context, w http.ResponseWriter, r *http.Request) (passes bool) {
	p, h := x.plan, w.Header()
	x.err = p.Store.Decide(ctx, x.checks, x.results)
	inherits := len(h) > 0
	if inherits && headerIsBusy(r) { // outer middleware may have sent a 1xx
		h = http.Header{}
		w = unsent{w, h}
	}
	verdict := headers.Verdict{Tightest: -1}
	if x.err != nil {
		x.storeFailed(r)
	} else {
		verdict = x.describe(h)
	}
	if !verdict.Refused && x.err == nil && p.Observe == nil {
		return true
	}

	d := x.record(verdict)
	if p.Observe != nil {
		p.Observe(r, d)
	}
	if d.Status == 0 {
		return true
	}
	if inherits {
		dropInherited(w)
	}
	if d.RetryAfter == 0 {
		delete(h, "Retry-After")
	}
	if d.Status != http.StatusTooManyRequests {
		headers.Remove(h) // no quota would help
		h.Set("Cache-Control", "no-store")
	}
	if x.err != nil {
		p.Refuse(w, r, d)
	} else {
		x.layers[verdict.Tightest].Refuse(w, r, d)
	}
	return false
}

// storeFailed lets the request pass only if each of its layers allows that. A
// store that can count locally, as redisstore does, gets here only for a layer
// that fails closed or a request that was cancelled.
func (x *exchange) storeFailed(r *http.Request) {
	cancelled := errors.Is(x.err, r.Context().Err())
	if !cancelled {
		x.plan.logFailure(x.err)
	}
	x.failedOpen = !cancelled
	for i, l := range x.layers {
		lenient := l.Shadow || x.checks[i].OnFailure == limiter.FailOpen
		x.failedOpen = x.failedOpen && lenient
		x.results[i] = limiter.Result{Allowed: lenient, Degraded: !cancelled}
	}
}

func (p *plan) logFailure(err error) {
	if !errors.Is(err, limiter.ErrUnavailable) { // that store has said so itself
		p.failureLogs.Do(func() { p.logger().Error("ratelayer: the store failed", "error", err) })
	}
}
