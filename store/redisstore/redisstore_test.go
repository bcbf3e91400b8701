package redisstore_test

import (
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

func TestNewReportsEveryMistake(t *testing.T) {
	_, err := redisstore.New((*redis.Client)(nil), redisstore.Config{Failover: failover.Config{Timeout: -1, Replicas: -2}})
	for _, want := range []string{"client is nil", "Namespace: a name is required", "Timeout", "Replicas"} {
		require.ErrorContains(t, err, want)
	}
	client := fake(t)()
	_, err = redisstore.New(client, redisstore.Config{Namespace: "{api}"})
	require.ErrorContains(t, err, "Namespace")
	_, err = redisstore.New(client, redisstore.Config{Namespace: "prod:docs-api"})
	require.NoError(t, err)
}

// A hook runs around each script call, whether alone or in a pipeline.
type hook func(send func() error) error

func (hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return h.ProcessPipelineHook(func(context.Context, []redis.Cmder) error { return next(ctx, cmd) })(ctx, []redis.Cmder{cmd})
	}
}

func (h hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if cmds[0].Name() != "evalsha" {
			return next(ctx, cmds)
		}
		return h(func() error { return next(ctx, cmds) })
	}
}

func countCalls(client redis.UniversalClient) *atomic.Int64 {
	calls := new(atomic.Int64)
	client.AddHook(hook(func(send func() error) error {
		calls.Add(1)
		return send()
	}))
	return calls
}

func TestOneCallDecidesAllLayers(t *testing.T) {
	client := fake(t)()
	calls := countCalls(client)
	store := newStore(t, client, exact())
	assert.Zero(t, client.PoolStats().Misses, "New does no I/O")
	decide(t, store, hourly("tenant", "", "north", 5), hourly("user", "north", "ann", 5), hourly("other", "", "x", 5))
	assert.EqualValues(t, 1, calls.Load())
}

func TestPanicOfAHookIsAFailedCall(t *testing.T) {
	for name, wrap := range map[string]func(redis.UniversalClient) redis.UniversalClient{
		"sent by the caller":     func(c redis.UniversalClient) redis.UniversalClient { return c },
		"sent in the background": func(c redis.UniversalClient) redis.UniversalClient { return disguised{c} },
	} {
		t.Run(name, func(t *testing.T) {
			client := fake(t)()
			var broken atomic.Bool
			client.AddHook(hook(func(send func() error) error {
				if broken.Load() {
					panic("ann@example.com")
				}
				return send()
			}))
			store, first, second := newStore(t, wrap(client), exact()), hourly("first", "", "a", 5), hourly("second", "", "b", 5)
			first.OnFailure, second.OnFailure = limiter.FailClosed, limiter.FailClosed
			broken.Store(true)
			err := store.Decide(t.Context(), []limiter.Check{first, second}, make([]limiter.Result, 2))
			require.EqualError(t, err, "rate limit store unavailable: the store panicked with a string")

			broken.Store(false)
			assert.Equal(t, 4, decide(t, store, first, second)[0].Remaining)
		})
	}
}

func TestClientKeepsItsOptions(t *testing.T) {
	client := dial(t, "127.0.0.1:0")
	before := *client.Options()
	newStore(t, client, exact())
	assert.False(t, client.Options().ContextTimeoutEnabled)
	assert.Equal(t, before.ReadTimeout, client.Options().ReadTimeout)
}

func TestFloodOfRefusalsStaysLocal(t *testing.T) {
	client := fake(t)()
	calls := countCalls(client)
	cfg := exact()
	cfg.Failover.Remember = time.Minute
	store, check := newStore(t, client, cfg), hourly("ip", "", "flooder", 1)
	for i := range 1000 {
		require.Equal(t, i == 0, decide(t, store, check)[0].Allowed)
	}
	assert.EqualValues(t, 2, calls.Load())
	assert.EqualValues(t, 998, store.Stats().Remembered)

	require.NoError(t, store.Reset(t.Context(), check))
	assert.True(t, decide(t, store, check)[0].Allowed)
}

func TestLargestRequest(t *testing.T) {
	store := newStore(t, standalone(t)(), exact())
	for _, size := range []int{255, 256, 1000} {
		checks := make([]limiter.Check, size)
		for i := range checks {
			checks[i] = hourly("layer"+strconv.Itoa(i), "", strconv.Itoa(size), 1+i)
		}
		results := decide(t, store, checks...)
		assert.True(t, admitted(checks, results) && !results[size-1].Degraded)
		assert.False(t, admitted(checks, decide(t, store, checks...)))
		assert.Equal(t, 1, used(t, store, checks[size-1]), "the refusal cost it nothing")

		require.NoError(t, store.Settle(t.Context(), withCost(checks, 0), results))
		assert.Zero(t, used(t, store, checks[size-1]))
	}
}

