package metrics_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/metrics"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/memstore"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

type embedding struct{ limiter.Store }

// forwarding hides its store, and derives a context in Reset as a tracer would.
type forwarding struct{ next limiter.Store }

func (s forwarding) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	return s.next.Decide(ctx, checks, results)
}

func (s forwarding) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	return s.next.Settle(ctx, checks, results)
}

func (s forwarding) Reset(ctx context.Context, check limiter.Check) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return s.next.Reset(ctx, check)
}

// resetting is a store with a Reset of the test's choice.
type resetting struct {
	limiter.Store
	reset func(context.Context, limiter.Check) error
}

func (s resetting) Reset(ctx context.Context, check limiter.Check) error { return s.reset(ctx, check) }

func wrapped(store limiter.Store) map[string]limiter.Store {
	return map[string]limiter.Store{
		"embedded":   embedding{store},
		"forwarded":  forwarding{store},
		"three deep": forwarding{&embedding{forwarding{store}}},
	}
}

// sameSeriesWhenWrapped returns the series of the bare store.
func sameSeriesWhenWrapped(t *testing.T, store limiter.Store) map[string]float64 {
	t.Helper()
	want, _ := scrape(t, metrics.New(store))
	for name, wrapper := range wrapped(store) {
		got, _ := scrape(t, metrics.New(wrapper))
		assert.Equal(t, want, got, name)
	}
	return want
}

func sendTraffic(t *testing.T, store limiter.Store) {
	handler := newHandler(t, metrics.New(store), middleware.Layer{Name: "a", Limit: perDay(1)})
	for range 20 {
		get(t.Context(), handler, "/")
	}
}

func TestWrappedMemoryStore(t *testing.T) {
	store := memstore.New(memstore.Config{})
	sendTraffic(t, store)
	assert.Equal(t, map[string]float64{"memory_keys": 1}, sameSeriesWhenWrapped(t, store))
}

func TestWrappedStoreInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := newOtherStore()
		remote.err = errors.New("down")
		store, err := failover.New(remote, failover.Config{Logger: silent})
		require.NoError(t, err)
		sendTraffic(t, store)
		series := sameSeriesWhenWrapped(t, store)
		assert.Positive(t, series["store_breaker_open"])
		assert.Positive(t, series["store_errors_total"])
	})
}

func TestWrappedRedisStoreIsFoundWithoutCallingRedis(t *testing.T) {
	server := miniredis.RunT(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()
	store, err := redisstore.New(client, redisstore.Config{
		Namespace: "test", Failover: failover.Config{Timeout: time.Minute, Remember: time.Minute, Logger: silent},
	})
	require.NoError(t, err)
	sendTraffic(t, store)
	commands := server.CommandCount()
	assert.Positive(t, sameSeriesWhenWrapped(t, store)["store_remembered_refusals_total"])
	assert.Equal(t, commands, server.CommandCount())
}

func TestOnlyTheFirstScrapeCallsReset(t *testing.T) {
	for name, reset := range map[string]func() error{
		"succeeds": func() error { return nil },
		"fails":    func() error { return errors.New("down") },
		"panics":   func() error { panic("not implemented") },
	} {
		t.Run(name, func(t *testing.T) {
			var calls atomic.Int64
			m := metrics.New(resetting{reset: func(_ context.Context, check limiter.Check) error {
				calls.Add(1)
				if err := check.Limit.Validate(); err != nil {
					t.Errorf("a store is promised a valid limit: %v", err)
				}
				return reset()
			}})
			assert.Zero(t, calls.Load())
			for range 3 {
				series, _ := scrape(t, m)
				assert.Empty(t, series)
			}
			assert.EqualValues(t, 1, calls.Load())
		})
	}
}

func TestAStoreWithStatsIsNotProbed(t *testing.T) {
	type withStats struct {
		resetting
		statsOf
	}
	store := memstore.New(memstore.Config{})
	sendTraffic(t, store)
	series, _ := scrape(t, metrics.New(withStats{resetting{reset: func(context.Context, limiter.Check) error {
		t.Error("Reset was called")
		return nil
	}}, store}))
	assert.Equal(t, map[string]float64{"memory_keys": 1}, series)
}

type statsOf interface{ Stats() memstore.Stats }

func TestASlowWrapperDoesNotHoldUpTheScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		sendTraffic(t, store)
		m := metrics.New(resetting{store, func(ctx context.Context, check limiter.Check) error {
			time.Sleep(time.Minute)
			return store.Reset(ctx, check)
		}})
		start := time.Now()
		series, _ := scrape(t, m)
		assert.Equal(t, 250*time.Millisecond, time.Since(start))
		assert.Empty(t, series)

		time.Sleep(time.Minute)
		series, _ = scrape(t, m)
		assert.Equal(t, map[string]float64{"memory_keys": 1}, series, "the late answer")
	})
}
