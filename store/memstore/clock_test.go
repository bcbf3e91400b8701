package memstore

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
)

// A wrong offset is what a step of the wall clock leaves behind.

func TestClockFollowsAStepForward(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c clock
		c.start()
		c.offset.Add(-int64(time.Hour))
		time.Sleep(time.Second)
		assert.Equal(t, time.Now().UnixMicro(), c.now())
	})
}

func TestAStepBackIsFollowedSlowlyAndCreditsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := New(Config{})
		store.clock.offset.Add(int64(2 * time.Second))
		l, err := limiter.New(store, "steady", limiter.TokenBucket(1, time.Millisecond))
		require.NoError(t, err)

		var last time.Time
		for range 210_000 {
			res, err := l.Allow(t.Context(), "key")
			require.NoError(t, err)
			if res.Time().Before(last) {
				t.Fatalf("time went back from %v to %v", last, res.Time())
			}
			last = res.Time()
			time.Sleep(time.Millisecond)
		}
		assert.Equal(t, time.Now().UnixMicro(), store.clock.now())
	})
}
