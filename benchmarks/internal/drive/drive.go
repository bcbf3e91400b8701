// Package drive calls a handler in a benchmark, with as little of its own cost
// as it can.
package drive

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
)

// A Writer keeps a response's status and headers, and drops its body.
type Writer struct {
	header http.Header
	status int
}

// Header implements [http.ResponseWriter].
func (w *Writer) Header() http.Header { return w.header }

// WriteHeader implements [http.ResponseWriter].
func (w *Writer) WriteHeader(status int) { w.status = status }

// Write implements [http.ResponseWriter].
func (w *Writer) Write(b []byte) (int, error) { return len(b), nil }

// WriteString spares callers a copy, as net/http's own writer does.
func (w *Writer) WriteString(s string) (int, error) { return len(s), nil }

// Serve calls h, and returns the status that it set, or 0.
func (w *Writer) Serve(h http.Handler, r *http.Request) int {
	if w.header == nil {
		w.header = http.Header{}
	}
	clear(w.header)
	w.status = 0
	h.ServeHTTP(w, r)
	return w.status
}

// OK is a handler that does nothing but say so.
func OK(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }

// Addr returns the nth of many public IPv4 addresses.
func Addr(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{byte(101 + n>>24), byte(n >> 16), byte(n >> 8), byte(n)})
}

// Requests returns a GET of target from each of n addresses, after edit if
// that is not nil.
func Requests(n int, target string, edit func(i int, r *http.Request)) []*http.Request {
	requests := make([]*http.Request, n)
	for i := range requests {
		requests[i] = httptest.NewRequest(http.MethodGet, target, nil)
		requests[i].RemoteAddr = netip.AddrPortFrom(Addr(i*7919), 50000).String()
		if edit != nil {
			edit(i, requests[i])
		}
	}
	return requests
}

// Run times h on the requests, in turn and on every core, and fails unless each
// gets the status.
func Run(b *testing.B, h http.Handler, requests []*http.Request, status int) {
	var warm Writer
	for _, r := range requests {
		warm.Serve(h, r)
	}
	Each(b, len(requests), func() func(int) bool {
		var w Writer
		return func(i int) bool { return w.Serve(h, requests[i]) == status }
	})
}

// Each times a step, one for each core, on the numbers below n in turn. It
// fails if a step returns false.
func Each(b *testing.B, n int, newStep func() func(i int) bool) {
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		step := newStep()
		for i := rand.IntN(n); pb.Next(); {
			if !step(i) {
				b.Error("a verdict was not the one expected")
				break
			}
			if i++; i == n {
				i = 0
			}
		}
		for pb.Next() { // RunParallel wants every iteration taken
			continue
		}
	})
}