func TestLongestLog(t *testing.T) {
	t.Parallel()
	store, advance := stopped(t, standalone(t)())
	check := limiter.Check{Layer: "log", Limit: limiter.SlidingLog(limiter.MaxLogCount, time.Hour), Cost: 1}
	for i := range limiter.MaxLogCount {
		require.Equal(t, limiter.MaxLogCount-i-1, decide(t, store, check)[0].Remaining)
		advance(time.Millisecond)
	}
	assert.Equal(t, time.Hour-10*time.Second, decide(t, store, check)[0].RetryAfter)
	advance(time.Hour - 5*time.Second)
	assert.Equal(t, 5000, decide(t, store, check)[0].Remaining)
}

func TestClockSteppingBackCreditsNothingTwice(t *testing.T) {
	store, advance := stopped(t, fake(t)())
	check := limiter.Check{Layer: "bucket", Limit: limiter.TokenBucket(1, time.Second).WithBurst(2), Cost: 1}
	assert.True(t, decide(t, store, check)[0].Allowed)
	advance(-time.Second)
	assert.True(t, decide(t, store, check)[0].Allowed)
	advance(time.Second)
	assert.False(t, decide(t, store, check)[0].Allowed)
}

func TestOnlyRedisClockCounts(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	for _, skew := range []time.Duration{10 * time.Second, -10 * time.Second, 400 * 24 * time.Hour, -400 * 24 * time.Hour} {
		server := miniredis.RunT(t)
		now := time.Now().Add(skew).In(berlin).Truncate(time.Microsecond)
		server.SetTime(now)
		cfg := exact()
		cfg.Failover.Timeout = 5 * time.Second
		store := newStore(t, dial(t, server.Addr()), cfg)

		r := decide(t, store, limiter.Check{Layer: "day", Limit: limiter.Daily(1, berlin), Cost: 1})[0]
		midnight := time.Date(now.Year(), now.Month(), now.Day()+1, 0, 0, 0, 0, berlin)
		assert.True(t, r.Allowed && !r.Degraded, "skew %v", skew)
		assert.True(t, r.Time().Equal(now), "skew %v", skew)
		assert.Equal(t, midnight.Sub(now), r.RetryAfter, "skew %v", skew)
		assert.Equal(t, midnight.Add(time.Second).Sub(now), server.TTL(server.Keys()[0]), "skew %v", skew)
	}
}

func TestDocumentedACLIsEnough(t *testing.T) {
	server := redistest.Start(t)
	server.Do("acl", "setuser", "limits", "on", "nopass", "~api:*",
		"+evalsha", "+eval", "+time", "+mget", "+set", "+setrange", "+del")
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "limits", Password: "unchecked"})
	defer client.Close()
	cfg := exact()
	cfg.Namespace = "api"
	store, check := newStore(t, client, cfg), hourly("layer", "", "key", 5)
	check.OnFailure = limiter.FailClosed
	decide(t, store, check)
	assert.Equal(t, 3, decide(t, store, check)[0].Remaining)
	require.NoError(t, store.Reset(t.Context(), check))

	server.Do("acl", "setuser", "limits", "+select", "+client|setname")
	named := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "limits", Password: "unchecked", DB: 1, ClientName: "api"})
	defer named.Close()
	assert.Equal(t, 4, decide(t, newStore(t, named, cfg), check)[0].Remaining)

	server.Do("acl", "setuser", "limits", "-time")
	require.ErrorIs(t, store.Decide(t.Context(), []limiter.Check{check}, make([]limiter.Result, 1)), limiter.ErrUnavailable)
}

func TestDocumentedClusterACLIsEnough(t *testing.T) {
	t.Parallel()
	servers := redistest.StartCluster(t)
	for _, master := range servers.Masters {
		master.Do("acl", "setuser", "limits", "on", "nopass", "~api:*",
			"+evalsha", "+eval", "+time", "+mget", "+set", "+setrange", "+del",
			"+cluster|slots", "+cluster|shards", "+command", "+asking")
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{servers.Masters[0].Addr}, Username: "limits", Password: "unchecked"})
	defer client.Close()
	cfg := exact()
	cfg.Namespace = "api"
	store := newStore(t, client, cfg)
	for i := range 20 {
		assert.False(t, decide(t, store, hourly("layer", "", strconv.Itoa(i), 1))[0].Degraded)
	}
}

func TestDroppedStoresLeaveNothing(t *testing.T) {
	client := standalone(t)()
	use := func() {
		cfg := exact()
		cfg.Failover.Timeout = 0
		decide(t, newStore(t, client, cfg), hourly("layer", "", "key", 1))
	}
	use()
	before := footprint()
	for range 1000 {
		use()
	}
	requireFootprint(t, before, 1<<20)
}

type usage struct{ goroutines, heap int }

func footprint() usage {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return usage{runtime.NumGoroutine(), int(stats.HeapAlloc)}
}

// requireFootprint waits for the store's goroutines to end and its memory to go.
func requireFootprint(t *testing.T, before usage, moreHeap int) {
	t.Helper()
	eventually(t, 10*time.Second, func() error {
		var stacks strings.Builder
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		if strings.Contains(stacks.String(), "store/redisstore.") {
			return fmt.Errorf("goroutines are left:\n%s", &stacks)
		}
		if now := footprint(); now.heap > before.heap+moreHeap {
			return fmt.Errorf("the heap grew from %d to %d", before.heap, now.heap)
		}
		return nil
	})
}
