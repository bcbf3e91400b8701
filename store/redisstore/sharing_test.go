package redisstore_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

// stampede has four replicas with 64 goroutines each make the same request ten
// times. It returns how many passed, and a store on the same counters.
func stampede(t *testing.T, newClient func() redis.UniversalClient, checks ...limiter.Check) (int, *redisstore.Store) {
	t.Helper()
	cfg := exact()
	var passed atomic.Int64
	var wg sync.WaitGroup
	for range 4 {
		store := newStore(t, newClient(), cfg)
		for range 64 {
			wg.Go(func() {
				results := make([]limiter.Result, len(checks))
				for range 10 {
					err := store.Decide(t.Context(), checks, results)
					if assert.NoError(t, err) && assert.False(t, results[0].Degraded) && admitted(checks, results) {
						passed.Add(1)
					}
				}
			})
		}
	}
	wg.Wait()
	return int(passed.Load()), newStore(t, newClient(), cfg)
}

// A disguised client hides its type, as a wrapper that adds tracing would.
type disguised struct{ redis.UniversalClient }

func disguise(start topology) topology {
	return func(t *testing.T) func() redis.UniversalClient {
		newClient := start(t)
		return func() redis.UniversalClient { return disguised{newClient()} }
	}
}

// oneNodeCluster is a cluster behind a plain client, as some hosts provide.
func oneNodeCluster(t *testing.T) func() redis.UniversalClient {
	server := redistest.StartLoneCluster(t)
	return func() redis.UniversalClient { return server.Client() }
}

func TestReplicasAdmitExactlyTheLimit(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]topology{"standalone": standalone, "cluster": cluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newClient := start(t)
			year := limiter.MaxPeriod
			for _, limit := range []limiter.Limit{
				limiter.AnchoredWindow(300, year), limiter.SlidingWindow(300, year), limiter.TokenBucket(300, year),
				limiter.SlidingLog(300, year), limiter.InFlight(300).WithLease(year),
			} {
				tenant, user := hourly("tenant", "", "north", 1000), hourly("user", "north", "ann", 0)
				user.Limit = limit
				passed, store := stampede(t, newClient, tenant, user)
				assert.Equal(t, 300, passed, limit)
				assert.Equal(t, 300, used(t, store, tenant), "refusals cost the tenant nothing")
			}
		})
	}
}

func TestAcrossSlots(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]topology{
		"cluster": cluster, "ring": ring, "disguised cluster": disguise(cluster), "CROSSSLOT": oneNodeCluster,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newClient := start(t)
			wide, narrow := hourly("wide", "", "everyone", 1000), hourly("narrow", "", "ann", 300)

			t.Run("never too many, and the refunds arrive", func(t *testing.T) {
				passed, store := stampede(t, newClient, wide, narrow)
				assert.Equal(t, 300, passed)
				awaitUsed(t, store, wide, 300)

				rival := hourly("rival", "", "bob", 300)
				passed, store = stampede(t, newClient, rival, narrow)
				assert.LessOrEqual(t, passed, 300)
				awaitUsed(t, store, rival, passed)
				awaitUsed(t, store, narrow, passed)
			})

			t.Run("a refusal reports the other layers unspent", func(t *testing.T) {
				store := newStore(t, newClient(), exact())
				last, shadow, counted := hourly("last", "", "a", 1), hourly("shadow", "", "b", 5), hourly("counted", "", "c", 5)
				shadow.Mode, counted.Mode = limiter.Shadow, limiter.ChargeRefused
				results := decide(t, store, last, shadow, counted, hourly("closed", "", "d", 0))
				assert.Equal(t, limiter.Result{Allowed: true, Limit: 1, Remaining: 1, Receipt: limiter.Receipt{At: results[0].Receipt.At}}, results[0])
				assert.Equal(t, 4, results[2].Remaining)
				assert.False(t, results[2].Receipt.Open)
				assert.Zero(t, used(t, store, last), "the next request does not overtake the refund")
				assert.Zero(t, used(t, store, shadow))
				assert.Equal(t, 1, used(t, store, counted))
			})

			t.Run("only charges that stand start a lockout", func(t *testing.T) {
				locking := hourly("locking", "", "ann", 0)
				locking.Limit = limiter.AnchoredWindow(2, time.Hour).WithLockout(2 * time.Hour)
				passed, store := stampede(t, newClient, locking, hourly("closed", "", "bob", 0))
				require.Zero(t, passed)
				awaitUsed(t, store, locking, 0)
				for _, want := range []bool{false, false, true} {
					assert.Equal(t, want, decide(t, store, locking, wide)[0].Locked)
				}
			})
		})
	}
}

func TestTenantsSpreadOverTheShards(t *testing.T) {
	t.Parallel()
	servers := redistest.StartCluster(t)
	store := newStore(t, servers.Client(), exact())
	for i := range 300 {
		decide(t, store, hourly("tenant", "", strconv.Itoa(i), 1))
	}
	for _, master := range servers.Masters {
		assert.Greater(t, master.Do("dbsize").Val(), int64(60))
	}
}

// A gate holds a client's script calls until it is opened.
type gate struct {
	calls atomic.Int64
	held  chan struct{}
}

