package failover_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
)

func TestGrantEndsARememberedRefusal(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c, other := hourly("layer", 1), hourly("other", 10)
		r.passes(2, c)
		r.decide(other, c)
		require.False(r, r.asks(c) || r.asks(other, c), "both refusals are remembered")

		require.NoError(r, limiter.NewGroup(r.store).Grant(r.Context(), c, 3))
		assert.True(r, r.decide(other, c)[1].Allowed)
		assert.Equal(r, 2, r.passes(5, c))
	})
}

func TestBlockEndsARememberedRefusal(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := hourly("layer", 1)
		r.passes(2, c)
		require.False(r, r.asks(c))

		require.NoError(r, limiter.NewGroup(r.store).Block(r.Context(), c, 24*time.Hour))
		result := r.decide(c)[0]
		assert.True(r, result.Locked)
		assert.Equal(r, 24*time.Hour, result.RetryAfter)
	})
}

func TestGrantAndBlockFailDuringAnOutage(t *testing.T) {
	for _, policy := range []limiter.FailurePolicy{limiter.CountLocally, limiter.FailOpen, limiter.FailClosed} {
		run(t, failover.Config{}, func(r *rig) {
			group, c := limiter.NewGroup(r.store), hourly("layer", 2)
			c.OnFailure = policy
			r.remote.down.Store(true)
			for range 20 {
				require.ErrorIs(r, group.Grant(r.Context(), c, 3), limiter.ErrUnavailable)
				require.ErrorIs(r, group.Block(r.Context(), c, time.Hour), limiter.ErrUnavailable)
			}
			require.True(r, r.store.Stats().Degraded, "the later calls met an open breaker")
			assert.Equal(r, 2, r.passes(5, hourly("layer", 2)), "neither took effect in this process")
		})
	}
}
