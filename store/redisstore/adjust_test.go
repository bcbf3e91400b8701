package redisstore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
)

func TestGrantEndsARememberedRefusal(t *testing.T) {
	cfg := exact()
	cfg.Failover.Remember = time.Minute
	store, check := newStore(t, redistest.Start(t).Client(), cfg), hourly("layer", "", "key", 1)
	for range 3 {
		decide(t, store, check)
	}
	require.EqualValues(t, 1, store.Stats().Remembered)

	require.NoError(t, limiter.NewGroup(store).Grant(t.Context(), check, 2))
	for _, want := range []bool{true, true, false} {
		assert.Equal(t, want, decide(t, store, check)[0].Allowed)
	}
}

func TestGrantAndBlockFailDuringAnOutage(t *testing.T) {
	server := redistest.Start(t)
	cfg := exact()
	cfg.Failover.Timeout = 200 * time.Millisecond
	store, check := newStore(t, server.Client(), cfg), hourly("layer", "", "key", 1)
	server.Kill()

	group := limiter.NewGroup(store)
	require.ErrorIs(t, group.Grant(t.Context(), check, 2), limiter.ErrUnavailable)
	require.ErrorIs(t, group.Block(t.Context(), check, time.Hour), limiter.ErrUnavailable)
	result := decide(t, store, check)[0]
	assert.True(t, result.Degraded && result.Allowed, "the block took no effect in this process")
	assert.Equal(t, 1, result.Limit, "the grant took no effect in this process")
}
