package failover_test

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/memstore"
)

func TestUnitsAreSummedAndLapseWithTheirWindow(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		minute, hour := check("minute", limiter.FixedWindow(100, time.Minute)), hourly("hour", 100)
		r.outage()
		for _, n := range []int{30, 7} {
			time.Sleep(time.Minute)
			r.passes(n, minute)
			r.passes(n, hour)
		}
		time.Sleep(2 * time.Second)
		assert.Equal(r, failover.OutboxStats{Entries: 2, Age: 62 * time.Second}, r.store.Stats().Outbox)
		r.heal()
		assert.Equal(r, []int{7, 37}, []int{r.remoteUsed(minute), r.remoteUsed(hour)})
	})
}

func TestABucketReportsOnlyWhatHasNotRefilled(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := check("bucket", limiter.TokenBucket(10, 100*time.Second))
		r.outage()
		r.passes(5, c)
		for range 60 {
			time.Sleep(10 * time.Second)
			require.Equal(r, 1, r.passes(1, c))
		}
		r.heal()
		assert.Equal(r, 5, r.remoteUsed(c))
	})
}

func TestLocalLockoutsAndChargedRefusalsReachTheStore(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		login, counted := check("login", limiter.SlidingLog(2, time.Minute).WithLockout(time.Hour)), hourly("counted", 2)
		counted.Mode = limiter.ChargeRefused
		r.outage()
		r.passes(5, login)
		r.passes(5, counted)
		time.Sleep(10 * time.Minute)
		r.heal()
		assert.Equal(r, 50*time.Minute-2*time.Second, r.elsewhere(1, login).RetryAfter)
		assert.Equal(r, 5, r.remoteUsed(counted))
	})
}

func TestRefundsArriveWhereverTheChargeWasMade(t *testing.T) {
	for _, limit := range everyAlgorithm(10) {
		run(t, failover.Config{}, func(r *rig) {
			c := check("layer", limit)
			before := r.decide(c)
			r.outage()
			unsent, reported := r.decide(c), r.decide(c)
			r.decide(c)
			require.NoError(r, r.refund(c, before))
			require.NoError(r, r.refund(c, unsent))
			assert.Equal(r, 8, unsent[0].Remaining, limit)
			r.heal()
			assert.Equal(r, 2, r.remoteUsed(c), limit)

			require.NoError(r, r.refund(c, reported))
			r.flush()
			assert.Equal(r, 1, r.remoteUsed(c), limit)
		})
	}
}

func TestAFailedSettlementIsNotRepeatedOnAStoreWithoutMarks(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := hourly("layer", 5)
		first, second := r.decide(c), r.decide(c)
		r.remote.down.Store(true)
		require.ErrorIs(r, r.refund(c, first), limiter.ErrUnavailable)
		r.heal()
		require.NoError(r, r.refund(c, first))
		assert.Equal(r, 2, r.remoteUsed(c))
		assert.EqualValues(r, 1, r.store.Stats().Outbox.Dropped)
		assert.Contains(r, r.log.String(), "dropped")

		gone, cancel := context.WithCancel(r.Context())
		cancel()
		c.Cost = 0
		require.NoError(r, r.store.Settle(gone, []limiter.Check{c}, second))
		r.heal()
		assert.Equal(r, 1, r.remoteUsed(c), "hanging up does not stop a refund")
	})
}

func TestEntriesGoAheadOfNewChecks(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := hourly("layer", 1)
		r.remote.down.Store(true)
		require.Equal(r, 1, r.passes(1, c))
		r.remote.down.Store(false)
		next := r.decide(c)[0]
		assert.False(r, next.Allowed || next.Degraded)
	})
}

func TestASlotIsKeptThroughAnOutage(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		l, err := limiter.New(r.store, "slot", limiter.InFlight(1))
		require.NoError(r, err)
		slot := l.Check("key", 1)
		held, err := l.Reserve(r.Context(), "key", 1)
		require.NoError(r, err)
		r.outage()
		time.Sleep(5 * time.Minute)
		assert.Zero(r, r.passes(1, slot), "its renewals went to the mirror")
		r.heal()
		for range 5 {
			assert.Equal(r, 1, r.remoteUsed(slot))
			time.Sleep(time.Minute + time.Millisecond)
		}
		require.NoError(r, held.Release(r.Context()))
		r.heal()
		assert.Zero(r, r.remoteUsed(slot))
	})
}

