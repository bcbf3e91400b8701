package failover_test

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/memstore"
)

func everyAlgorithm(count int) []limiter.Limit {
	return []limiter.Limit{
		limiter.FixedWindow(count, time.Hour), limiter.AnchoredWindow(count, time.Hour), limiter.Monthly(count, time.UTC),
		limiter.SlidingWindow(count, time.Hour), limiter.TokenBucket(count, 100*time.Hour), limiter.SlidingLog(count, time.Hour),
		limiter.InFlight(count).WithLease(time.Hour),
	}
}

func TestAnOutageGoesOnFromTheLastAnswer(t *testing.T) {
	for _, limit := range everyAlgorithm(300) {
		run(t, failover.Config{}, func(r *rig) {
			c := check("layer", limit)
			r.elsewhere(200, c)
			for range 70 {
				r.decide(c)
				time.Sleep(time.Second)
			}
			r.outage()
			assert.Equal(r, 30, r.passes(100, c), limit)
			r.heal()
			assert.Equal(r, 300, r.remoteUsed(c), limit)
			assert.Equal(r, failover.OutboxStats{}, r.store.Stats().Outbox, limit)
		})
	}
}

func TestTheWaitInAnOutageIsTheStoresOwn(t *testing.T) {
	for _, limit := range everyAlgorithm(3)[:6] {
		run(t, failover.Config{}, func(r *rig) {
			c := check("layer", limit)
			time.Sleep(7 * time.Minute)
			r.passes(3, c)
			time.Sleep(5 * time.Minute)
			r.outage()
			got, want := r.decide(c)[0], r.elsewhere(1, c)
			assert.InDelta(r, want.RetryAfter, got.RetryAfter, float64(time.Microsecond), limit)
			time.Sleep(got.RetryAfter)
			assert.True(r, r.decide(c)[0].Allowed, limit)
		})
	}
}

func TestLockoutsAndCreditStandInAnOutage(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		login, quota := check("login", limiter.FixedWindow(2, time.Minute).WithLockout(time.Hour)), hourly("quota", 2)
		r.passes(3, login)
		require.NoError(r, limiter.NewGroup(r.store).Grant(r.Context(), quota, 3))
		r.outage()
		time.Sleep(30 * time.Minute)
		locked := r.decide(login)[0]
		assert.True(r, locked.Locked && locked.Degraded)
		assert.Equal(r, 30*time.Minute, locked.RetryAfter)
		assert.Equal(r, 5, r.passes(10, quota))
	})
}

func TestAStaleAnswerIsLeftOut(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := hourly("layer", 3)
		r.remote.replyDelay.Store(int64(100 * time.Millisecond))
		go r.decide(c)
		synctest.Wait()
		r.remote.replyDelay.Store(0)
		time.Sleep(time.Millisecond)
		r.passes(2, c)
		time.Sleep(time.Second)
		r.outage()
		assert.Zero(r, r.passes(3, c))
	})
}

func TestAFloodDoesNotTakeAnotherLayersStateFromTheMirror(t *testing.T) {
	run(t, failover.Config{Local: memstore.Config{MaxEntries: 1000}}, func(r *rig) {
		spent, flood := check("month", limiter.Monthly(1, time.UTC)), hourly("ip", 5)
		r.decide(spent)
		for i := range 10_000 {
			flood.Key = strconv.Itoa(i)
			r.decide(flood)
		}
		assert.LessOrEqual(r, r.store.Stats().Local.Keys, 1000)
		r.outage()
		assert.Zero(r, r.passes(1, spent))
	})
}

func TestNoCheckOvertakesWhatWasSpentInABlip(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := check("login", limiter.AnchoredWindow(5, time.Hour).WithLockout(time.Hour))
		r.remote.down.Store(true)
		r.remote.delay.Store(int64(30 * time.Millisecond))
		r.together(10, c)
		r.remote.down.Store(false)
		var passed atomic.Int32
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() { passed.Add(int32(r.passes(1, c))) })
		}
		wg.Wait()
		assert.Zero(r, passed.Load())
	})
}

func TestABusyCounterIsSharedAgainAfterABlip(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := hourly("layer", 1_000_000)
		r.remote.delay.Store(int64(40 * time.Millisecond))
		r.remote.down.Store(true)
		time.AfterFunc(100*time.Millisecond, func() { r.remote.down.Store(false) })
		var wg sync.WaitGroup
		for i := range 1000 {
			wg.Go(func() { assert.True(r, !r.decide(c)[0].Degraded || i < 600, "request %d", i) })
			time.Sleep(time.Millisecond)
		}
		wg.Wait()
		r.flush()
		assert.Equal(r, 1000, r.remoteUsed(c))
	})
}
