package features

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/benchmarks/internal/drive"
	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/clientip"
	"github.com/ratelayer/ratelayer/middleware/limitcache"
	"github.com/ratelayer/ratelayer/middleware/metrics"
)

// A feature is a change to the plain case: one layer, by IPv4 address.
type feature struct {
	name    string
	layer   middleware.Layer
	config  func(*middleware.Config)
	request func(i int, r *http.Request)
	body    string // a format for the client's number
	handler http.HandlerFunc
	mount   func(*middleware.Middleware, http.Handler) (http.Handler, error) // in place of Handler
	status  int
}

func withHeader(name, format string) func(int, *http.Request) {
	return func(i int, r *http.Request) { r.Header.Set(name, fmt.Sprintf(format, i)) }
}

func withDocument(i int, r *http.Request) { r.URL.Path = fmt.Sprint("/api/v1/documents/", i) }

// documentRoutes returns n routes, of which the first matches the requests.
func documentRoutes(n int) []string {
	routes := []string{"GET /api/v1/documents/{id}"}
	for i := 1; i < n; i++ {
		routes = append(routes, fmt.Sprintf("GET /api/v1/other%d/{id}", i))
	}
	return routes
}

func withDialect(d headers.Dialect) func(*middleware.Config) {
	return func(c *middleware.Config) { c.Headers.Dialect = d }
}

func withLayers(n int, change func(i int, l *middleware.Layer)) func(*middleware.Config) {
	return func(c *middleware.Config) {
		for i := 1; i < n; i++ {
			c.Layers = append(c.Layers, middleware.Layer{Name: fmt.Sprint("layer", i), Limit: roomy})
			change(i, &c.Layers[i])
		}
	}
}

func forwarded(before, after string) func(int, *http.Request) {
	return func(i int, r *http.Request) {
		r.RemoteAddr = "10.0.0.1:50000"
		r.Header.Set("X-Forwarded-For", before+drive.Addr(i).String()+after)
	}
}

func behindProxy(c *middleware.Config) {
	c.ClientIP = clientip.Config{TrustedProxies: []string{"10.0.0.0/8"}}
}

