package limiter_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/memstore"
)

func named(t *testing.T, store limiter.Store, name string, limit limiter.Limit) *limiter.Limiter {
	l, err := limiter.New(store, name, limit)
	require.NoError(t, err)
	return l
}

// A spyStore is a memory store that is not known to be one. before runs ahead of
// each decision, and can fail it.
type spyStore struct {
	limiter.Store
	before func(ctx context.Context) error
}

func spyOn(before func(context.Context) error) *spyStore {
	return &spyStore{memstore.New(memstore.Config{}), before}
}

func (s *spyStore) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	if err := s.before(ctx); err != nil {
		return err
	}
	return s.Store.Decide(ctx, checks, results)
}

func TestAGroupChargesAllOrNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		group := limiter.NewGroup(store)
		free := named(t, store, "free", limiter.Unlimited())
		tenant := named(t, store, "tenant", limiter.AnchoredWindow(10, time.Hour))
		user := named(t, store, "user", limiter.AnchoredWindow(2, time.Minute))
		for i := range 5 {
			v, err := group.Allow(t.Context(), free.Check("acme", 1), tenant.Check("acme", 1), user.WithScope("acme").Check("ann", 1))
			require.NoError(t, err)
			assert.Equal(t, i < 2, v.Allowed)
			assert.Equal(t, 2, v.Tightest)
			assert.Equal(t, time.Duration(min(i, 1))*time.Minute, v.RetryAfter)
			assert.Equal(t, math.MaxInt, v.Results[0].Remaining)
		}
		assert.Equal(t, 8, remaining(t, tenant, "acme"))
		assert.Equal(t, 2, remaining(t, user, "ann"), "no scope is another counter")
		res, err := user.WithScope("acme").Allow(t.Context(), "ann")
		require.NoError(t, err)
		assert.False(t, res.Allowed)

		v, err := group.Allow(t.Context())
		require.NoError(t, err)
		assert.True(t, v.Allowed)
	})
}

func TestAGroupRefusesChecksThatCannotWork(t *testing.T) {
	store := memstore.New(memstore.Config{})
	user := named(t, store, "user", limiter.TokenBucket(5, time.Minute))
	for cause, checks := range map[string][]limiter.Check{
		"no limit is set": {{Layer: "bare", Key: "secret"}},
		"is negative":     {user.Check("secret", -1)},
		"one counter":     {user.Check("secret", 1), user.Check("secret", 2)},
		"needs Reserve":   {named(t, store, "slots", limiter.InFlight(1)).Check("secret", 1)},
	} {
		_, err := limiter.NewGroup(store).Allow(t.Context(), checks...)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "secret")
		require.ErrorContains(t, limiter.NewGroup(store).Wait(t.Context(), checks...), cause)
	}
	assert.Equal(t, 5, remaining(t, user, "secret"))
}

func TestAGroupReservation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		free := named(t, store, "free", limiter.Unlimited())
		tokens := named(t, store, "tokens", limiter.AnchoredWindow(100, 24*time.Hour))
		slots := named(t, store, "slots", limiter.InFlight(1))
		reserve := func() *limiter.GroupReservation {
			r, err := limiter.NewGroup(store).Reserve(t.Context(), free.Check("key", 1), tokens.Check("key", 10), slots.Check("key", 1))
			require.NoError(t, err)
			return r
		}

		first := reserve()
		time.Sleep(time.Hour)
		assert.False(t, reserve().Allowed, "the slot has been renewed")
		require.ErrorContains(t, first.Settle(t.Context(), 3), "1 costs for 3 checks")
		require.NoError(t, first.Settle(t.Context(), 50, 3, 1))
		require.NoError(t, first.Release(t.Context()))
		assert.Equal(t, 97, remaining(t, tokens, "key"))

		require.NoError(t, reserve().Release(t.Context()))
		assert.Equal(t, 97, remaining(t, tokens, "key"))
		require.NoError(t, reserve().Settle(t.Context()))
		assert.Equal(t, 87, remaining(t, tokens, "key"))
		assert.Equal(t, 1, remaining(t, slots, "key"))
	})
}

func TestFailurePoliciesOnAStoreWithoutFailover(t *testing.T) {
	down := errors.New("down")
	store := spyOn(func(context.Context) error { return down })
	local := named(t, store, "local", limiter.TokenBucket(5, time.Minute))
	open, closed := local.WithFailurePolicy(limiter.FailOpen), local.WithFailurePolicy(limiter.FailClosed)

	res, err := open.Allow(t.Context(), "key")
	require.NoError(t, err)
	assert.True(t, res.Allowed && res.Degraded)
	require.NoError(t, open.Wait(t.Context(), "key"))
	r := reserve(t, open, 1)
	assert.True(t, r.Allowed)
	require.NoError(t, r.Release(t.Context()))

	_, err = closed.Allow(t.Context(), "key")
	require.ErrorIs(t, err, limiter.ErrUnavailable)
	require.ErrorIs(t, err, down)
	_, err = limiter.NewGroup(store).Allow(t.Context(), open.Check("a", 1), local.Check("b", 1))
	assert.Equal(t, down, err)
}

func TestReserveOnAStoreThatHangs(t *testing.T) {
	for name, end := range map[string]func(context.Context) (context.Context, func()){
		"deadline": func(ctx context.Context) (context.Context, func()) { return context.WithTimeout(ctx, time.Second) },
		"cancelled": func(ctx context.Context) (context.Context, func()) {
			ctx, cancel := context.WithCancel(ctx)
			time.AfterFunc(time.Second, cancel)
			return ctx, cancel
		},
	} {
		for _, limit := range []limiter.Limit{limiter.InFlight(1), limiter.AnchoredWindow(1, time.Hour)} {
			synctest.Test(t, func(t *testing.T) {
				resume, began := make(chan struct{}), time.Now()
				l := named(t, spyOn(func(context.Context) error { <-resume; return nil }), "test", limit)
				ctx, cancel := end(t.Context())
				defer cancel()
				_, err := l.Reserve(ctx, "key", 1)
				require.ErrorIs(t, err, ctx.Err(), name)
				assert.Equal(t, time.Second, time.Since(began), name)

				close(resume)
				synctest.Wait()
				assert.Equal(t, 1, remaining(t, l, "key"), "%s: the late charge is stranded", name)
			})
		}
	}
}

func TestAStoresPanicReachesTheCallerOfReserve(t *testing.T) {
	l := named(t, spyOn(func(context.Context) error { panic("store") }), "test", limiter.InFlight(1))
	assert.PanicsWithValue(t, "store", func() { _, _ = l.Reserve(t.Context(), "key", 1) })
}
