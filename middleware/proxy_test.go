package middleware_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware"
)

func TestAProxyLeavesOneSetOfHeaders(t *testing.T) {
	for name, mount := range map[string]func(*httputil.ReverseProxy) http.Handler{
		"directly": func(proxy *httputil.ReverseProxy) http.Handler { return proxy },
		"behind a router": func(proxy *httputil.ReverseProxy) http.Handler {
			router := http.NewServeMux()
			router.Handle("/", middleware.Proxy(proxy))
			return router
		},
	} {
		for _, countIf := range []func(int) bool{nil, func(int) bool { return true }} {
			for upstreamCount, want := range map[int]string{0: "9", 5: "4", 50: "9"} {
				for _, expect := range []string{"", "100-continue"} {
					var behind http.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
					if upstreamCount > 0 {
						behind = newService(t, middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(upstreamCount)}}}, behind.ServeHTTP).handler
					}
					upstream := httptest.NewServer(behind)
					target, err := url.Parse(upstream.URL)
					require.NoError(t, err)
					s := newService(t, middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(10), CountIf: countIf}}}, nil)
					gateway := httptest.NewServer(s.Handler(mount(httputil.NewSingleHostReverseProxy(target))))

					r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, gateway.URL, strings.NewReader("body"))
					require.NoError(t, err)
					r.Header.Set("Expect", expect)
					resp, err := gateway.Client().Do(r)
					require.NoError(t, err)
					require.NoError(t, resp.Body.Close())
					assert.Equal(t, []string{want}, resp.Header.Values("X-RateLimit-Remaining"), "%s, upstream %d, %s", name, upstreamCount, expect)
					assert.Len(t, resp.Header.Values("X-RateLimit-Limit"), 1)
					gateway.Close()
					upstream.Close()
				}
			}
		}
	}
}

func TestStackedMiddlewaresWeighTheCost(t *testing.T) {
	plain := middleware.Layer{Name: "ip", Limit: perMinute(1000)}
	costly := middleware.Layer{Name: "tokens", Limit: perMinute(100_000), Cost: func(*http.Request) int { return 4000 }}
	for _, order := range []layers{{plain, costly}, {costly, plain}} {
		inner := newService(t, middleware.Config{Layers: order[1:]}, nil)
		outer := newService(t, middleware.Config{Layers: order[:1]}, inner.handler.ServeHTTP)
		assert.Equal(t, "96000", remainingOf(outer.do("GET /")))
		assert.Equal(t, 24, outer.passing(30, "GET /"))
	}
}

func TestAProxiedUpgradeOrHintLosesNoHeader(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("X-RateLimit-Remaining", "1")
		} else if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: echo\r\nX-RateLimit-Remaining: 1\r\n\r\n")
			_ = conn.Close()
		}
	}))
	defer upstream.Close()
	target, err := url.Parse(upstream.URL)
	require.NoError(t, err)
	limited := newService(t, middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(10)}}}, nil).Handler(httputil.NewSingleHostReverseProxy(target))
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		limited.ServeHTTP(w, r)
	}))
	defer gateway.Close()

	for _, header := range []http.Header{{}, {"Connection": {"Upgrade"}, "Upgrade": {"echo"}}} {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, gateway.URL, nil)
		require.NoError(t, err)
		r.Header = header
		resp, err := gateway.Client().Do(r)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, []string{"1"}, resp.Header.Values("X-RateLimit-Remaining"), resp.Status)
		assert.Equal(t, []string{"*"}, resp.Header.Values("Access-Control-Allow-Origin"), resp.Status)
	}
}
