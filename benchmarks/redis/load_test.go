package redis

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
)

const keyCount = 10_000

// A deployment is the servers of one benchmark.
type deployment struct {
	servers []*redistest.Server
	// client returns a client with a connection for every caller, so that no
	// library waits for one.
	client func(tb testing.TB) goredis.UniversalClient
}

const poolSize = 64

func standalone(tb testing.TB) deployment {
	server := redistest.Start(tb)
	return deployment{[]*redistest.Server{server}, func(tb testing.TB) goredis.UniversalClient {
		return closeLater(tb, goredis.NewClient(&goredis.Options{Addr: server.Addr, PoolSize: poolSize}))
	}}
}

func cluster(tb testing.TB) deployment {
	masters := redistest.StartCluster(tb).Masters
	return deployment{masters, func(tb testing.TB) goredis.UniversalClient {
		return closeLater(tb, goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: []string{masters[0].Addr}, PoolSize: poolSize}))
	}}
}

func closeLater(tb testing.TB, client goredis.UniversalClient) goredis.UniversalClient {
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

func (d deployment) flush() {
	for _, server := range d.servers {
		server.Do("flushall")
	}
}

// sum adds up fields of INFO over the servers.
func (d deployment) sum(tb testing.TB, section string, fields ...string) (total float64) {
	for _, server := range d.servers {
		for _, field := range fields {
			value, err := strconv.ParseFloat(server.Info(section, field), 64)
			require.NoError(tb, err)
			total += value
		}
	}
	return total
}

// settledMemory gives Redis time to finish growing its tables.
func (d deployment) settledMemory(tb testing.TB) float64 {
	time.Sleep(500 * time.Millisecond)
	return d.sum(tb, "memory", "used_memory") - d.sum(tb, "memory", "mem_clients_normal")
}

// A request makes the nth request, and reports whether it got the verdict expected.
type request func(n int) bool

// measure times requests on keys that have each had two before.
func (d deployment) measure(b *testing.B, callers int, newCaller func() request) {
	d.flush()
	if b.N > 1 { // a run of one only tests the benchmark
		load(b, 64, 2*keyCount, newCaller)
	}
	d.time(b, callers, newCaller)
}

// time shares b.N requests among callers, each of which waits for one answer
// before it asks again. The keys come in a scattered order.
func (d deployment) time(b *testing.B, callers int, newCaller func() request) {
	cpu := func() float64 { return d.sum(b, "cpu", "used_cpu_sys", "used_cpu_user") }
	cpuBefore := cpu()
	b.ReportAllocs()
	b.ResetTimer()
	latencies := load(b, callers, b.N, newCaller)
	b.StopTimer()

	b.ReportMetric((cpu()-cpuBefore)*1e6/float64(b.N), "redis-µs/op")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "req/s")
	slices.Sort(latencies)
	b.ReportMetric(float64(latencies[b.N/2].Nanoseconds())/1000, "p50-µs")
	b.ReportMetric(float64(latencies[b.N*99/100].Nanoseconds())/1000, "p99-µs")
}

func load(tb testing.TB, callers, requests int, newCaller func() request) []time.Duration {
	latencies := make([]time.Duration, requests)
	var next, wrong atomic.Int64
	var wg sync.WaitGroup
	for range callers {
		call := newCaller()
		wg.Go(func() {
			for n := int(next.Add(1) - 1); n < requests; n = int(next.Add(1) - 1) {
				start := time.Now()
				if !call(n * 7919 % keyCount) {
					wrong.Add(1)
				}
				latencies[n] = time.Since(start)
			}
		})
	}
	wg.Wait()
	require.Zero(tb, wrong.Load(), "errors or unexpected verdicts")
	return latencies
}

func keyNames(prefix string) []string {
	keys := make([]string, keyCount)
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(100_000+i)
	}
	return keys
}
