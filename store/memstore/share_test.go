package memstore_test

import (
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/race"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/memstore"
)

func decide(t *testing.T, store limiter.Store, checks ...limiter.Check) []limiter.Result {
	results := make([]limiter.Result, len(checks))
	assert.NoError(t, store.Decide(t.Context(), checks, results))
	return results
}

// bystanders fills five layers with 200 keys each, of the kinds that are worth
// keeping. The function it returns asserts that they are all as they were.
func bystanders(t *testing.T, store limiter.Store) (assertUntouched func()) {
	const count = 200
	monthly, login := limiter.Monthly(1000, time.UTC), limiter.AnchoredWindow(5, 15*time.Minute).WithLockout(time.Hour)
	layers := []struct {
		name      string
		limit     limiter.Limit
		costs     []int
		remaining int
		locked    bool
	}{
		{"quota 10% used", monthly, []int{100}, 900, false},
		{"quota 99% used", monthly, []int{990}, 10, false},
		{"4 logins in 5", login, []int{4}, 1, false},
		{"locked out", login, []int{5, 1}, 0, true},
		{"live slot", limiter.InFlight(2), []int{1}, 1, false},
	}
	for _, l := range layers {
		for _, cost := range l.costs {
			for i := range count {
				decide(t, store, limiter.Check{Layer: l.name, Key: strconv.Itoa(i), Limit: l.limit, Cost: cost})
			}
		}
	}
	return func() {
		for _, l := range layers {
			kept := 0
			for i := range count {
				r := decide(t, store, limiter.Check{Layer: l.name, Key: strconv.Itoa(i), Limit: l.limit, Mode: limiter.Peek})[0]
				if r.Remaining == l.remaining && r.Locked == l.locked {
					kept++
				}
			}
			assert.Equal(t, count, kept, l.name)
		}
	}
}

func TestAFloodCostsOtherLayersNothing(t *testing.T) {
	const maxEntries = 8000
	floodKeys := 3 * maxEntries
	if race.Enabled {
		floodKeys = maxEntries
	}
	limits := []limiter.Limit{
		limiter.FixedWindow(2, limiter.MaxPeriod), limiter.AnchoredWindow(2, limiter.MaxPeriod),
		limiter.SlidingWindow(2, limiter.MaxPeriod), limiter.TokenBucket(2, limiter.MaxPeriod),
		limiter.SlidingLog(2, limiter.MaxPeriod), limiter.Daily(2, time.UTC), limiter.Monthly(2, time.UTC),
	}
	floods := []struct {
		name     string
		requests int
		lockout  time.Duration
	}{{"used", 1, 0}, {"spent", 2, 0}, {"refused", 3, 0}, {"locked out", 3, limiter.MaxPeriod}}

	for _, limit := range limits {
		for _, flood := range floods {
			t.Run(fmt.Sprint(limit.Algorithm(), "/", flood.name), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					store := memstore.New(memstore.Config{MaxEntries: maxEntries})
					assertUntouched := bystanders(t, store)
					refused := newFamily(t, store, "refused", 50, limit)
					refused.spend(2)
					refused.spend(1)

					check := limiter.Check{Layer: "families", Limit: limit.WithLockout(flood.lockout), Cost: 1}
					for i := range floodKeys * flood.requests {
						check.Key = strconv.Itoa(i / flood.requests)
						decide(t, store, check)
					}
					assertUntouched()
					stats := store.Stats()
					assert.Positive(t, stats.Evictions)
					assert.LessOrEqual(t, stats.Keys, maxEntries)
					if flood.requests <= limit.Count() {
						assert.Equal(t, 50, refused.kept(), "the flooded layer's refused keys go last")
					}
				})
			})
		}
	}
}

func TestAFloodOfLogsAtTheDefaultCap(t *testing.T) {
	if race.Enabled {
		t.Skip("slow under the race detector, and it has only one goroutine")
	}
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		assertUntouched := bystanders(t, store)
		assert.Equal(t, 400_000, newKeys(t, store, "flood", 400_000, limiter.SlidingLog(1, time.Hour)).spend(1))
		assertUntouched()
		assert.Positive(t, store.Stats().Evictions)
	})
}

func TestConcurrentFloodsCostOtherLayersNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 20_000})
		assertUntouched := bystanders(t, store)
		var wg sync.WaitGroup
		for flood := range 4 {
			wg.Go(func() {
				for i := range 10_000 {
					key := fmt.Sprint(flood, "/", i)
					decide(t, store,
						limiter.Check{Layer: "logs", Key: key, Limit: limiter.SlidingLog(1, time.Hour), Cost: 1},
						limiter.Check{Layer: "buckets", Key: key, Limit: limiter.TokenBucket(1, time.Hour), Cost: 1})
				}
			})
			wg.Go(func() { store.Stats() })
		}
		wg.Wait()
		assertUntouched()
		assert.LessOrEqual(t, store.Stats().Keys, 20_000)
	})
}