func inputFeatures() []feature {
	user := middleware.Header("X-User")
	return []feature{
		{name: "plain"},
		{name: "ipv6", request: func(i int, r *http.Request) {
			r.RemoteAddr = fmt.Sprintf("[2001:db8:85a3:%x:1319:8a2e:370:7348]:50000", i)
		}},
		{name: "proxy", config: behindProxy, request: forwarded("", "")},
		{name: "50-hops-forged", config: behindProxy, request: forwarded(strings.Repeat("198.51.100.77, ", 49), "")},
		{name: "50-hops-trusted", config: behindProxy, request: forwarded("", strings.Repeat(", 10.20.30.40", 49))},
		{name: "header-key", layer: middleware.Layer{Key: user}, request: withHeader("X-User", "user-%d")},
		{name: "1KB-key", layer: middleware.Layer{Key: user}, request: withHeader("X-User", "%01024d")},
		{name: "one-tenant-key", layer: middleware.Layer{Key: middleware.Everyone}},
		{name: "bearer-key", layer: middleware.Layer{Key: middleware.BearerToken}, request: withHeader("Authorization", "Bearer %040d")},
		{name: "cookie-key", layer: middleware.Layer{Key: middleware.Cookie("id")}, request: withHeader("Cookie", "theme=dark; lang=en; id=%032d")},
		{name: "query-key", layer: middleware.Layer{Key: middleware.Query("apiKey")},
			request: func(i int, r *http.Request) {
				r.URL.RawQuery = fmt.Sprintf("page=2&search=rate+limits&apiKey=%032d", i)
			}},
		{name: "joined-key", layer: middleware.Layer{Key: middleware.Join(user, middleware.Everyone)}, request: withHeader("X-User", "user-%d")},
		{name: "json-key", layer: middleware.Layer{Key: middleware.JSONField("email"), RequireKey: true},
			body: `{"email":"user%d@example.com","password":"correct horse"}`},
		{name: "60KB-json-key", layer: middleware.Layer{Key: middleware.JSONField("email"), RequireKey: true},
			body: `{"items":[` + strings.Repeat(`{"id":12345,"name":"a product"},`, 1900) + `{}],"email":"user%d@example.com"}`},
		{name: "form-key", layer: middleware.Layer{Key: middleware.FormField("email"), RequireKey: true},
			body:    "email=user%d%%40example.com&password=correct+horse",
			request: func(_ int, r *http.Request) { r.Header.Set("Content-Type", "application/x-www-form-urlencoded") }},
		{name: "basic-key", layer: middleware.Layer{Key: middleware.BasicUser},
			request: func(i int, r *http.Request) { r.SetBasicAuth(fmt.Sprint("user-", i), "correct horse") }},
		{name: "path-key", layer: middleware.Layer{Key: middleware.Path}, request: withDocument},
		{name: "path-value-key", layer: middleware.Layer{Key: middleware.PathValue("id"), Routes: documentRoutes(1)}, request: withDocument},
		{name: "first-of-key", layer: middleware.Layer{Key: middleware.FirstOf(middleware.BearerToken, user)}, request: withHeader("X-User", "user-%d")},
		{name: "nested-json-key", layer: middleware.Layer{Key: middleware.JSONField("user.email"), RequireKey: true},
			body: `{"user":{"email":"user%d@example.com","password":"correct horse"}}`},
		{name: "network", layer: middleware.Layer{IPv4Prefix: 31}},
		{name: "per-route", layer: middleware.Layer{Routes: documentRoutes(1), PerRoute: true}},
		{name: "per-route-of-200", layer: middleware.Layer{Routes: documentRoutes(200), PerRoute: true, Key: user}, request: withHeader("X-User", "user-%d")},
		{name: "1-route", layer: middleware.Layer{Routes: []string{"GET /api/v1/documents/{id}"}}},
		{name: "200-routes", layer: middleware.Layer{Routes: []string{"GET /api/v1/documents/{id}"}},
			config: withLayers(200, func(i int, l *middleware.Layer) { l.Routes = []string{fmt.Sprintf("GET /api/v1/other%d/{id}", i)} })},
		{name: "2KB-path", layer: middleware.Layer{Routes: []string{"GET /files/"}},
			request: func(_ int, r *http.Request) { r.URL.Path = "/files" + strings.Repeat("/directory", 200) }},
		{name: "exemptions", config: func(c *middleware.Config) {
			c.Exempt = middleware.Exempt{Routes: []string{"/health", "/static/"}, IPs: []string{"10.0.0.0/8", "2001:db8::/32"}}
		}},
		{name: "3-layers", config: withLayers(3, func(int, *middleware.Layer) {})},
		{name: "16-layers", config: withLayers(16, func(int, *middleware.Layer) {})},
		{name: "256-layers", config: withLayers(256, func(int, *middleware.Layer) {})},
		{name: "draft6", config: withDialect(headers.Draft6)},
		{name: "draft8", config: withDialect(headers.Draft8)},
		{name: "no-headers", config: withDialect(headers.None)},
		{name: "refused", layer: middleware.Layer{Limit: limiter.TokenBucket(1, time.Hour)}, status: http.StatusTooManyRequests},
		{name: "refused-grpc", layer: middleware.Layer{Limit: limiter.TokenBucket(1, time.Hour)}, handler: func(http.ResponseWriter, *http.Request) {},
			request: func(_ int, r *http.Request) {
				r.Method = http.MethodPost
				r.Header.Set("Content-Type", "application/grpc")
			}},
		{name: "problem-details", layer: middleware.Layer{Limit: limiter.TokenBucket(1, time.Hour), Refuse: middleware.ProblemDetails},
			status: http.StatusTooManyRequests},
		{name: "metrics", config: func(c *middleware.Config) {
			collector := metrics.New(c.Store)
			c.Store, c.Observe = collector.Store(), collector.Observe
		}},
	}
}

