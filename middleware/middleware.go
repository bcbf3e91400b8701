package middleware

import (
	"errors"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"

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
		x.hold = &hold{Context: r.Context(), exchange: x}
	}
	if len(x.checks) > 0 && !x.decide(w, r) {
		x.release()
		return
	}
	if x.hold != nil {
		x.serveHeld(w, r, next)
		return
	}
	x.release()
	next.ServeHTTP(w, r)
}

// decide asks the store, and answers the request unless it passes.
func (x *exchange) decide(w http.ResponseWriter, r *http.Request) (passes bool) {
	p, ctx := x.plan, r.Context()
	if x.holds {
		ctx = (*detached)(x.hold)
	}
	if err := p.Store.Decide(ctx, x.checks, x.results); err != nil {
		return x.storeFailed(w, r, err)
	}

	verdict := x.describe(w.Header())
	if !verdict.Refused && p.Observe == nil {
		return true
	}
	d := x.record(verdict)
	if p.Observe != nil {
		p.Observe(r, d)
	}
	if verdict.Refused {
		refuse(w, r, d, x.layers[verdict.Tightest].Refuse)
	}
	return !verdict.Refused
}

// storeFailed lets the request pass only if each of its layers allows that. A
// store that can count locally, as redisstore does, gets here only for a layer
// that fails closed or a request that was cancelled.
func (x *exchange) storeFailed(w http.ResponseWriter, r *http.Request, err error) (passes bool) {
	p := x.plan
	cancelled := errors.Is(err, r.Context().Err())
	if !cancelled {
		p.logFailure(err)
	}
	passes = !cancelled
	for i, l := range x.layers {
		c := &x.checks[i]
		lenient := l.Shadow || c.OnFailure == limiter.FailOpen
		passes = passes && lenient
		x.results[i] = limiter.Result{Allowed: lenient, Degraded: !cancelled}
	}

	x.err = err
	d := x.recordFailure(passes)
	if p.Observe != nil {
		p.Observe(r, d)
	}
	if !passes {
		refuse(w, r, d, p.Refuse)
	}
	return passes
}

func (p *plan) logFailure(err error) {
	if !errors.Is(err, limiter.ErrUnavailable) { // that store has said so itself
		p.failureLogs.Do(func() { p.logger().Error("ratelayer: the store failed", "error", err) })
	}
}
