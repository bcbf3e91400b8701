package middleware

import (
	"maps"
	"net"
	"net/http"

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
		rel := &relay{request: r, ours: maps.Clone(w.Header())}
		rel.writer = outcomeWriter{ResponseWriter: w, ctx: r.Context(), listener: rel}
		headers.Remove(w.Header())
		proxy.ServeHTTP(&rel.writer, r)
		rel.writer.answer(statusUnwritten)
	})
}

// A relay keeps the limiter's headers out of a proxy's way until it answers.
type relay struct {
	request *http.Request
	ours    http.Header
	writer  outcomeWriter
}

func (rel *relay) answer(int) {
	if !hungUp(rel.request.Context()) {
		headers.Merge(rel.writer.Header(), rel.ours)
	}
}

func (*relay) hijacked(conn net.Conn) net.Conn { return conn }
