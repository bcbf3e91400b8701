package limiter_test

import (
	"context"
	"errors"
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

func newLimiter(t *testing.T, limit limiter.Limit) *limiter.Limiter {
	l, err := limiter.New(memstore.New(memstore.Config{}), "test", limit)
	require.NoError(t, err)
	return l
}

func remaining(t *testing.T, l *limiter.Limiter, key string) int {
	res, err := l.Peek(t.Context(), key)
	require.NoError(t, err)
	return res.Remaining
}

func reserve(t *testing.T, l *limiter.Limiter, n int) *limiter.Reservation {
	r, err := l.Reserve(t.Context(), "key", n)
	require.NoError(t, err)
	return r
}

func TestNewNamesEveryFault(t *testing.T) {
	_, err := limiter.New(nil, "a{b}", limiter.Limit{})
	for _, cause := range []string{"store is nil", "may hold only letters", "no limit is set"} {
		require.ErrorContains(t, err, cause)
	}
}

func TestEveryMethodUsesTheSameCounter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.SlidingWindow(10, time.Minute))
		for _, key := range []string{"key", ""} {
			res, err := l.Allow(t.Context(), key)
			require.NoError(t, err)
			assert.Equal(t, 9, res.Remaining)
			assert.True(t, res.Time().Equal(time.Now()))
			res, err = l.WithFailurePolicy(limiter.FailClosed).AllowN(t.Context(), key, 4)
			require.NoError(t, err)
			assert.Equal(t, 5, res.Remaining)
		}
		require.NoError(t, l.Reset(t.Context(), "key"))
		assert.Equal(t, 10, remaining(t, l, "key"))
		assert.Equal(t, 5, remaining(t, l, ""))

		_, err := l.AllowN(t.Context(), "key", -1)
		require.ErrorContains(t, err, "negative")
	})
}

func TestUnlimited(t *testing.T) {
	l := newLimiter(t, limiter.Unlimited())
	res, err := l.AllowN(t.Context(), "key", limiter.MaxCount+1)
	require.NoError(t, err)
	assert.True(t, res.Allowed)
	require.NoError(t, reserve(t, l, 1).Release(t.Context()))
}

// failingStore embeds a store that offers a shortcut for Allow.
type failingStore struct{ *memstore.Store }

func (failingStore) Decide(_ context.Context, checks []limiter.Check, results []limiter.Result) error {
	results[0].Allowed = true
	if checks[0].OnFailure == limiter.FailClosed {
		return limiter.ErrUnavailable
	}
	return errors.New("down")
}

func TestAStoreErrorAllowsNothing(t *testing.T) {
	l, err := limiter.New(failingStore{memstore.New(memstore.Config{})}, "test", limiter.TokenBucket(5, time.Second))
	require.NoError(t, err)
	res, err := l.Allow(t.Context(), "key")
	require.EqualError(t, err, "down")
	assert.False(t, res.Allowed)
	require.ErrorIs(t, l.WithFailurePolicy(limiter.FailClosed).Wait(t.Context(), "key"), limiter.ErrUnavailable)
}

func TestAllowDoesNotAllocate(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector empties pools")
	}
	l, ctx := newLimiter(t, limiter.TokenBucket(100, time.Hour)), t.Context()
	assert.Zero(t, testing.AllocsPerRun(200, func() {
		_, _ = l.Allow(ctx, "key")
		_, _ = l.AllowN(ctx, "key", 2)
	}))
}

func TestWaitPacesWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := newLimiter(t, limiter.TokenBucket(10, time.Second).WithBurst(1)), time.Now()
		var wg sync.WaitGroup
		for range 21 {
			wg.Go(func() { assert.NoError(t, l.Wait(t.Context(), "key")) })
		}
		wg.Wait()
		assert.Equal(t, 2*time.Second, time.Since(began))
	})
}

func TestWaitGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := newLimiter(t, limiter.AnchoredWindow(2, time.Minute)), time.Now()
		require.ErrorIs(t, l.WaitN(t.Context(), "secret", 3), limiter.ErrNever)
		require.NoError(t, l.WaitN(t.Context(), "secret", 2))

		short, cancel := context.WithTimeout(t.Context(), 59*time.Second)
		defer cancel()
		err := l.Wait(short, "secret")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.NotContains(t, err.Error(), "secret")
		assert.Zero(t, time.Since(began))

		cancelled, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		require.ErrorIs(t, l.Wait(cancelled, "secret"), context.Canceled)
		assert.Equal(t, time.Second, time.Since(began))
		require.ErrorIs(t, l.Wait(cancelled, "other"), context.Canceled)
		assert.Equal(t, 2, remaining(t, l, "other"))
	})
}

func TestWaitStartsNoLockout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := newLimiter(t, limiter.TokenBucket(1, time.Second).WithLockout(time.Hour)), time.Now()
		for range 3 {
			require.NoError(t, l.Wait(t.Context(), "key"))
		}
		assert.Equal(t, 2*time.Second, time.Since(began))

		res, err := l.Allow(t.Context(), "key")
		require.NoError(t, err)
		require.True(t, res.Locked)
		require.NoError(t, l.Wait(t.Context(), "key"))
		assert.Equal(t, time.Hour+2*time.Second, time.Since(began), "but it sits one out")
	})
}

func TestAReservationIsSettledOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.FixedWindow(100, time.Minute))
		first, second, refused := reserve(t, l, 40), reserve(t, l, 40), reserve(t, l, 40)
		require.False(t, refused.Allowed)
		require.NoError(t, refused.Release(t.Context()))
		require.ErrorContains(t, first.Settle(t.Context(), -1), "negative")
		require.NoError(t, first.Settle(t.Context(), 10))
		require.NoError(t, first.Release(t.Context()))
		require.NoError(t, second.Settle(t.Context(), 65))
		assert.Equal(t, 25, remaining(t, l, "key"))
	})
}

func TestAReservationKeepsItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.InFlight(1))
		_, err := l.Allow(t.Context(), "key")
		require.ErrorContains(t, err, "needs Reserve")

		long := reserve(t, l, 1)
		time.Sleep(time.Hour)
		assert.False(t, reserve(t, l, 1).Allowed)
		require.NoError(t, long.Settle(t.Context(), 1))
		time.Sleep(15 * time.Second)
		assert.Equal(t, 1, remaining(t, l, "key"))
	})
}
