package failover_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/memstore"
	"github.com/ratelayer/ratelayer/store/storetest"
)

func TestConformance(t *testing.T) {
	for name, down := range map[string]bool{"up": false, "down": true} {
		t.Run(name, func(t *testing.T) {
			storetest.Run(t, storetest.Subject{Synctest: true, New: func(t *testing.T) (limiter.Store, func(time.Duration)) {
				remote := &flaky{counters: memstore.New(memstore.Config{})}
				remote.down.Store(down)
				store, err := failover.New(remote, failover.Config{Remember: -1, Logger: slog.New(slog.DiscardHandler)})
				require.NoError(t, err)
				if down {
					return unmarked{store}, time.Sleep
				}
				return store, time.Sleep
			}})
		})
	}
}

// unmarked hides that a store's remote is down, so that its local counting can
// be held to the same rules.
type unmarked struct{ store *failover.Store }

func mark(results []limiter.Result, degraded bool) {
	for i := range results {
		results[i].Degraded = degraded
	}
}

func (u unmarked) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	defer mark(results, false)
	return u.store.Decide(ctx, checks, results)
}

func (u unmarked) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	mark(results, true)
	defer mark(results, false)
	return u.store.Settle(ctx, checks, results)
}

func (u unmarked) Reset(ctx context.Context, c limiter.Check) error {
	_ = u.store.Reset(ctx, c) // the remote half always fails
	return nil
}

func TestNewReportsEveryMistake(t *testing.T) {
	_, err := failover.New(nil, failover.Config{Timeout: -time.Second, Replicas: -1})
	for _, want := range []string{"store is nil", "Timeout -1s", "Replicas, -1"} {
		require.ErrorContains(t, err, want)
	}
	wrapped, err := failover.New(memstore.New(memstore.Config{}), failover.Config{})
	require.NoError(t, err)
	_, err = failover.New(wrapped, failover.Config{})
	require.ErrorContains(t, err, "already wrapped")
}

func TestWaitIsBounded(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{0: 250 * time.Millisecond, time.Second: time.Second} {
		run(t, failover.Config{Timeout: timeout}, func(r *rig) {
			r.remote.delay.Store(int64(time.Minute))
			for _, wait := range []time.Duration{want, want, want, 0} {
				start := time.Now()
				assert.True(r, r.decide(hourly(start.String(), 10))[0].Degraded)
				assert.Equal(r, wait, time.Since(start))
				synctest.Wait()
			}
		})
	}
}

func TestBreaker(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := hourly("layer", 1000)
		c.OnFailure = limiter.FailOpen // the outbox stays empty, so only requests probe
		for range 3 {                  // failures that are not in a row open nothing
			r.remote.down.Store(true)
			r.passes(2, c)
			r.remote.down.Store(false)
			assert.False(r, r.decide(c)[0].Degraded)
		}
		assert.Empty(r, r.log.String())

		r.remote.down.Store(true)
		r.passes(50, c)
		assert.Equal(r, failover.Stats{Degraded: true, Errors: 9, Local: memstore.Stats{Keys: 1}}, r.store.Stats())

		r.remote.delay.Store(int64(100 * time.Millisecond))
		for _, down := range []bool{true, true, false} {
			r.remote.down.Store(down)
			time.Sleep(250 * time.Millisecond)
			before := r.remote.calls.Load()
			r.together(20, c)
			assert.EqualValues(r, 1, r.remote.calls.Load()-before, "one probe at a time")
			assert.Equal(r, down, r.store.Stats().Degraded)
		}
		assert.False(r, r.decide(c)[0].Degraded)

		lines := strings.Split(strings.TrimSpace(r.log.String()), "\n")
		require.Len(r, lines, 2)
		assert.Regexp(r, `WARN.*is failing.*connection refused`, lines[0])
		assert.Regexp(r, `INFO.*is back.*after=1.05s`, lines[1])
		assert.NotContains(r, r.log.String(), c.Key)
	})
}

func TestProbesThatRequestsPromptOpenTheBreaker(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		r.remote.down.Store(true)
		for _, want := range []bool{false, false, true} {
			r.decide(hourly("layer", 10))
			assert.Equal(r, want, r.store.Stats().Degraded)
		}
	})
}

func TestOneSlowMomentIsCountedButIsNoOutage(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := hourly("layer", 1000)
		for _, pause := range []time.Duration{time.Second, time.Minute, 0} {
			r.remote.delay.Store(int64(300 * time.Millisecond))
			r.together(20, c)
			r.remote.delay.Store(0)
			assert.False(r, r.store.Stats().Degraded)
			time.Sleep(pause)
		}
		assert.EqualValues(r, 60, r.store.Stats().Late)
		assert.Equal(r, 2, strings.Count(r.log.String(), "missed the deadline"), "one line a minute")
		r.flush()
		time.Sleep(time.Second)
		assert.Equal(r, 60, r.remoteUsed(c), "each counts once")
	})
}

func TestCheck(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		r.remote.down.Store(true)
		for range 5 { // an open breaker does not hide the cause
			require.ErrorContains(r, r.store.Check(r.Context()), "connection refused")
		}
		r.remote.down.Store(false)
		r.remote.delay.Store(int64(time.Millisecond))
		require.NoError(r, r.store.Check(r.Context()))
		assert.Zero(r, r.remote.counters.Stats().Keys)
		assert.False(r, r.store.Stats().Degraded)

		r.remote.delay.Store(int64(time.Minute))
		start := time.Now()
		require.ErrorIs(r, r.store.Check(r.Context()), limiter.ErrUnavailable)
		assert.Equal(r, 10*time.Second, time.Since(start))
	})
}

