package limiter_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/memstore"
)

var tenASecond = limiter.TokenBucket(10, time.Second).WithBurst(1)

// inTurn starts work, and returns once it has finished or is waiting.
func inTurn(wg *sync.WaitGroup, work func()) {
	wg.Go(work)
	synctest.Wait()
}

func TestWaitersPassInOrderAndSeldomAskTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		store := spyOn(func(context.Context) error { calls.Add(1); return nil })
		var wg sync.WaitGroup
		began := time.Now()
		for i := range 1000 {
			l := named(t, store, "test", tenASecond) // the queue is the counter's, not the limiter's
			inTurn(&wg, func() {
				if assert.NoError(t, l.Wait(t.Context(), "key")) {
					assert.Equal(t, time.Duration(i)*100*time.Millisecond, time.Since(began))
				}
			})
		}
		wg.Wait()
		assert.LessOrEqual(t, calls.Load(), int64(1001))
	})
}

func TestACostlyWaiterGetsItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.TokenBucket(10, time.Second).WithBurst(2))
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		go func() {
			for l.Wait(ctx, "key") == nil {
				continue
			}
		}()
		synctest.Wait()
		began := time.Now()
		require.NoError(t, l.WaitN(ctx, "key", 2))
		assert.Equal(t, 300*time.Millisecond, time.Since(began))
	})
}

func TestAWaiterWhoCannotPassInTimeIsToldAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := newLimiter(t, tenASecond), time.Now()
		var wg sync.WaitGroup
		for range 10 {
			inTurn(&wg, func() { assert.NoError(t, l.Wait(t.Context(), "key")) })
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, l.Wait(ctx, "key"), context.DeadlineExceeded)
		require.ErrorIs(t, l.WaitN(t.Context(), "key", 2), limiter.ErrNever)
		assert.Zero(t, time.Since(began))
		wg.Wait()
	})
}

func TestAUserWhoWaitsDoesNotHoldUpTheirTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		group, began := limiter.NewGroup(store), time.Now()
		tenant, user := named(t, store, "tenant", tenASecond), named(t, store, "user", limiter.AnchoredWindow(1, time.Minute))
		var wg sync.WaitGroup
		for _, step := range []struct {
			user  string
			after time.Duration
		}{{"ann", 0}, {"ann", time.Minute}, {"bob", 100 * time.Millisecond}, {"bob", time.Minute + 100*time.Millisecond}, {"cy", 200 * time.Millisecond}} {
			inTurn(&wg, func() {
				if assert.NoError(t, group.Wait(t.Context(), tenant.Check("acme", 1), user.Check(step.user, 1))) {
					assert.Equal(t, step.after, time.Since(began), step.user)
				}
			})
		}
		wg.Wait()
	})
}

func TestUnitsThatComeBackWakeTheHead(t *testing.T) {
	for name, giveBack := range map[string]func(context.Context, *limiter.Limiter, *limiter.Reservation) error{
		"refund": func(ctx context.Context, _ *limiter.Limiter, r *limiter.Reservation) error { return r.Release(ctx) },
		"reset": func(ctx context.Context, l *limiter.Limiter, _ *limiter.Reservation) error {
			return l.Reset(ctx, "key")
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, began := newLimiter(t, limiter.AnchoredWindow(3, time.Hour)), time.Now()
			all := reserve(t, l, 3)
			var wg sync.WaitGroup
			for range 3 {
				inTurn(&wg, func() { assert.NoError(t, l.Wait(t.Context(), "key")) })
			}
			time.Sleep(time.Second)
			require.NoError(t, giveBack(t.Context(), l, all))
			wg.Wait()
			assert.Equal(t, time.Second, time.Since(began), name)
		})
	}
}

func TestAQueueKeepsUpWithALimitOnASlowStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := spyOn(func(context.Context) error { time.Sleep(2 * time.Millisecond); return nil })
		l, began := named(t, store, "test", limiter.TokenBucket(2000, time.Second).WithBurst(100)), time.Now()
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() {
				for range 200 {
					assert.NoError(t, l.Wait(t.Context(), "key"))
				}
			})
		}
		wg.Wait()
		assert.Less(t, time.Since(began), 5100*time.Millisecond)
	})
}

func TestAWaiterOnTwoBusyCountersGetsItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		a, b := named(t, store, "a", tenASecond), named(t, store, "b", tenASecond)
		ctx, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		for _, l := range []*limiter.Limiter{a, b} {
			go func() {
				for l.Wait(ctx, "key") == nil {
					continue
				}
			}()
			time.Sleep(50 * time.Millisecond)
		}
		require.NoError(t, limiter.NewGroup(store).Wait(ctx, a.Check("key", 1), b.Check("key", 1)))
	})
}