func TestTwoFloodsEndUpWithEqualParts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 40_000})
		dear := newKeys(t, store, "dear", 60_000, limiter.AnchoredWindow(1, limiter.MaxPeriod))
		dear.spend(1)
		assert.Greater(t, dear.kept(), 39_000, "a lone layer may use the whole cap")

		cheap := newKeys(t, store, "cheap", 60_000, limiter.AnchoredWindow(1000, time.Minute))
		cheap.spend(1)
		assert.InDelta(t, 20_000, dear.kept(), 1000)
		assert.InDelta(t, 20_000, cheap.kept(), 1000)
	})
}

func TestTheLargestLayerGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 20_000})
		newKeys(t, store, "small", 1, limiter.AnchoredWindow(1, time.Hour)).spend(1)
		aboveItsShare := newKeys(t, store, "middling", 8000, limiter.AnchoredWindow(1000, time.Minute))
		aboveItsShare.spend(1)
		newKeys(t, store, "flood", 50_000, limiter.AnchoredWindow(1, time.Hour)).spend(1)
		assert.Equal(t, 8000, aboveItsShare.kept())
	})
}

func TestExpiredKeysDoNotCostALayerItsLiveOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 20_000})
		live := newFamily(t, store, "live", 10_000, limiter.AnchoredWindow(1000, time.Minute))
		live.spend(1)
		newFamily(t, store, "expired", 1000, limiter.AnchoredWindow(1, time.Second)).spend(1)
		flood := newKeys(t, store, "flood", 9000, limiter.AnchoredWindow(1, time.Hour))
		flood.spend(1)
		time.Sleep(time.Second)

		flood.count = 30_000
		flood.spend(1)
		assert.Equal(t, 10_000, live.kept())
	})
}

// The flooded layer has only a few keys in each shard here, so that a shard often
// has nothing but refused ones.
func TestAThousandLayersKeepExactlyTheirShares(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const share = 40
		store := memstore.New(memstore.Config{MaxEntries: 1000 * share})
		var layers []keys
		for i := range 999 {
			layers = append(layers, newKeys(t, store, fmt.Sprint("layer", i), share, limiter.AnchoredWindow(1000, time.Minute)))
			layers[i].spend(1)
		}
		limit := limiter.AnchoredWindow(1, time.Hour)
		refused := newFamily(t, store, "refused", 5, limit)
		refused.spend(1)
		refused.spend(1)
		newFamily(t, store, "flood", 500, limit).spend(1)

		for i, layer := range layers {
			require.Equal(t, share, layer.kept(), "layer %d", i)
		}
		assert.Equal(t, 5, refused.kept())
		assert.LessOrEqual(t, store.Stats().Keys, 1000*share)
	})
}

func TestLiveSlotsStandOutsideTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 1000})
		quotas := newKeys(t, store, "quotas", 1000, limiter.Monthly(1000, time.UTC))
		quotas.spend(1)
		for _, wantAllowed := range []bool{true, false} {
			for i := range 5000 {
				slot := limiter.Check{Layer: "slots", Key: strconv.Itoa(i), Limit: limiter.InFlight(1), Cost: 1}
				require.Equal(t, wantAllowed, decide(t, store, slot)[0].Allowed)
			}
		}
		assert.Equal(t, memstore.Stats{Keys: 6000}, store.Stats())
	})
}