func TestPolicies(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		r.remote.down.Store(true)
		local, open, closed := hourly("local", 2), hourly("open", 1), hourly("closed", 1)
		open.OnFailure, closed.OnFailure = limiter.FailOpen, limiter.FailClosed

		_, err := r.try(local, open, closed)
		require.ErrorIs(r, err, limiter.ErrUnavailable)
		require.ErrorContains(r, err, "connection refused")

		closed.Mode = limiter.Shadow
		uncounted := limiter.Result{Allowed: true, Degraded: true, Limit: 1, Remaining: 1, Receipt: limiter.Receipt{At: time.Now().UnixMicro()}}
		for _, want := range []bool{true, true, false} { // the error above charged nothing
			results := r.decide(open, local, closed)
			assert.Equal(r, []bool{want, true}, []bool{results[1].Allowed, results[1].Degraded})
			assert.Equal(r, uncounted, results[0])
			assert.Equal(r, uncounted, results[2])
		}
	})
}

func TestReplicasShareTheLimit(t *testing.T) {
	run(t, failover.Config{Replicas: 4}, func(r *rig) {
		assert.Equal(r, 10, r.passes(20, hourly("up", 10)))

		r.remote.down.Store(true)
		assert.Equal(r, 3, r.passes(20, hourly("ten", 10)))
		assert.Equal(r, 1, r.passes(20, hourly("one", 1)))
		assert.Zero(r, r.passes(20, hourly("none", 0)))

		bucket := check("bucket", limiter.TokenBucket(8, time.Minute).WithBurst(20))
		assert.Equal(r, 5, r.passes(20, bucket))
		time.Sleep(time.Minute)
		assert.Equal(r, 2, r.passes(20, bucket))

		for _, costly := range []limiter.Check{hourly("window", 10), check("tokens", limiter.TokenBucket(10, time.Hour))} {
			costly.Cost = 8
			charged := r.decide(costly)
			assert.True(r, charged[0].Allowed, "more than a share, but within the limit")
			assert.Positive(r, r.decide(costly)[0].RetryAfter)
			require.NoError(r, r.refund(costly, charged))
			assert.True(r, r.decide(costly)[0].Allowed)
			costly.Cost = 11
			assert.True(r, r.decide(costly)[0].Never)
		}
	})
}

func TestReplicasDivideWhatIsLeft(t *testing.T) {
	run(t, failover.Config{Replicas: 4}, func(r *rig) {
		c := hourly("layer", 100)
		r.passes(90, c)
		r.remote.down.Store(true)
		first := r.decide(c)[0]
		assert.Equal(r, []int{100, 2}, []int{first.Limit, first.Remaining})
		assert.Equal(r, 2, r.passes(20, c))
		r.heal()
		assert.Equal(r, 93, r.remoteUsed(c), "the store hears of the true units")
		assert.Equal(r, 7, r.passes(20, c))
	})
}

func TestLateChargesAreRefunded(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		plain, slot := hourly("plain", 5), check("slot", limiter.InFlight(5))
		r.remote.delay.Store(int64(time.Second))
		results := r.decide(plain, slot)
		assert.True(r, results[0].Degraded)
		r.remote.delay.Store(0)
		require.NoError(r, r.refund(slot, results[1:]))
		time.Sleep(2 * time.Second)
		assert.Equal(r, 1, r.remoteUsed(plain))
		assert.Zero(r, r.remoteUsed(slot))
	})
}

func TestCancellationIsNeitherFailureNorPass(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		slot := check("slot", limiter.InFlight(100))
		slot.OnFailure = limiter.FailOpen
		r.remote.delay.Store(int64(100 * time.Millisecond))
		for _, patience := range []time.Duration{0, 1, 2, 3, 4} {
			ctx, cancel := context.WithTimeout(r.Context(), patience*time.Millisecond)
			err := r.store.Decide(ctx, []limiter.Check{slot}, make([]limiter.Result, 1))
			cancel()
			require.ErrorIs(r, err, context.DeadlineExceeded)
			require.NotErrorIs(r, err, limiter.ErrUnavailable)
		}
		time.Sleep(time.Second)
		assert.Equal(r, failover.Stats{}, r.store.Stats())
		assert.Zero(r, r.remoteUsed(slot), "no slot is stranded")
	})
}

func TestResetClearsTheLocalCountToo(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := hourly("layer", 1)
		r.remote.down.Store(true)
		require.Equal(r, 1, r.passes(2, c))
		require.ErrorIs(r, r.store.Reset(r.Context(), c), limiter.ErrUnavailable)
		assert.Equal(r, 1, r.passes(2, c))
		r.heal()
		assert.Equal(r, 1, r.remoteUsed(c), "the unit from before the reset is not reported")
	})
}

type panicking struct{ limiter.Store }

func (panicking) Decide(context.Context, []limiter.Check, []limiter.Result) error {
	panic("ann@example.com")
}

func TestPanicOfTheRemoteIsAFailure(t *testing.T) {
	store, err := failover.New(panicking{}, failover.Config{})
	require.NoError(t, err)
	c := hourly("layer", 1)
	c.OnFailure = limiter.FailClosed
	err = store.Decide(t.Context(), []limiter.Check{c}, make([]limiter.Result, 1))
	require.ErrorIs(t, err, limiter.ErrUnavailable)
	require.ErrorContains(t, err, "panicked")
	assert.NotContains(t, err.Error(), c.Key)
}