func TestALateRenewalIsNotUndone(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		slot := check("slot", limiter.InFlight(1))
		held, renewal := r.decide(slot), slot
		renewal.Mode = limiter.Renew
		time.Sleep(10 * time.Second)
		r.remote.replyDelay.Store(int64(300 * time.Millisecond))
		require.NoError(r, r.store.Settle(r.Context(), []limiter.Check{renewal}, held))
		r.remote.replyDelay.Store(0)
		for range 290 {
			time.Sleep(100 * time.Millisecond)
			require.False(r, r.elsewhere(1, slot).Allowed)
		}
		require.NoError(r, r.refund(slot, held))
		r.heal()
		assert.Zero(r, r.remoteUsed(slot))
	})
}

func TestAChargeInAnOutageReachesTheStore(t *testing.T) {
	for _, policy := range []limiter.FailurePolicy{limiter.CountLocally, limiter.FailOpen, limiter.FailClosed} {
		run(t, failover.Config{}, func(r *rig) {
			c, tab := hourly("tokens", 100), limiter.NewGroup(r.store).NewTab()
			c.OnFailure = policy
			tab.Checks = append(tab.Checks, c)
			_, err := tab.Decide(r.Context())
			require.NoError(r, err)
			r.outage()
			left, err := tab.Charge(r.Context(), 0, 40)
			assert.Equal(r, policy == limiter.FailClosed, err != nil)
			assert.True(r, left.Degraded)
			assert.Equal(r, 59, left.Remaining)
			r.heal()
			assert.Equal(r, 41, r.remoteUsed(c))
		})
	}
}

func TestFlushSaysWhatIsLeft(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		r.flush()
		c := hourly("layer", 5)
		r.outage()
		r.passes(2, c)
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		err := r.store.Flush(ctx)
		require.ErrorIs(r, err, context.DeadlineExceeded)
		require.ErrorContains(r, err, "1 entries")

		r.remote.down.Store(false)
		r.flush()
		assert.Equal(r, 2, r.remoteUsed(c))
	})
}

func TestAnIdleStoreStopsProbingOnceNothingMatters(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		r.outage()
		r.decide(check("layer", limiter.FixedWindow(5, time.Minute)))
		time.Sleep(2 * time.Minute)
		calls := r.remote.calls.Load()
		time.Sleep(time.Hour)
		assert.Equal(r, calls, r.remote.calls.Load())
		assert.Equal(r, failover.OutboxStats{}, r.store.Stats().Outbox, "what lapses is not dropped")
	})
}

func TestALongOutageWithEverNewKeysIsBounded(t *testing.T) {
	const capacity = 5000
	run(t, failover.Config{Local: memstore.Config{MaxEntries: capacity}}, func(r *rig) {
		month, flood := check("month", limiter.Monthly(10, time.UTC)), check("flood", limiter.AnchoredWindow(5, time.Hour))
		r.outage()
		var heaps []uint64
		for second := range 600 {
			month.Key = strconv.Itoa(second)
			r.decide(month)
			for i := range 200 {
				flood.Key = strings.Repeat("x", i*i/10) + strconv.Itoa(second)
				r.decide(flood)
			}
			time.Sleep(time.Second)
			synctest.Wait()
			if stats := r.store.Stats(); second%100 == 99 {
				assert.LessOrEqual(r, stats.Outbox.Entries, capacity)
				assert.LessOrEqual(r, stats.Local.Keys, capacity)
				heaps = append(heaps, heapInUse())
			}
		}
		assert.Less(r, heaps[5], heaps[0]+1<<20, heaps)
		assert.Greater(r, r.store.Stats().Outbox.Dropped, uint64(100_000))

		r.heal()
		assert.Zero(r, r.store.Stats().Outbox.Entries)
		for second := range 600 {
			month.Key = strconv.Itoa(second)
			require.Equal(r, 1, r.remoteUsed(month), "what matters longest is kept")
		}
	})
}

