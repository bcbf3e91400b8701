package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/race"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/metrics"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/memstore"
)

var silent = slog.New(slog.DiscardHandler)

func perDay(count int) limiter.Limit { return limiter.AnchoredWindow(count, 24*time.Hour) }

func newHandler(t testing.TB, m *metrics.Collector, layers ...middleware.Layer) http.Handler {
	cfg := middleware.Config{Layers: layers, Logger: silent}
	if m != nil {
		cfg.Store, cfg.Observe = m.Store(), m.Observe
	}
	mw, err := middleware.New(cfg)
	require.NoError(t, err)
	return mw.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

func get(ctx context.Context, handler http.Handler, targets ...string) {
	for _, target := range targets {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, target, nil))
	}
}

// scrape returns the series that are not 0, as "name label label", and apart
// from them those of the histogram.
func scrape(t testing.TB, m *metrics.Collector) (series, latency map[string]float64) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(m)
	families, err := registry.Gather()
	require.NoError(t, err)
	series, latency = map[string]float64{}, map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "ratelayer_")
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			if n := metric.GetCounter().GetValue() + metric.GetGauge().GetValue(); n != 0 {
				series[name] = n
			}
			if h := metric.GetHistogram(); h != nil {
				latency["count"], latency["sum"] = float64(h.GetSampleCount()), h.GetSampleSum()
				for _, bucket := range h.GetBucket() {
					latency[fmt.Sprint(bucket.GetUpperBound())] = float64(bucket.GetCumulativeCount())
				}
			}
		}
	}
	return series, latency
}

// otherStore can be slow or fail.
type otherStore struct {
	limiter.Store
	delay time.Duration
	err   error
}

func newOtherStore() *otherStore { return &otherStore{Store: memstore.New(memstore.Config{})} }

func (s *otherStore) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	if s.delay > 0 {
		time.Sleep(s.delay)
	}
	if s.err != nil {
		return s.err
	}
	return s.Store.Decide(ctx, checks, results)
}

func TestDecisions(t *testing.T) {
	m := metrics.New(nil)
	get(t.Context(), newHandler(t, m,
		middleware.Layer{Name: "address", Limit: perDay(2)},
		middleware.Layer{Name: "trial", Limit: perDay(1), Shadow: true},
		middleware.Layer{Name: "key", Limit: perDay(9), Key: middleware.Query("k"), RequireKey: true},
	), "/", "/?k=secret", "/?k=secret", "/?k=secret")
	series, _ := scrape(t, m)
	assert.Equal(t, map[string]float64{
		"requests_total allowed": 2, "requests_total refused": 1, "requests_total missing_key": 1,
		"decisions_total address allowed": 3, "decisions_total address refused": 1,
		"decisions_total trial allowed": 2, "decisions_total trial shadow_refused": 2,
		"decisions_total key allowed": 3, "decisions_total key refused": 1, "keyless_decisions_total key": 1,
		"memory_keys": 3,
	}, series)

	problems, err := testutil.CollectAndLint(m)
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestEvictions(t *testing.T) {
	m := metrics.New(memstore.New(memstore.Config{MaxEntries: 10}))
	handler := newHandler(t, m, middleware.Layer{Name: "a", Limit: perDay(9), Key: middleware.Query("k")})
	for i := range 100 {
		get(t.Context(), handler, fmt.Sprint("/?k=", i))
	}
	series, _ := scrape(t, m)
	assert.LessOrEqual(t, series["memory_keys"], 10.0)
	assert.InDelta(t, 100, series["memory_keys"]+series["memory_evictions_total"], 0)
}

func TestLatencyBuckets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newOtherStore()
		m := metrics.New(store)
		handler := newHandler(t, m, middleware.Layer{Name: "a", Limit: perDay(9)})
		for _, store.delay = range []time.Duration{0, 1000, 1001, 4000, 4001, 2 * time.Second} {
			get(t.Context(), handler, "/")
			time.Sleep(time.Millisecond) // so that each is timed
		}
		_, latency := scrape(t, m)
		for name, want := range map[string]float64{"1e-06": 2, "2e-06": 3, "4e-06": 4, "8e-06": 5, "1.048576": 5, "count": 6, "sum": 2.000010002} {
			assert.InDelta(t, want, latency[name], 1e-12, name)
		}
	})
}

func TestEveryCallIsTimedAgainAfterABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := metrics.New(nil)
		handler := newHandler(t, m, manyLayers(1)...)
		countAfter := func(calls int, gap time.Duration) float64 {
			for range calls {
				time.Sleep(gap)
				get(t.Context(), handler, "/")
			}
			_, latency := scrape(t, m)
			return latency["count"]
		}
		countAfter(1000, 0)
		calm := countAfter(2000, time.Second)
		for i := range 10 {
			assert.InDelta(t, calm+float64(i+1), countAfter(1, time.Second), 0)
		}
	})
}

func TestStoreErrorsLeaveOutCallersWhoHangUp(t *testing.T) {
	store := newOtherStore()
	m := metrics.New(store)
	handler := newHandler(t, m, middleware.Layer{Name: "a", Limit: perDay(9)})
	store.err = errors.New("down")
	get(t.Context(), handler, "/")
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	store.err = gone.Err()
	get(gone, handler, "/")

	series, _ := scrape(t, m)
	assert.Equal(t, map[string]float64{
		"requests_total unavailable": 1, "requests_total cancelled": 1, "store_errors_total": 1,
		"decisions_total a undecided": 2, "degraded_decisions_total a": 1,
	}, series)
}

func TestOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := newOtherStore()
		store, err := failover.New(remote, failover.Config{Logger: silent})
		require.NoError(t, err)
		m := metrics.New(store)
		handler := newHandler(t, m, middleware.Layer{Name: "a", Limit: perDay(1), Key: middleware.Query("k")})
		get(t.Context(), handler, "/?k=1", "/?k=1", "/?k=1")
		series, _ := scrape(t, m)
		assert.Positive(t, series["store_remembered_refusals_total"])
		assert.Zero(t, series["store_breaker_open"])

		remote.err = errors.New("down")
		for range 20 {
			get(t.Context(), handler, "/?k=2")
		}
		time.Sleep(3 * time.Second)
		series, _ = scrape(t, m)
		assert.Positive(t, series["store_errors_total"])
		for name, want := range map[string]float64{
			"store_breaker_open": 1, "degraded_decisions_total a": 20, "memory_keys": 2, "outbox_entries": 1, "outbox_age_seconds": 3,
		} {
			assert.InDelta(t, want, series[name], 0, name)
		}
	})
}

// A slowStore answers after the deadline.
type slowStore struct{ limiter.Store }

func (slowStore) Decide(ctx context.Context, _ []limiter.Check, _ []limiter.Result) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestMissedDeadlinesAndDroppedEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, err := failover.New(slowStore{}, failover.Config{Logger: silent, Local: memstore.Config{MaxEntries: 1}})
		require.NoError(t, err)
		m := metrics.New(store)
		layer := middleware.Layer{Name: "a", Limit: limiter.FixedWindow(1, time.Minute), Key: middleware.Query("k")}
		get(t.Context(), newHandler(t, m, layer), "/?k=1", "/?k=2")
		series, _ := scrape(t, m)
		assert.InDelta(t, 2, series["store_late_decisions_total"], 0)
		assert.InDelta(t, 1, series["outbox_dropped_total"], 0)
		time.Sleep(time.Hour) // for the calls that were left behind
	})
}

func TestReloads(t *testing.T) {
	m := metrics.New(nil)
	m.Reloaded(errors.New("bad"))
	series, _ := scrape(t, m)
	assert.Equal(t, map[string]float64{"policy_reloads_total refused": 1, "policy_stale": 1}, series)
	m.Reloaded(nil)
	series, _ = scrape(t, m)
	assert.Equal(t, map[string]float64{"policy_reloads_total refused": 1, "policy_reloads_total applied": 1}, series)
}

func TestNoCountIsLostInParallel(t *testing.T) {
	const workers, each = 8, 2500
	m := metrics.New(nil)
	var group sync.WaitGroup
	for i := range workers {
		handler := newHandler(t, m,
			middleware.Layer{Name: "shared", Limit: perDay(1e6)}, middleware.Layer{Name: fmt.Sprintf("o%d-layer", i), Limit: perDay(1e6)})
		group.Go(func() {
			for range each {
				get(t.Context(), handler, "/")
			}
		})
	}
	scrape(t, m)
	group.Wait()
	series, latency := scrape(t, m)
	assert.InDelta(t, workers*each, series["decisions_total shared allowed"], 0)
	for i := range workers {
		assert.InDelta(t, each, series[fmt.Sprintf("decisions_total o%d-layer allowed", i)], 0)
	}
	assert.InEpsilon(t, workers*each, latency["count"], 0.25, "the samples' weights")
}

func manyLayers(n int) (layers []middleware.Layer) {
	for i := range n {
		layers = append(layers, middleware.Layer{Name: fmt.Sprint("layer-", i), Limit: perDay(limiter.MaxCount)})
	}
	return layers
}

func TestAddsNoAllocation(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector empties pools")
	}
	allocations := func(m *metrics.Collector) float64 {
		handler, w, r := newHandler(t, m, manyLayers(3)...), httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		return testing.AllocsPerRun(1000, func() {
			clear(w.Header())
			handler.ServeHTTP(w, r)
		})
	}
	assert.InDelta(t, allocations(nil), allocations(metrics.New(nil)), 0)
}

// BenchmarkOverhead serves requests with and without metrics in alternating
// batches, so that a noisy machine slows both alike, and reports the medians.
func BenchmarkOverhead(b *testing.B) {
	const batch = 1000
	for _, layers := range []int{1, 3, 5} {
		b.Run(fmt.Sprint("layers=", layers), func(b *testing.B) {
			m := metrics.New(nil)
			handlers := [2]http.Handler{newHandler(b, nil, manyLayers(layers)...), newHandler(b, m, manyLayers(layers)...)}
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
			var bare, added []time.Duration
			for b.Loop() {
				var spent [2]time.Duration
				for i, handler := range handlers {
					start := time.Now()
					for range batch {
						clear(w.Header())
						handler.ServeHTTP(w, r)
					}
					spent[i] = time.Since(start)
				}
				bare, added = append(bare, spent[0]), append(added, spent[1]-spent[0])
			}
			series, _ := scrape(b, m)
			require.InDelta(b, b.N*batch, series["requests_total allowed"], 0)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(median(bare))/batch, "bare-ns/request")
			b.ReportMetric(float64(median(added))/batch, "added-ns/request")
		})
	}
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}
