package soak

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/benchmarks/internal/drive"
	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/memstore"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

var duration = flag.Duration("duration", 10*time.Minute, "how long to soak; at least 3m")

const (
	replicas = 2
	regulars = 10 // callers who hammer throughout
	limit    = 20
	window   = 2 * time.Second
	cycle    = 30 * time.Second // of faults
)

// A tally counts what each regular was admitted in each window, by whom: Redis,
// a replica on its own, or the service that has only memory.
type tally struct {
	mu       sync.Mutex
	admitted map[admission]int
	over     []string
	// sharedTwice has the windows in which a replica passed more than one share. It gets a share
	// of what is left if Redis confirms the first and then is late, as can happen at its return.
	sharedTwice map[int64]bool
	full        int // windows in which a regular got exactly the limit
}

type admission struct {
	user, by string
	window   int64
}

func (t *tally) observer(service string, share int) func(*http.Request, *middleware.Decision) {
	return func(r *http.Request, d *middleware.Decision) {
		user := r.Header.Get("X-User")
		if d.Status != 0 || user[0] != 'r' {
			return
		}
		result := &d.Layers[0]
		a, most := admission{user, service, result.Time().UnixNano() / int64(window)}, share
		if service != "memory" && !result.Degraded {
			a.by, most = "redis", limit
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.admitted[a] == 0 {
			maps.DeleteFunc(t.admitted, func(old admission, _ int) bool { return old.window < a.window-5 })
		}
		together := admission{user, "both replicas", a.window}
		if service != "memory" {
			t.admitted[together]++
		}
		switch t.admitted[a]++; {
		case t.admitted[a] > limit || t.admitted[together] > limit+replicas*(limit/replicas):
			t.over = append(t.over, fmt.Sprint(a))
		case t.admitted[a] > most:
			t.sharedTwice[a.window] = true
		case t.admitted[a] == most:
			t.full++
		}
	}
}

func newService(b *testing.B, store limiter.Store, observe func(*http.Request, *middleware.Decision)) http.Handler {
	user := middleware.Header("X-User")
	mw, err := middleware.New(middleware.Config{Store: store, Observe: observe, Layers: []middleware.Layer{
		{Name: "user", Limit: limiter.FixedWindow(limit, window), Key: user},
		{Name: "address", Limit: limiter.TokenBucket(10, 100*time.Second)},
		{Name: "slots", Limit: limiter.InFlight(100), Key: user},
		{Name: "failures", Limit: limiter.SlidingLog(3, 5*time.Second).WithLockout(5 * time.Second),
			CountIf: func(int) bool { return rand.IntN(4) == 0 }},
	}})
	require.NoError(b, err)
	return mw.Handler(http.HandlerFunc(drive.OK))
}

// A load is requests from ever new addresses, half of them by ever new users.
type load struct {
	requests, unexpected, slowest atomic.Int64
}

func (l *load) run(ctx context.Context, service http.Handler) {
	var w drive.Writer
	r := drive.Request(0, "/", nil)
	for ctx.Err() == nil {
		n := int(l.requests.Add(1))
		r.RemoteAddr = netip.AddrPortFrom(drive.Addr(n), 50000).String()
		r.Header.Set("X-User", []string{"new" + strconv.Itoa(n), "regular" + strconv.Itoa(rand.IntN(regulars))}[rand.IntN(2)])
		began := time.Now()
		if status := w.Serve(service, r); status != http.StatusOK && status != http.StatusTooManyRequests {
			l.unexpected.Add(1)
		}
		if took := int64(time.Since(began)); took > l.slowest.Load() {
			l.slowest.Store(took)
		}
		time.Sleep(time.Millisecond)
	}
}

func BenchmarkSoak(b *testing.B) {
	cycles := int(*duration / cycle)
	require.GreaterOrEqual(b, cycles, 6)
	server, counts := redistest.Start(b), tally{admitted: map[admission]int{}, sharedTwice: map[int64]bool{}}
	// The churn keeps this store at its cap. It evicts live counts, as it must, so
	// it is watched only for its memory.
	full := memstore.New(memstore.Config{MaxEntries: 20_000})
	services := []http.Handler{newService(b, full, nil), newService(b, nil, counts.observer("memory", limit))}
	var stores []*redisstore.Store
	for i := range replicas {
		store, err := redisstore.New(server.Client(), redisstore.Config{
			Namespace: "soak", Failover: failover.Config{Replicas: replicas, Logger: slog.New(slog.DiscardHandler)},
		})
		require.NoError(b, err)
		stores = append(stores, store)
		services = append(services, newService(b, store, counts.observer(fmt.Sprint("replica", i), limit/replicas)))
	}

	var traffic load
	var workers sync.WaitGroup
	ctx, stop := context.WithTimeout(b.Context(), *duration+cycle)
	defer stop()
	for i := range 32 {
		workers.Go(func() { traffic.run(ctx, services[i%len(services)]) })
	}

	var heaps, goroutines, outboxes []int
	for range cycles {
		heap, running, entries := 0, 0, 0
		// Each outage outlasts a window, so a restart never forgets a count that matters.
		for _, step := range []func(){func() {}, server.Pause, server.Resume, server.Kill, server.Restart, func() {}} {
			step()
			time.Sleep(cycle / 6)
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			heap, running = max(heap, int(stats.HeapAlloc>>10)), max(running, runtime.NumGoroutine())
			entries = max(entries, stores[0].Stats().Outbox.Entries)
		}
		outboxes = append(outboxes, entries)
		heaps, goroutines = append(heaps, heap), append(goroutines, running)
	}
	stop()
	workers.Wait()
	for _, store := range stores {
		flushing, cancel := context.WithTimeout(b.Context(), 2*time.Second)
		require.NoError(b, store.Flush(flushing))
		cancel()
		require.Zero(b, store.Stats().Outbox.Dropped)
	}

	fmt.Printf("%d windows with a second share; peak entries in one outbox: %v\n", len(counts.sharedTwice), outboxes)
	fmt.Printf("%d requests, the slowest in %v; %d evictions; %d windows used to the limit\npeak heap in each cycle, KB: %v\npeak goroutines: %v\n",
		traffic.requests.Load(), time.Duration(traffic.slowest.Load()), full.Stats().Evictions, counts.full, heaps, goroutines)
	require.Empty(b, counts.over, "callers over their limit")
	require.LessOrEqual(b, len(counts.sharedTwice), 2*cycles, "more windows with a second share than Redis had returns")
	require.Greater(b, counts.full, int(*duration/window)*regulars, "the regulars hardly reached their limit")
	require.Zero(b, traffic.unexpected.Load(), "responses that were neither 200 nor 429")
	for _, peaks := range [][]int{heaps, goroutines} {
		early, late := slices.Max(peaks[:cycles/3]), slices.Max(peaks[cycles-cycles/3:])
		require.LessOrEqual(b, late, early*5/4, "growth from the first third to the last: %v", peaks)
	}
}