func newGate(client redis.UniversalClient) *gate {
	g := &gate{held: make(chan struct{})}
	client.AddHook(hook(func(send func() error) error {
		g.calls.Add(1)
		<-g.held
		return send()
	}))
	return g
}

func (g *gate) open() { close(g.held) }

func TestWaitingRequestsShareCallsAndTheQueueIsBounded(t *testing.T) {
	const overflow = 100
	client := standalone(t)()
	g := newGate(client)
	store := newStore(t, client, exact())
	checks := make([]limiter.Check, 51) // five requests fill a call
	for i := range checks {
		checks[i] = hourly(strconv.Itoa(i), "", "key", 1_000_000)
	}
	fit := 3 + redisstore.MaxWaiting/len(checks) // three are being sent

	var local atomic.Int64
	var wg sync.WaitGroup
	for range fit + overflow {
		wg.Go(func() {
			results := make([]limiter.Result, len(checks))
			if assert.NoError(t, store.Decide(t.Context(), checks, results)) && results[0].Degraded {
				local.Add(1)
			}
		})
	}
	assert.Eventually(t, func() bool { return local.Load() >= overflow }, 9*time.Second, time.Millisecond)
	g.open()
	wg.Wait()

	require.NoError(t, store.Flush(t.Context()))
	assert.Less(t, g.calls.Load(), int64(fit/4))
	assert.Less(t, local.Load(), int64(2*overflow))
	assert.EqualValues(t, local.Load(), store.Stats().Late)
	assert.Equal(t, fit+overflow, used(t, store, checks[0]))
	assert.False(t, store.Stats().Degraded, "a full queue is not an outage")
}

func TestCancelledWhileWaiting(t *testing.T) {
	start := func(t *testing.T, c limiter.Check) (*redisstore.Store, *gate, []limiter.Result, <-chan error) {
		client := disguised{fake(t)()}
		g := newGate(client)
		store, results, done := newStore(t, client, exact()), make([]limiter.Result, 1), make(chan error, 1)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { done <- store.Decide(ctx, []limiter.Check{c}, results) }()
		require.Eventually(t, func() bool { return g.calls.Load() == 1 }, 10*time.Second, time.Millisecond)
		cancel()
		return store, g, results, done
	}

	t.Run("a plain request leaves, and still counts", func(t *testing.T) {
		check := hourly("plain", "", "key", 5)
		store, g, _, done := start(t, check)
		require.ErrorIs(t, <-done, context.Canceled)
		g.open()
		awaitUsed(t, store, check, 1)
		assert.Zero(t, store.Stats().Errors)
	})

	t.Run("an in-flight slot is not stranded", func(t *testing.T) {
		check := limiter.Check{Layer: "slot", Limit: limiter.InFlight(1), Cost: 1}
		store, g, results, done := start(t, check)
		g.open()
		require.NoError(t, <-done)
		require.NoError(t, store.Settle(t.Context(), withCost([]limiter.Check{check}, 0), results))
		assert.Zero(t, used(t, store, check))
	})
}

func TestShorterDeadlineOfTheCallerHolds(t *testing.T) {
	client := fake(t)()
	g := newGate(client)
	defer g.open()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	err := newStore(t, client, exact()).Decide(ctx, []limiter.Check{hourly("layer", "", "key", 1)}, make([]limiter.Result, 1))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NotErrorIs(t, err, limiter.ErrUnavailable)
}

func TestCallsThatRunLateChargeNothing(t *testing.T) {
	for name, late := range map[string]func(send func() error, wait func()) error{
		"the call is late":  func(send func() error, wait func()) error { wait(); return send() },
		"the reply is late": func(send func() error, wait func()) error { defer wait(); return send() },
	} {
		t.Run(name, func(t *testing.T) {
			server, cfg := redistest.Start(t), exact()
			slot := limiter.Check{Layer: "slot", Limit: limiter.InFlight(5), Cost: 1}
			observer := newStore(t, server.Client(), cfg)
			used(t, observer, slot) // loads the script

			client, gaveUp, sent := server.Client(), make(chan struct{}), make(chan struct{})
			var first sync.Once
			client.AddHook(ignoreDeadline{})
			client.AddHook(hook(func(send func() error) (err error) {
				delayed := false
				first.Do(func() {
					defer close(sent)
					delayed, err = true, late(send, func() { <-gaveUp; time.Sleep(5 * time.Millisecond) })
				})
				if delayed {
					return err
				}
				return send()
			}))
			cfg.Failover.Timeout = 0
			slot.OnFailure = limiter.FailOpen // so that Redis hears of no local charge
			assert.True(t, decide(t, newStore(t, disguised{client}, cfg), slot)[0].Degraded)
			close(gaveUp)
			<-sent
			awaitUsed(t, observer, slot, 0)
			if name == "the call is late" {
				assert.Empty(t, server.Info("commandstats", "cmdstat_set"), "the script wrote nothing")
			}
		})
	}
}

// ignoreDeadline makes a client send what is overdue, as a slow network would.
type ignoreDeadline struct{ hook }

func (ignoreDeadline) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { return next(context.WithoutCancel(ctx), cmd) }
}

func (ignoreDeadline) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
