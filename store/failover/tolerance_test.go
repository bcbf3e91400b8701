package failover_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/timeline"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/memstore"
)

func tolerant(count int) limiter.Check {
	return check("layer", limiter.FixedWindow(count, time.Hour).WithTolerance(10))
}

func TestAToleranceIsDecidedHereAndReported(t *testing.T) {
	for _, limit := range everyAlgorithm(1000)[:6] {
		run(t, failover.Config{}, func(r *rig) {
			c := check("layer", limit.WithTolerance(10))
			for i := range 10 {
				result := r.decide(c)[0]
				assert.True(r, result.Allowed && !result.Degraded, limit)
				assert.Equal(r, 999-i, result.Remaining, limit)
			}
			assert.Zero(r, r.remote.calls.Load(), limit)
			time.Sleep(10 * time.Millisecond)
			synctest.Wait()
			assert.Equal(r, 10, r.remoteUsed(c), limit)
			assert.EqualValues(r, 1, r.remote.calls.Load(), limit)
			assert.Equal(r, 990, r.passes(2000, c), "one process alone is exact: %v", limit)
		})
	}
}

func TestWhatAToleranceDoesNotCoverAsksTheStore(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := tolerant(100)
		costly, peek := c, c
		costly.Cost, peek.Mode = 11, limiter.Peek
		assert.True(r, r.asks(costly))
		assert.True(r, r.asks(peek))
		assert.True(r, r.asks(c, hourly("exact", 5)))
		costly.Cost = 10
		assert.False(r, r.asks(costly))
		assert.Equal(r, 23, r.decide(c)[0].Used)
		assert.Equal(r, 23, r.remoteUsed(c), "the units held went ahead")
	})
}

func TestAToleranceLearnsOfOtherProcesses(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := tolerant(100)
		r.elsewhere(100, c)
		assert.Equal(r, 10, r.passes(50, c))
		assert.Equal(r, 110, r.remoteUsed(c), "the store records the excess")

		require.NoError(r, r.remote.counters.Reset(r.Context(), c))
		time.Sleep(time.Second)
		assert.Equal(r, 50, r.passes(50, c), "a refusal is not repeated for ever")
	})
}

// Each process refills its own mirror, and must not have the whole rate for that.
func TestProcessesShareTheRefillOfAFastBucket(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		const processes, tolerance = 4, 20
		c, passed := check("bucket", limiter.TokenBucket(1000, time.Second).WithBurst(5).WithTolerance(tolerance)), 0
		var rigs []*rig
		for range processes {
			store, err := failover.New(r.remote, failover.Config{})
			require.NoError(r, err)
			rigs = append(rigs, &rig{T: r.T, store: store})
		}
		for range 2000 {
			for _, process := range rigs {
				passed += process.passes(1, c)
			}
			time.Sleep(time.Millisecond)
			synctest.Wait()
		}
		assert.LessOrEqual(r, passed, 2000+5+processes*tolerance)
		assert.Greater(r, passed, 1600, "a burst below what refills between two reports loses some of the rate")
	})
}

func TestUnconfirmedUnitsOutlastEviction(t *testing.T) {
	run(t, failover.Config{Local: memstore.Config{MaxEntries: 100}}, func(r *rig) {
		c, other := tolerant(3), hourly("layer", 1)
		r.passes(2, c)
		for i := range 2000 {
			other.Key = strconv.Itoa(i)
			r.passes(2, other)
		}
		assert.Equal(r, 1, r.passes(5, c))
	})
}

func TestAToleranceFailsClosedInAnOutage(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := tolerant(100)
		c.OnFailure = limiter.FailClosed
		r.remote.down.Store(true)
		assert.Equal(r, 10, r.passes(10, c))
		_, err := r.try(c)
		require.ErrorIs(r, err, limiter.ErrUnavailable)
	})
}

func TestARefundUnderATolerance(t *testing.T) {
	for _, limit := range everyAlgorithm(1000)[:6] {
		run(t, failover.Config{}, func(r *rig) {
			c := check("layer", limit.WithTolerance(10))
			r.elsewhere(5, c)
			time.Sleep(time.Second)
			early, late := r.decide(c), r.decide(c)
			require.NoError(r, r.refund(c, early))
			r.flush()
			assert.Equal(r, 6, r.remoteUsed(c), limit)
			require.NoError(r, r.refund(c, late))
			r.flush()
			assert.Equal(r, 5, r.remoteUsed(c), limit)
		})
	}
}

func TestABlockReachesACallerWhoseRequestsAreRefunded(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := tolerant(100)
		c.Mode = limiter.Provisional
		require.NoError(r, limiter.NewGroup(r.remote.counters).Block(r.Context(), c, time.Hour))
		passed := 0
		for range 1000 {
			res := r.decide(c)
			if res[0].Allowed {
				passed++
				time.Sleep(2 * time.Millisecond)
				require.NoError(r, r.refund(c, res))
			}
			time.Sleep(time.Second)
		}
		assert.LessOrEqual(r, passed, 10, "calls %d", r.remote.calls.Load())
	})
}

// A shardedStore keeps each layer on a shard with a clock of its own.
type shardedStore struct {
	limiter.Store
	mu     sync.Mutex
	shards map[string]*timeline.Reference
	last   time.Time
}

func (s *shardedStore) on(layer string, work func(limiter.Store) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, shard := range s.shards {
		shard.Advance(time.Since(s.last))
	}
	s.last = time.Now()
	return work(s.shards[layer])
}

func (s *shardedStore) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	return s.on(checks[0].Layer, func(shard limiter.Store) error { return shard.Decide(ctx, checks, results) })
}

func (s *shardedStore) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	return s.on(checks[0].Layer, func(shard limiter.Store) error { return shard.Settle(ctx, checks, results) })
}

func TestAnotherShardsClockDoesNotFreeTheTolerance(t *testing.T) {
	for _, skew := range []time.Duration{0, 4 * time.Millisecond, 50 * time.Millisecond, 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			now := time.Now()
			store, err := failover.New(&shardedStore{last: now, shards: map[string]*timeline.Reference{
				"layer": timeline.NewReference(now), "other": timeline.NewReference(now.Add(skew)),
			}}, failover.Config{})
			require.NoError(t, err)
			r, passed := &rig{T: t, store: store}, 0
			for range 2995 { // one window of the counter's own shard
				r.decide(hourly("other", 1e9))
				passed += r.passes(1, check("layer", limiter.FixedWindow(100, 3*time.Second).WithTolerance(10)))
				time.Sleep(time.Millisecond)
				synctest.Wait()
			}
			assert.LessOrEqual(t, passed, 110, skew)
		})
	}
}
