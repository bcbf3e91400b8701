package memstore_test

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/memstore"
	"github.com/ratelayer/ratelayer/store/storetest"
)

func TestConformance(t *testing.T) {
	for name, maxEntries := range map[string]int{"default": 0, "one shard": 4000} {
		t.Run(name, func(t *testing.T) {
			storetest.Run(t, storetest.Subject{
				Synctest: true,
				New: func(*testing.T) (limiter.Store, func(time.Duration)) {
					return memstore.New(memstore.Config{MaxEntries: maxEntries}), time.Sleep
				},
			})
		})
	}
}

// keys is a numbered family of keys under one limit.
type keys struct {
	t       *testing.T
	limiter *limiter.Limiter
	count   int
	prefix  string
}

func newKeys(t *testing.T, store limiter.Store, name string, count int, limit limiter.Limit) keys {
	l, err := limiter.New(store, name, limit)
	require.NoError(t, err)
	return keys{t: t, limiter: l, count: count}
}

// newFamily returns keys that share one layer with every other family.
func newFamily(t *testing.T, store limiter.Store, name string, count int, limit limiter.Limit) keys {
	k := newKeys(t, store, "families", count, limit)
	k.prefix = name
	return k
}

func (k keys) key(i int) string { return k.prefix + strconv.Itoa(i) }

// spend charges each key, and returns how many had room.
func (k keys) spend(cost int) (allowed int) {
	for i := range k.count {
		res, err := k.limiter.AllowN(k.t.Context(), k.key(i), cost)
		if err != nil {
			k.t.Error(err)
		} else if res.Allowed {
			allowed++
		}
	}
	return allowed
}

// kept returns how many keys the store still knows.
func (k keys) kept() (kept int) {
	for i := range k.count {
		res, err := k.limiter.Peek(k.t.Context(), k.key(i))
		require.NoError(k.t, err)
		if res.Remaining < res.Limit {
			kept++
		}
	}
	return kept
}

func heapInUse() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestNothingIsLostBelowTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 50_000})
		callers := newKeys(t, store, "callers", 50_000, limiter.TokenBucket(1, time.Hour))
		assert.Equal(t, 50_000, callers.spend(1))
		assert.Zero(t, callers.spend(1))
		assert.Equal(t, memstore.Stats{Keys: 50_000}, store.Stats())
	})
}

func TestSweepingKeepsLiveKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 30_000})
		lasting := newKeys(t, store, "lasting", 5000, limiter.TokenBucket(1, time.Hour))
		lasting.spend(1)
		for round := range 20 {
			newKeys(t, store, fmt.Sprint("brief", round), 5000, limiter.TokenBucket(1, time.Second)).spend(1)
			time.Sleep(3 * time.Second)
		}
		assert.Zero(t, lasting.spend(1))
		assert.Equal(t, memstore.Stats{Keys: 5000}, store.Stats())
	})
}

func TestExpiredKeysGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 20_000})
		live := newFamily(t, store, "live", 10_000, limiter.AnchoredWindow(1000, time.Hour))
		live.spend(1)
		newFamily(t, store, "expired", 10_000, limiter.AnchoredWindow(1, time.Second)).spend(1)
		time.Sleep(time.Second)

		newFamily(t, store, "new", 9000, limiter.AnchoredWindow(1, time.Hour)).spend(1)
		assert.Equal(t, 10_000, live.kept())
		assert.Zero(t, store.Stats().Evictions)
	})
}

func TestAFloodEvictsWhatLosesLeast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 20_000})
		limit := limiter.AnchoredWindow(100, time.Minute)
		halfUsed := newFamily(t, store, "half-used", 1000, limit)
		halfUsed.spend(50)
		longLived := newFamily(t, store, "long-lived", 1000, limiter.AnchoredWindow(100, 24*time.Hour))
		longLived.spend(1)
		refused := newFamily(t, store, "refused", 1000, limit)
		refused.spend(100)
		refused.spend(1)

		slots := newFamily(t, store, "slots", 1, limiter.InFlight(1000))
		slot, err := slots.limiter.Reserve(t.Context(), slots.key(0), 1)
		require.NoError(t, err)

		assert.Equal(t, 100_000, newFamily(t, store, "flood", 100_000, limit).spend(1))
		assert.Equal(t, 1, slots.kept())
		require.NoError(t, slot.Release(t.Context()))
		assert.Equal(t, 1000, halfUsed.kept())
		assert.Equal(t, 1000, longLived.kept())
		stats := store.Stats()
		assert.LessOrEqual(t, stats.Keys, 20_000)
		assert.EqualValues(t, 103_000-stats.Keys, stats.Evictions)

		newFamily(t, store, "spent", 100_000, limiter.AnchoredWindow(1, limiter.MaxPeriod)).spend(1)
		assert.Zero(t, refused.spend(1), "refused keys outlast even spent ones")
	})
}

func TestTheCapHoldsWhenEveryKeyIsRefused(t *testing.T) {
	for _, maxEntries := range []int{1, 100, 20_000} {
		store := memstore.New(memstore.Config{MaxEntries: maxEntries})
		l, err := limiter.New(store, "refused", limiter.TokenBucket(1, time.Hour))
		require.NoError(t, err)
		for i := range 3 * 40_000 {
			_, err := l.Allow(t.Context(), strconv.Itoa(i/3))
			require.NoError(t, err)
		}
		assert.LessOrEqual(t, store.Stats().Keys, maxEntries)
	}
}

