package redisstore_test

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

func TestMain(m *testing.M) {
	logging.Disable() // go-redis reports every dial that the fault tests make fail
	os.Exit(m.Run())
}

// A topology starts servers, and returns a way to make clients for them.
type topology func(t *testing.T) func() redis.UniversalClient

func fake(t *testing.T) func() redis.UniversalClient {
	server := miniredis.RunT(t)
	return func() redis.UniversalClient { return dial(t, server.Addr()) }
}

func standalone(t *testing.T) func() redis.UniversalClient {
	server := redistest.Start(t)
	return func() redis.UniversalClient { return server.Client() }
}

func cluster(t *testing.T) func() redis.UniversalClient {
	servers := redistest.StartCluster(t)
	return func() redis.UniversalClient { return servers.Client() }
}

func ring(t *testing.T) func() redis.UniversalClient {
	shards := map[string]string{"a": redistest.Start(t).Addr, "b": redistest.Start(t).Addr}
	return func() redis.UniversalClient {
		client := redis.NewRing(&redis.RingOptions{Addrs: shards})
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
}

func dial(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: unhurried})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// exact returns the configuration of a store with counters of its own, which
// asks Redis every time and waits however busy the machine is.
func exact() redisstore.Config {
	return redisstore.Config{
		Namespace: rand.Text(),
		Failover:  failover.Config{Timeout: 20 * time.Second, Remember: -1, Logger: slog.New(slog.DiscardHandler)},
	}
}

func newStore(t *testing.T, client redis.UniversalClient, cfg redisstore.Config) *redisstore.Store {
	t.Helper()
	store, err := redisstore.New(client, cfg)
	require.NoError(t, err)
	return store
}

// epoch is far enough ahead that Redis's own clock expires no key of a store
// whose clock starts there.
func epoch() time.Time { return time.Date(2100, 3, 1, 12, 0, 0, 123456000, time.UTC) }

// stopped returns an empty store whose clock moves only when advanced. The test
// fails if it ever falls back on local counting.
func stopped(t *testing.T, client redis.UniversalClient) (store *redisstore.Store, advance func(time.Duration)) {
	t.Helper()
	store = newStore(t, client, exact())
	var now atomic.Int64
	now.Store(epoch().UnixMicro())
	store.SetClock(now.Load)
	t.Cleanup(func() { require.Zero(t, store.Stats().Errors, "failed calls") })
	return store, func(d time.Duration) { now.Add(d.Microseconds()) }
}

// hourly returns a check whose window does not end during a test.
func hourly(layer, scope, key string, count int) limiter.Check {
	return limiter.Check{Layer: layer, Scope: scope, Key: key, Limit: limiter.AnchoredWindow(count, time.Hour), Cost: 1}
}

func decide(t *testing.T, store limiter.Store, checks ...limiter.Check) []limiter.Result {
	t.Helper()
	results := make([]limiter.Result, len(checks))
	require.NoError(t, store.Decide(t.Context(), checks, results))
	return results
}

// used returns what Redis has counted for a check.
func used(t *testing.T, store limiter.Store, c limiter.Check) int {
	t.Helper()
	c.Mode, c.OnFailure = limiter.Peek, limiter.FailClosed
	r := decide(t, store, c)[0]
	return r.Limit - r.Remaining
}

func admitted(checks []limiter.Check, results []limiter.Result) bool {
	for i := range checks {
		if checks[i].Refuses(&results[i]) {
			return false
		}
	}
	return true
}

// eventually fails the test with check's last error, unless it returns nil in time.
func eventually(t *testing.T, within time.Duration, check func() error) {
	t.Helper()
	err := check()
	for deadline := time.Now().Add(within); err != nil && time.Now().Before(deadline); err = check() {
		time.Sleep(5 * time.Millisecond)
	}
	require.NoError(t, err)
}

// awaitUsed waits for background refunds to leave a check at want.
func awaitUsed(t *testing.T, store limiter.Store, c limiter.Check, want int) {
	t.Helper()
	eventually(t, 10*time.Second, func() error {
		if got := used(t, store, c); got != want {
			return fmt.Errorf("layer %s has used %d, not %d", c.Layer, got, want)
		}
		return nil
	})
}