func TestWaitersOnTwoLimitsSeldomAskTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		store := spyOn(func(context.Context) error { calls.Add(1); return nil })
		pace, window := named(t, store, "pace", tenASecond), named(t, store, "window", limiter.FixedWindow(5, time.Second))
		var wg sync.WaitGroup
		began := time.Now()
		for range 500 {
			inTurn(&wg, func() {
				assert.NoError(t, limiter.NewGroup(store).Wait(t.Context(), pace.Check("key", 1), window.Check("key", 1)))
			})
		}
		wg.Wait()
		assert.Less(t, time.Since(began), 100*time.Second)
		assert.Less(t, calls.Load(), int64(3*500))
	})
}

func TestAHigherLimitDoesNotQueueBehindALowerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, began := memstore.New(memstore.Config{}), time.Now()
		var wg sync.WaitGroup
		for range 2 {
			inTurn(&wg, func() {
				assert.NoError(t, named(t, store, "plan", limiter.FixedWindow(1, time.Hour)).Wait(t.Context(), "key"))
			})
		}
		require.NoError(t, named(t, store, "plan", limiter.FixedWindow(1000, time.Hour)).Wait(t.Context(), "key"))
		assert.Zero(t, time.Since(began))
		wg.Wait()
	})
}

func TestAWaiterWhoLeavesDuringACallIsChargedNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := named(t, spyOn(func(context.Context) error { time.Sleep(time.Second); return nil }), "test", limiter.AnchoredWindow(5, time.Hour))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		require.ErrorIs(t, l.Wait(ctx, "key"), context.Canceled)
		time.Sleep(time.Minute)
		assert.Equal(t, 5, remaining(t, l, "key"))
	})
}

func TestAQueueIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		check := named(t, store, "slots", limiter.InFlight(1)).Check("key", 1)
		check.MaxDelay = time.Hour
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		var refused atomic.Int64
		for range 1 + 10_000 + 7 {
			wg.Go(func() {
				if r, err := limiter.NewGroup(store).Reserve(ctx, check); err == nil && !r.Allowed {
					refused.Add(1)
				} else if err == nil {
					<-ctx.Done()
					assert.NoError(t, r.Release(ctx))
				}
			})
		}
		synctest.Wait()
		assert.EqualValues(t, 7, refused.Load())
		cancel()
		wg.Wait()
		time.Sleep(time.Second) // for the timer that renews slots
	})
}

// Whatever the mix of limits, costs and patience, every waiter ends in time, and
// is charged exactly if it passes.
func TestRandomWaiters(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			store := memstore.New(memstore.Config{})
			limits := []limiter.Limit{
				limiter.TokenBucket(7, time.Second).WithBurst(3), limiter.FixedWindow(3, time.Second/2), limiter.SlidingWindow(5, time.Second),
				limiter.SlidingLog(4, time.Second).WithLockout(time.Second), limiter.InFlight(3),
			}
			total := named(t, store, "total", limiter.AnchoredWindow(1000, time.Hour))
			var wg sync.WaitGroup
			var passed atomic.Int64
			for range 40 {
				checks, longest := []limiter.Check{total.Check("all", 1)}, time.Duration(0)
				for _, i := range r.Perm(len(limits))[:1+r.IntN(3)] {
					c := named(t, store, fmt.Sprint("layer", i), limits[i]).Check(fmt.Sprint(r.IntN(2)), 1+r.IntN(2))
					c.MaxDelay = time.Duration(r.IntN(4)) * time.Second
					checks, longest = append(checks, c), max(longest, c.MaxDelay)
				}
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				time.AfterFunc(time.Duration(r.IntN(8000))*time.Millisecond, cancel)
				wg.Go(func() {
					began := time.Now()
					reservation, err := limiter.NewGroup(store).Reserve(ctx, checks...)
					assert.LessOrEqual(t, time.Since(began), longest+50*time.Millisecond, "seed %d", seed)
					if err == nil && reservation.Allowed {
						passed.Add(1)
						time.Sleep(300 * time.Millisecond)
						assert.NoError(t, reservation.Settle(ctx))
					} else if err == nil {
						assert.Positive(t, reservation.RetryAfter, "seed %d", seed)
					}
				})
				time.Sleep(time.Duration(r.IntN(3)) * 40 * time.Millisecond)
			}
			wg.Wait()
			assert.Equal(t, 1000-int(passed.Load()), remaining(t, total, "all"), "seed %d", seed)
			assert.Zero(t, limiter.QueuesInUse(), "seed %d", seed)
			time.Sleep(10 * time.Second)
		})
	}
}
