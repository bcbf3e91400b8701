// Package drive calls a handler in a benchmark, with as little of its own cost
// as it can.
package drive

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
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

// Request returns a GET of target from the nth address, after edit if that is
// not nil.
func Request(n int, target string, edit func(n int, r *http.Request)) *http.Request {
	r := httptest.NewRequest(http.MethodGet, target, nil)
	r.RemoteAddr = netip.AddrPortFrom(Addr(n*7919), 50000).String()
	if edit != nil {
		edit(n, r)
	}
	return r
}

// Run times h on a request from each of so many clients, in turn and on every
// core, and fails unless each gets the status.
//
// A server hands over a request that it has just parsed, which is in the cache.
// So each core has one request, and writes each client's texts into it.
func Run(b *testing.B, h http.Handler, clients int, target string, edit func(n int, r *http.Request), status int) {
	names := slices.Collect(maps.Keys(Request(0, target, edit).Header))
	texts := make([][]string, clients)
	for i := range texts {
		r := Request(i, target, edit)
		texts[i] = []string{r.RemoteAddr, r.URL.RawQuery}
		for _, name := range names {
			texts[i] = append(texts[i], r.Header.Get(name))
		}
		new(Writer).Serve(h, r)
	}
	Each(b, clients, func() func(int) bool {
		w, r := new(Writer), Request(0, target, edit)
		places := []*string{&r.RemoteAddr, &r.URL.RawQuery}
		for _, name := range names {
			places = append(places, &r.Header[name][0])
		}
		return func(i int) bool {
			for n, place := range places {
				*place = texts[i][n]
			}
			return w.Serve(h, r) == status
		}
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