func quotaFeatures(b *testing.B, logPeriod time.Duration) []feature {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(b, err)
	return []feature{
		{name: "limit-for", layer: middleware.Layer{MaxCount: limiter.MaxCount, LimitFor: func(*http.Request) (limiter.Limit, bool) { return roomy, true }}},
		{name: "limit-cache", request: withHeader("X-User", "user-%d"), layer: middleware.Layer{
			LimitFor: limitcache.LimitFor(middleware.Header("X-User"), func(context.Context, string) (limiter.Limit, error) { return roomy, nil }),
		}},
		{name: "far-under", layer: middleware.Layer{Limit: limiter.TokenBucket(limiter.MaxCount, time.Second)}},
		{name: "tolerance", layer: middleware.Layer{Limit: roomy.WithTolerance(100)}},
		{name: "cost", layer: middleware.Layer{Cost: func(*http.Request) int { return 3 }}},
		{name: "settle", layer: middleware.Layer{Settles: true}, handler: func(w http.ResponseWriter, r *http.Request) {
			if middleware.Settle(r.Context(), "subject", 3) == nil {
				drive.OK(w, r)
			}
		}},
		{name: "outcome-counted", layer: middleware.Layer{CountIf: func(int) bool { return true }}},
		{name: "outcome-refunded", layer: middleware.Layer{CountIf: func(int) bool { return false }}},
		{name: "lockout", layer: middleware.Layer{Limit: roomy.WithLockout(time.Hour)}},
		{name: "locked-out", layer: middleware.Layer{Limit: limiter.TokenBucket(1, time.Hour).WithLockout(time.Hour)}, status: http.StatusTooManyRequests},
		{name: "shadow", config: withLayers(2, func(_ int, l *middleware.Layer) { l.Shadow = true })},
		{name: "sliding-log", layer: middleware.Layer{Limit: limiter.SlidingLog(limiter.MaxLogCount, logPeriod)}},
		{name: "in-flight", layer: middleware.Layer{Limit: limiter.InFlight(100)}},
		{name: "monthly", layer: middleware.Layer{Limit: limiter.Monthly(limiter.MaxCount, berlin)}},
		{name: "anniversary", layer: middleware.Layer{Limit: limiter.Monthly(limiter.MaxCount, berlin).StartingAt(time.Now())}},
		{name: "sliding-window", layer: middleware.Layer{Limit: limiter.SlidingWindow(limiter.MaxCount, time.Second/10)}},
		{name: "max-delay", layer: middleware.Layer{MaxDelay: time.Second}},
		{name: "meter", config: func(c *middleware.Config) { c.Meter = func(*http.Request, middleware.FinalCharge) {} }},
		{name: "charge", layer: middleware.Layer{Settles: true}, handler: func(w http.ResponseWriter, r *http.Request) {
			if _, err := middleware.Charge(r.Context(), "subject", 3); err == nil {
				drive.OK(w, r)
			}
		}},
		{name: "admit", mount: func(mw *middleware.Middleware, next http.Handler) (http.Handler, error) {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				admission := mw.Admit(r)
				defer admission.Done()
				if admission.Status == 0 {
					admission.Answer(http.StatusOK, w.Header())
					next.ServeHTTP(w, admission.Request())
				}
			}), nil
		}},
		{name: "with", mount: func(mw *middleware.Middleware, next http.Handler) (http.Handler, error) {
			atRoute, err := mw.With(middleware.Layer{Name: "route", Limit: roomy})
			if err != nil {
				return nil, err
			}
			return mw.Handler(atRoute(next)), nil
		}},
		{name: "expose-decision", config: func(c *middleware.Config) { c.ExposeDecision = true }},
	}
}

func BenchmarkMiddleware(b *testing.B) {
	eachBackend(b, func(b *testing.B, backend backend) {
		for _, f := range append(inputFeatures(), quotaFeatures(b, backend.logPeriod)...) {
			b.Run(f.name, func(b *testing.B) { f.run(b, backend.newStore()) })
		}
	})
}

func (f feature) run(b *testing.B, store limiter.Store) {
	f.layer.Name, f.layer.Limit = "subject", cmp.Or(f.layer.Limit, roomy)
	cfg := middleware.Config{Store: store, Layers: []middleware.Layer{f.layer}}
	if f.config != nil {
		f.config(&cfg)
	}
	mw, err := middleware.New(cfg)
	require.NoError(b, err)
	if f.handler == nil {
		f.handler = drive.OK
	}
	h, status := mw.Handler(f.handler), cmp.Or(f.status, http.StatusOK)
	if f.mount != nil {
		h, err = f.mount(mw, f.handler)
		require.NoError(b, err)
	}
	if f.body == "" {
		drive.Run(b, h, clients, "/api/v1/documents/42", f.request, status)
		return
	}

	bodies := make([]string, clients)
	for i := range bodies {
		bodies[i] = fmt.Sprintf(f.body, i)
	}
	drive.Each(b, clients, func() func(int) bool {
		var w drive.Writer
		r, reader := drive.Request(0, "/login", f.request), new(strings.Reader)
		body := io.NopCloser(reader)
		return func(i int) bool {
			reader.Reset(bodies[i])
			r.Body, r.ContentLength = body, int64(len(bodies[i]))
			return w.Serve(h, r) == status
		}
	})
}
