package redis

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const keyCount = 10_000

// A request makes the nth request, and reports whether it got the verdict expected.
type request func(n int) bool

// measure times requests on keys that are in use.
func (d deployment) measure(b *testing.B, callers int, newCaller func() request) {
	d.warm(b, callers, newCaller)
	d.time(b, callers, newCaller)
}

// warm empties the servers, and gives each key two requests. That would take
// long over a link, so the link gets its delay only afterwards. Each caller then
// makes a few more requests, for a library that adapts to the round trip.
// It returns the lengths of the runs that it made.
func (d deployment) warm(b *testing.B, callers int, newCaller func() request) (runs []int) {
	run := func(callers, requests int) {
		if b.N == 1 { // A run of one only tests the benchmark.
			callers, requests = 1, 1
		}
		load(b, callers, requests, newCaller)
		runs = append(runs, requests)
	}
	d.flush()
	if d.link != nil {
		d.link.SetDelay(0)
	}
	run(max(callers, 64), 2*keyCount)
	if d.link != nil {
		d.link.SetDelay(d.delay)
		run(callers, 20*callers)
	}
	return runs
}

// time shares b.N requests among callers.
func (d deployment) time(b *testing.B, callers int, newCaller func() request) {
	d.report(b, func() []time.Duration { return load(b, callers, b.N, newCaller) })
}

// report times work, which makes b.N requests and returns latencies.
func (d deployment) report(b *testing.B, work func() []time.Duration) {
	cpu := func() float64 { return d.sum(b, "cpu", "used_cpu_sys", "used_cpu_user") }
	cpuBefore := cpu()
	b.ReportAllocs()
	b.ResetTimer()
	latencies := work()
	b.StopTimer()

	b.ReportMetric((cpu()-cpuBefore)*1e6/float64(b.N), "redis-µs/op")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "req/s")
	slices.Sort(latencies)
	median := latencies[len(latencies)/2]
	b.ReportMetric(micros(median), "p50-µs")
	b.ReportMetric(micros(latencies[len(latencies)*99/100]), "p99-µs")
	if d.link != nil {
		trip := d.roundTrip(b)
		b.ReportMetric(micros(trip), "trip-µs")
		b.ReportMetric(float64(median)/float64(trip), "p50-trips")
	}
}

func micros(d time.Duration) float64 { return float64(d.Nanoseconds()) / 1000 }

// load shares requests among callers, each of which waits for one answer before
// it asks again. It returns the latency of each.
func load(tb testing.TB, callers, requests int, newCaller func() request) []time.Duration {
	return loadInTurns(tb, callers, requests, 1, newCaller)
}

// loadInTurns is load for requests so quick that sharing them out and reading
// the clock would show. A caller takes turn of them at a time, and times the first.
func loadInTurns(tb testing.TB, callers, requests, turn int, newCaller func() request) []time.Duration {
	latencies := make([]time.Duration, (requests+turn-1)/turn)
	var next, wrong atomic.Int64
	var wg sync.WaitGroup
	for range callers {
		call := newCaller()
		ask := func(n int) {
			if !call(keyOf(n)) {
				wrong.Add(1)
			}
		}
		wg.Go(func() {
			for i := int(next.Add(1) - 1); i < len(latencies); i = int(next.Add(1) - 1) {
				start := time.Now()
				ask(i * turn)
				latencies[i] = time.Since(start)
				for n := i*turn + 1; n < min((i+1)*turn, requests); n++ {
					ask(n)
				}
			}
		})
	}
	wg.Wait()
	require.Zero(tb, wrong.Load(), "errors or unexpected verdicts")
	return latencies
}

// keyOf returns the key of a run's nth request. The keys come in a scattered order.
func keyOf(n int) int { return n * 7919 % keyCount }

func keyNames(prefix string) []string {
	keys := make([]string, keyCount)
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(100_000+i)
	}
	return keys
}