func TestFinishedSlotsAreReclaimed(t *testing.T) {
	slots := func(t *testing.T, store limiter.Store, count int, finish func(limiter.Check, []limiter.Result)) {
		for i := range count {
			check := limiter.Check{Layer: "slots", Key: strconv.Itoa(i), Limit: limiter.InFlight(1).WithLease(time.Second), Cost: 1}
			finish(check, decide(t, store, check))
		}
	}
	t.Run("released, beside a full layer", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			store := memstore.New(memstore.Config{MaxEntries: 100_000})
			newKeys(t, store, "quotas", 100_000, limiter.Monthly(1000, time.UTC)).spend(1)
			before, most, released := heapInUse(), 0, 0
			slots(t, store, 60_000, func(check limiter.Check, results []limiter.Result) {
				check.Cost = 0
				require.NoError(t, store.Settle(t.Context(), []limiter.Check{check}, results))
				if released++; released%10_000 == 0 {
					most = max(most, heapInUse())
				}
			})
			assert.Less(t, most-before, 2<<20)
			assert.Equal(t, memstore.Stats{Keys: 100_000}, store.Stats())
		})
	})
	t.Run("abandoned", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			store, before := memstore.New(memstore.Config{MaxEntries: 100}), heapInUse()
			slots(t, store, 50_000, func(limiter.Check, []limiter.Result) { time.Sleep(2 * time.Millisecond) })
			assert.Less(t, heapInUse()-before, 512<<10, "500 are live at a time")

			slots(t, store, 50_000, func(limiter.Check, []limiter.Result) {})
			time.Sleep(11 * time.Second)
			assert.Less(t, heapInUse()-before, 128<<10, "after a burst, with no request since")
			runtime.KeepAlive(store)
		})
	})
}

func TestALogLargerThanTheCapDoesNotEvictItself(t *testing.T) {
	for maxEntries, count := range map[int]int{100: 1000, 5000: 6000} {
		synctest.Test(t, func(t *testing.T) {
			store := memstore.New(memstore.Config{MaxEntries: maxEntries})
			quotas := newKeys(t, store, "quotas", 20, limiter.Monthly(1000, time.UTC))
			quotas.spend(1)
			log := newKeys(t, store, "log", 1, limiter.SlidingLog(count, 24*time.Hour))
			allowed := 0
			for i := range count + 100 {
				allowed += log.spend(1)
				decide(t, store, limiter.Check{Layer: "slots", Key: strconv.Itoa(i), Limit: limiter.InFlight(1), Cost: 1})
				time.Sleep(time.Second) // long enough for the store to tidy itself many times
			}
			assert.Equal(t, count, allowed)
			assert.Equal(t, 20, quotas.kept())
		})
	}
}

func TestADecisionKeepsAllItsKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 3})
		for round := range 20 {
			checks := make([]limiter.Check, 30)
			for i := range checks {
				checks[i] = limiter.Check{Layer: strconv.Itoa(i % 4), Key: fmt.Sprint(round, "/", i), Limit: limiter.SlidingLog(5, time.Hour), Cost: 1}
			}
			results := decide(t, store, checks...)
			time.Sleep(time.Second)
			for i := range checks {
				checks[i].Cost = 2 // the extra unit is a new entry in each log
			}
			require.NoError(t, store.Settle(t.Context(), checks, results))
			for _, r := range decide(t, store, checks...) {
				require.Equal(t, 1, r.Remaining)
			}
			require.Equal(t, len(checks), store.Stats().Keys, "the keys of earlier rounds are gone")
		}
	})
}

func TestTheCheapestKeySurvivesItsOwnWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 100})
		newFamily(t, store, "spent", 100, limiter.AnchoredWindow(1, time.Hour)).spend(1)
		cheapest := newFamily(t, store, "cheapest", 1, limiter.AnchoredWindow(1000, time.Second))
		cheapest.spend(1)
		assert.Equal(t, 1, cheapest.kept())
		assert.LessOrEqual(t, store.Stats().Keys, 100)
	})
}

// BenchmarkFloodAtTheCap fills every layer to its share, and then floods one.
func BenchmarkFloodAtTheCap(b *testing.B) {
	for _, layers := range []int{1, 2, 10, 1000} {
		b.Run(fmt.Sprint(layers, "-layers"), func(b *testing.B) {
			store, keys := memstore.New(memstore.Config{}), 0
			checks := []limiter.Check{{Limit: limiter.TokenBucket(1000, limiter.MaxPeriod), Cost: 1}}
			results := make([]limiter.Result, 1)
			addKey := func(layer int) {
				keys++
				checks[0].Layer, checks[0].Key = strconv.Itoa(layer), strconv.Itoa(keys)
				if err := store.Decide(b.Context(), checks, results); err != nil || !results[0].Allowed {
					b.Fatal("a new key was refused")
				}
			}
			for i := range memstore.DefaultMaxEntries {
				addKey(i % layers)
			}
			for b.Loop() {
				addKey(0)
			}
		})
	}
}

func TestCreditOutlastsAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{MaxEntries: 1000})
		flood := newKeys(t, store, "month", 3000, limiter.Monthly(100, time.UTC))
		require.NoError(t, flood.limiter.Grant(t.Context(), "customer", 5000))
		flood.spend(1)
		res, err := flood.limiter.Peek(t.Context(), "customer")
		require.NoError(t, err)
		assert.Equal(t, 5100, res.Remaining)
	})
}
