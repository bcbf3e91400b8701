package memory

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"testing"
	"time"

	"github.com/ratelayer/ratelayer/benchmarks/internal/drive"
	"github.com/ratelayer/ratelayer/benchmarks/internal/libraries"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

// roomy returns a quota that so many keys cannot use up in a run. It refills so
// slowly that every counter stays live, as those of callers near their rate do.
func roomy(keys int) libraries.Quota {
	return libraries.Quota{Count: limiter.MaxCount / keys, Period: limiter.MaxPeriod}
}

func eachLibrary(b *testing.B, run func(*testing.B, libraries.Library)) {
	for _, library := range libraries.All() {
		b.Run(library.Name, func(b *testing.B) { run(b, library) })
	}
}

// eachPace runs a benchmark for callers who are near their rate, and for callers so
// far under it that a bucket is full again by their next request.
func eachPace(b *testing.B, keys int, run func(*testing.B, libraries.Quota)) {
	b.Run("near", func(b *testing.B) { run(b, roomy(keys)) })
	b.Run("far", func(b *testing.B) { run(b, libraries.Quota{Count: 100_000_000, Period: time.Second}) })
}

const clients = 1000

func BenchmarkHTTPOneLayer(b *testing.B) {
	eachPace(b, clients, func(b *testing.B, q libraries.Quota) {
		eachLibrary(b, func(b *testing.B, l libraries.Library) {
			h := l.Handler(q, []libraries.KeyFunc{nil}, http.HandlerFunc(drive.OK))
			drive.Run(b, h, clients, "/", nil, http.StatusOK)
		})
	})
}

func BenchmarkHTTPThreeLayers(b *testing.B) {
	const tenants = 20
	keys := []libraries.KeyFunc{nil, middleware.Header("X-User"), middleware.Header("X-Tenant")}
	eachPace(b, tenants, func(b *testing.B, q libraries.Quota) {
		eachLibrary(b, func(b *testing.B, l libraries.Library) {
			h := l.Handler(q, keys, http.HandlerFunc(drive.OK))
			drive.Run(b, h, clients, "/", func(i int, r *http.Request) {
				r.Header.Set("X-User", fmt.Sprint("user-", i))
				r.Header.Set("X-Tenant", fmt.Sprint("tenant-", i%tenants))
			}, http.StatusOK)
		})
	})
}

func BenchmarkHTTPRefused(b *testing.B) {
	eachLibrary(b, func(b *testing.B, l libraries.Library) {
		h := l.Handler(libraries.Quota{Count: 1, Period: limiter.MaxPeriod / 2}, []libraries.KeyFunc{nil}, http.HandlerFunc(drive.OK))
		drive.Run(b, h, clients, "/", nil, http.StatusTooManyRequests)
	})
}

func BenchmarkAllowOneKey(b *testing.B)      { benchmarkAllow(b, 1) }
func BenchmarkAllow10000Keys(b *testing.B)   { benchmarkAllow(b, 10_000) }
func BenchmarkAllowMillionKeys(b *testing.B) { benchmarkAllow(b, 1_000_000) }

// benchmarkAllow visits known keys in random order. Each is a new string, as it
// would be if it came from a request.
func benchmarkAllow(b *testing.B, n int) {
	keys := make([]string, n)
	for i, k := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
		keys[i] = key(k)
	}
	eachPace(b, n, func(b *testing.B, q libraries.Quota) {
		for _, l := range libraries.All() {
			var allow func(string) bool
			b.Run(l.Name, func(b *testing.B) {
				if allow == nil {
					allow = l.Allow(q)
					fill(b, allow, n)
					runtime.GC()
				}
				drive.Each(b, n, func() func(int) bool {
					return func(i int) bool { return allow(keys[i]) }
				})
			})
		}
	})
}

func key(n int) string { return drive.Addr(n).String() }

func fill(b *testing.B, allow func(string) bool, keys int) {
	for i := range keys {
		if !allow(key(i)) {
			b.Fatal("a new key was refused")
		}
	}
}
