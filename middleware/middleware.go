package middleware

import (
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/clientip"
	"github.com/ratelayer/ratelayer/middleware/internal/bodyfield"
	"github.com/ratelayer/ratelayer/middleware/internal/tap"
	"github.com/ratelayer/ratelayer/store/memstore"
)

// A Middleware applies a [Config] to requests. It is safe for concurrent use,
// and needs no closing. Make one with [New].
type Middleware struct {
	socket //nolint:unused // tap.Of reads it

	setup    atomic.Pointer[setup]
	changing sync.Mutex
	follower tap.Follower // guarded by changing
}

// New returns a middleware, or an error that names every mistake in cfg.
func New(cfg Config) (*Middleware, error) {
	if cfg.Store == nil {
		cfg.Store = memstore.New(memstore.Config{})
	}
	m := new(Middleware)
	s, err := newSetup(m, cfg, nil)
	if err != nil {
		return nil, err
	}
	m.setup.Store(s)
	tap.Of(m).Attach = m.attach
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
	next = markProxy(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := m.setup.Load()
		s.main.serve(w, r, next, len(s.atRoutes) > 0)
		bodyfield.Restore(r)
	})
}

// Reconfigure replaces the whole configuration in one step, or, if cfg has a
// mistake, changes nothing. A layer that keeps its name, algorithm and period
// keeps its counters, and the layers of [Middleware.With] stay. Requests under
// way finish under the old configuration.
func (m *Middleware) Reconfigure(cfg Config) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	old := m.setup.Load()
	if cfg.Store == nil {
		cfg.Store = old.main.Store
	}
	s, err := newSetup(m, cfg, old.atRoutes)
	if err == nil {
		m.publish(s)
	}
	tap.Of(m).LastReload.Store(&tap.Reload{At: time.Now(), Err: err})
	return err
}

// ClientIP returns the address of r's client, as [Config.ClientIP] finds it.
func (m *Middleware) ClientIP(r *http.Request) netip.Addr {
	return m.setup.Load().main.clientIP.Addr(r)
}
