package middleware

import (
	"maps"
	"net"
	"net/http"
	"net/http/httputil"

	"github.com/ratelayer/ratelayer/headers"
)

// Proxy wraps a handler that relays another server's responses, such as an
// [net/http/httputil.ReverseProxy]. Each response then has one set of quota
// headers: the limiter's or the upstream's, whichever is tighter. A bare proxy
// adds the upstream's to the limiter's, and drops the limiter's when it relays
// a 100 Continue.
//
// [Middleware.Handler] does this itself around a ReverseProxy. Use Proxy where
// a router or another handler stands between the two.
func Proxy(proxy http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rel, next := &relay{ours: maps.Clone(w.Header())}, proxy
		rel.writer = outcomeWriter{ResponseWriter: w, request: r, listener: rel}
		if reverse, ok := proxy.(*httputil.ReverseProxy); ok && r.Header["Upgrade"] != nil {
			next = rel.forUpgrade(*reverse)
		}
		headers.Remove(w.Header())
		next.ServeHTTP(&rel.writer, r)
		rel.writer.answer(statusUnwritten)
	})
}

func markProxy(next http.Handler) http.Handler {
	if _, ok := next.(*httputil.ReverseProxy); ok {
		return Proxy(next)
	}
	return next
}

// A relay keeps the limiter's headers out of a proxy's way until it answers.
type relay struct {
	ours   http.Header
	writer outcomeWriter
}

func (rel *relay) answer(_ int, h http.Header) {
	if h == nil {
		return
	}
	headers.Merge(h, rel.ours)
	if rel.writer.hinted { // the proxy has cleared what other middleware set, too
		headers.Remove(rel.ours)
		for name, values := range rel.ours {
			if h[name] == nil {
				h[name] = values
			}
		}
	}
}

func (*relay) hijacked(conn net.Conn) net.Conn { return conn }

// forUpgrade merges the headers of a 101 early. The proxy adds the upstream's
// only after it has taken over the connection, out of the writer's sight.
func (rel *relay) forUpgrade(proxy httputil.ReverseProxy) http.Handler {
	modify := proxy.ModifyResponse
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.StatusCode == http.StatusSwitchingProtocols {
			headers.Merge(response.Header, rel.ours)
			headers.Remove(rel.ours)
		}
		if modify != nil {
			return modify(response)
		}
		return nil
	}
	return &proxy
}
