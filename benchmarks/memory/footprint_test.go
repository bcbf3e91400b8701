package memory

import (
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/ratelayer/ratelayer/benchmarks/internal/libraries"
	"github.com/ratelayer/ratelayer/limiter"
)

// Run these with -benchtime 1x: each does a fixed amount of work.

// liveHeap lets the stores of earlier benchmarks be closed and collected first.
func liveHeap() float64 {
	for range 3 {
		runtime.GC()
		time.Sleep(20 * time.Millisecond)
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkFootprintMillionKeys(b *testing.B) {
	const keys = 1_000_000
	eachLibrary(b, func(b *testing.B, l libraries.Library) {
		for b.Loop() {
			before := liveHeap()
			allow := l.Allow(roomy(keys))
			fill(b, allow, keys)
			b.ReportMetric((liveHeap()-before)/keys, "B/key")
			runtime.KeepAlive(allow)
		}
	})
}

func BenchmarkFootprintFlood(b *testing.B) {
	eachLibrary(b, func(b *testing.B, l libraries.Library) {
		for b.Loop() {
			before := liveHeap()
			allow := l.Allow(libraries.Quota{Count: 1, Period: limiter.MaxPeriod / 2})
			if !allow("refused") || allow("refused") {
				b.Fatal("a limit of 1 did not let exactly one pass")
			}
			fill(b, allow, 10_000_000)
			b.ReportMetric((liveHeap()-before)/1e6, "MB")
			if allow("refused") {
				b.Fatal("the flood let a refused key pass")
			}
		}
	})
}

// BenchmarkFootprintStall times each call while a store grows to three million
// keys, and then while it takes as many that expire within two seconds. The
// "none" row calls no limiter, and shows the pauses of the machine itself.
func BenchmarkFootprintStall(b *testing.B) {
	const keys = 3_000_000
	// One string holds every key, so that the collector has only the store to scan.
	var all []byte
	ends := make([]int32, keys)
	for i := range ends {
		all = append(all, key(i)...)
		ends[i] = int32(len(all))
	}
	text, took := string(all), make([]time.Duration, 0, 2*keys)

	none := libraries.Library{Name: "none", Allow: func(libraries.Quota) func(string) bool {
		return func(string) bool { return true }
	}}
	for _, l := range append(libraries.All(), none) {
		b.Run(l.Name, func(b *testing.B) {
			for b.Loop() {
				took = took[:0]
				for _, period := range []time.Duration{limiter.MaxPeriod / 2, time.Second} {
					liveHeap()
					allow, start := l.Allow(libraries.Quota{Count: 1, Period: period}), int32(0)
					for _, end := range ends {
						began := time.Now()
						allowed := allow(text[start:end])
						took, start = append(took, time.Since(began)), end
						if !allowed {
							b.Fatal("a new key was refused")
						}
					}
				}
				slices.Sort(took)
				b.ReportMetric(took[len(took)-1].Seconds()*1e3, "max-ms")
				b.ReportMetric(took[len(took)-len(took)/100_000].Seconds()*1e3, "p99.999-ms")
			}
		})
	}
}