func heapInUse() uint64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestUnsettledChargesStartNoLockout(t *testing.T) {
	for _, limit := range everyAlgorithm(3)[:6] {
		// The charges are made before an outage or in it, and settled in it or after it.
		for _, order := range []string{"charge fail try refund heal", "fail charge heal try refund", "fail charge try refund heal"} {
			run(t, failover.Config{}, func(r *rig) {
				c := check("login", limit.WithLockout(24*time.Hour))
				c.Mode = limiter.Provisional
				var held [][]limiter.Result
				for step := range strings.FieldsSeq(order) {
					switch step {
					case "charge":
						held = append(held, r.decide(c), r.decide(c), r.decide(c))
					case "fail":
						r.outage()
					case "heal":
						r.heal()
					case "try":
						assert.False(r, r.decide(c)[0].Locked, "%v: %s", limit, order)
					case "refund":
						for _, charge := range held {
							require.NoError(r, r.refund(c, charge))
						}
					}
				}
				r.flush()
				assert.True(r, r.elsewhere(1, c).Allowed, "%v: %s", limit, order)
			})
		}
	}
}

func TestChargesThatStandDoStartALockout(t *testing.T) {
	for _, limit := range everyAlgorithm(2)[:6] {
		run(t, failover.Config{}, func(r *rig) {
			c := check("login", limit.WithLockout(24*time.Hour))
			c.Mode = limiter.Provisional
			r.outage()
			early, late := r.decide(c), r.decide(c)
			require.NoError(r, r.store.Settle(r.Context(), []limiter.Check{c}, early))
			r.heal()
			require.NoError(r, r.store.Settle(r.Context(), []limiter.Check{c}, late))
			r.flush()
			got := r.elsewhere(1, c)
			assert.True(r, got.Locked && got.Used == 2, "%v: %+v", limit, got)
		})
	}
}

func TestAStreamsUnitsAreSummed(t *testing.T) {
	for _, policy := range []limiter.FailurePolicy{limiter.CountLocally, limiter.FailOpen} {
		run(t, failover.Config{}, func(r *rig) {
			c, tab := hourly("tokens", 10_000), limiter.NewGroup(r.store).NewTab()
			c.OnFailure, c.Mode = policy, limiter.Provisional
			tab.Checks = append(tab.Checks, c)
			_, err := tab.Decide(r.Context())
			require.NoError(r, err)
			r.outage()
			tab.SetCost(0, 10)
			require.NoError(r, tab.Settle(r.Context()))
			for range 1000 {
				_, err = tab.Charge(r.Context(), 0, 1)
				require.NoError(r, err)
			}
			assert.Equal(r, 2, r.store.Stats().Outbox.Entries)

			r.heal()
			left, err := tab.Charge(r.Context(), 0, 100)
			require.NoError(r, err)
			assert.False(r, left.Degraded, "the blip is over")
			assert.Equal(r, 1110, r.remoteUsed(c))
		})
	}
}

func TestLongKeysDoNotEmptyTheOutbox(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := check("layer", limiter.AnchoredWindow(10, time.Hour))
		r.outage()
		for i := range 1000 {
			c.Key = strconv.Itoa(i)
			r.decide(c)
		}
		for i := range 55 {
			time.Sleep(time.Second)
			c.Key = strings.Repeat("x", 1e6) + strconv.Itoa(i)
			r.decide(c)
		}
		r.heal()
		kept := 0
		for i := range 1000 {
			c.Key = strconv.Itoa(i)
			kept += r.remoteUsed(c)
		}
		assert.Equal(r, 1000, kept)
	})
}

func TestARefundOutlivesTheUnitsBeforeIt(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := check("layer", limiter.FixedWindow(10, 5*time.Second))
		first := r.decide(c)
		r.outage()
		r.decide(c)
		time.Sleep(4600 * time.Millisecond)
		require.NoError(r, r.refund(c, first))
		time.Sleep(time.Minute)
		r.heal()
		time.Sleep(time.Hour)
		assert.Zero(r, r.store.Stats().Outbox)
	})
}