func TestAStoreFullOfRefusedKeysStillCountsNewOnes(t *testing.T) {
	store := memstore.New(memstore.Config{MaxEntries: 20_000})
	refused := newFamily(t, store, "refused", 20_000, limiter.TokenBucket(1, time.Hour))
	refused.spend(1)
	refused.spend(1)
	newcomers := newFamily(t, store, "newcomers", 1000, limiter.TokenBucket(5, time.Hour))
	newcomers.spend(1)
	assert.Greater(t, newcomers.kept(), 500, "each pass takes one shard's newcomers, and refused keys with them")
}

func TestLogEntriesCountTowardsTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 10_000})
		logs := newKeys(t, store, "logs", 500, limiter.SlidingLog(1000, time.Hour))
		for range 200 {
			logs.spend(1)
			time.Sleep(time.Millisecond)
		}
		entries := 0
		for i := range logs.count {
			res, err := logs.limiter.Peek(t.Context(), strconv.Itoa(i))
			require.NoError(t, err)
			entries += res.Limit - res.Remaining
		}
		assert.LessOrEqual(t, entries, 10_000)
		assert.Greater(t, entries, 5000)
		assert.Positive(t, store.Stats().Evictions)
	})
}

func TestConcurrentFloodsLeaveRefusedKeysRefused(t *testing.T) {
	store := memstore.New(memstore.Config{MaxEntries: 10_000})
	refused := newFamily(t, store, "refused", 100, limiter.TokenBucket(1, time.Hour))
	refused.spend(1)
	refused.spend(1)
	var wg sync.WaitGroup
	for i := range 4 {
		flood := newFamily(t, store, fmt.Sprint(i, "flood"), 20_000, limiter.SlidingLog(5, time.Hour))
		wg.Go(func() { flood.spend(1) })
		wg.Go(func() { store.Stats() })
	}
	wg.Wait()
	assert.Zero(t, refused.spend(1))
	assert.LessOrEqual(t, store.Stats().Keys, 10_000)
}

func TestMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := heapInUse()
		store := memstore.New(memstore.Config{})
		assert.Less(t, heapInUse()-before, 64<<10, "an empty store")

		long := newKeys(t, store, "long", 0, limiter.TokenBucket(5, time.Minute))
		for i := range 20 {
			_, err := long.limiter.Allow(t.Context(), strings.Repeat("k", 1<<20)+strconv.Itoa(i))
			require.NoError(t, err)
		}
		assert.Less(t, heapInUse()-before, 96<<10, "twenty keys of 1 MB")

		newKeys(t, store, "flood", 200_000, limiter.TokenBucket(1, time.Minute)).spend(1)
		assert.Less(t, (heapInUse()-before)/200_000, 56, "bytes a key")

		newKeys(t, store, "logs", 50_000, limiter.SlidingLog(5, time.Minute)).spend(1)
		time.Sleep(2 * time.Minute)
		assert.Less(t, heapInUse()-before, 256<<10, "after the flood, with no request since")
		runtime.KeepAlive(store)
	})
}

// A table is emptiest just after it has grown, so the average is over many sizes.
func TestAKeyTakes48BytesOnAverage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const step, steps = 50_000, 12
		before := heapInUse()
		store := memstore.New(memstore.Config{})
		newFamily(t, store, "first", 6*step, limiter.TokenBucket(1, time.Minute)).spend(1)
		sum := 0.0
		for i := range steps {
			newFamily(t, store, strconv.Itoa(i)+"-", step, limiter.TokenBucket(1, time.Minute)).spend(1)
			sum += float64(heapInUse()-before) / float64(store.Stats().Keys)
		}
		assert.LessOrEqual(t, sum/steps, 48.0)
		t.Logf("%.1f bytes a key", sum/steps)
	})
}

func TestDroppedStoresLeaveNothing(t *testing.T) {
	goroutines := runtime.NumGoroutine()
	var stores []weak.Pointer[memstore.Store]
	for i := range 1000 {
		store := memstore.New(memstore.Config{})
		count := 1
		if i%100 == 0 {
			count = 5000 // enough to start the timer
		}
		newKeys(t, store, "callers", count, limiter.TokenBucket(1, time.Hour)).spend(1)
		stores = append(stores, weak.Make(store))
	}
	runtime.GC()
	for _, store := range stores {
		require.Nil(t, store.Value())
	}
	assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines)
}

func TestManyChecksInOneDecision(t *testing.T) {
	store := memstore.New(memstore.Config{})
	checks := make([]limiter.Check, 1000)
	for i := range checks {
		checks[i] = limiter.Check{Layer: strconv.Itoa(i), Limit: limiter.TokenBucket(1001-i, 24*time.Hour), Cost: 1}
	}
	results := make([]limiter.Result, len(checks))
	for range 3 {
		require.NoError(t, store.Decide(t.Context(), checks, results))
	}
	assert.False(t, results[999].Allowed)
	assert.Equal(t, 999, results[0].Remaining)
}
