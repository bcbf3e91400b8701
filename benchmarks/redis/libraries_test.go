package redis

import (
	"context"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"github.com/throttled/throttled/v2"
	throttledstore "github.com/throttled/throttled/v2/store/goredisstore.v9"
	ulule "github.com/ulule/limiter/v3"
	ululestore "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

// The limit is never reached, and refills slowly enough that every request
// finds a live counter.
const (
	count  = 1000
	period = time.Hour
)

// A library makes callers whose requests each pass some layers. Every layer has
// its own limit and its own 10,000 keys, so requests that share a call share no key.
type library struct {
	name string
	new  func(tb testing.TB, d deployment, layers int) func() request
}

func libraries() []library {
	return []library{
		{"fixed", ours(limiter.FixedWindow(count, period), oneScope)},
		{"sliding", ours(limiter.SlidingWindow(count, period), oneScope)},
		{"bucket", ours(limiter.TokenBucket(count, period), oneScope)},
		{"ulule", peer(newUlule)},
		{"redis_rate", peer(newRedisRate)},
		{"throttled", peer(newThrottled)},
	}
}

func layerNames() []string { return []string{"tenant", "user", "heavy"} }

func newStore(tb testing.TB, client goredis.UniversalClient) *redisstore.Store {
	store, err := redisstore.New(client, redisstore.Config{Namespace: "bench"})
	require.NoError(tb, err)
	return store
}

// A placement says whether a request's layers share a cluster slot.
type placement bool

const (
	oneScope placement = true
	noScope  placement = false
)

func ours(limit limiter.Limit, scoped placement) func(testing.TB, deployment, int) func() request {
	return func(tb testing.TB, d deployment, layers int) func() request {
		return newStack(limit, scoped, layers).newCaller(newStore(tb, d.client(tb)))
	}
}

// A stack is the layers of our requests.
type stack struct {
	names  []string
	keys   [][]string
	limits []limiter.Limit
	scoped placement
}

func newStack(limit limiter.Limit, scoped placement, layers int) *stack {
	s := &stack{names: layerNames()[:layers], scoped: scoped}
	for i, name := range s.names {
		s.keys, s.limits = append(s.keys, keyNames(name)), append(s.limits, limit.WithCount(limit.Count()+i))
	}
	return s
}

// fill writes the checks of a request on the nth keys.
func (s *stack) fill(checks []limiter.Check, n int) {
	for i, name := range s.names {
		checks[i] = limiter.Check{Layer: name, Key: s.keys[i][n], Limit: s.limits[i], Cost: 1}
		if s.scoped && i > 0 {
			checks[i].Scope = s.keys[0][n]
		}
	}
}

func (s *stack) newCaller(store *redisstore.Store) func() request {
	return func() request {
		checks, results := make([]limiter.Check, len(s.names)), make([]limiter.Result, len(s.names))
		return func(n int) bool {
			s.fill(checks, n)
			ok := store.Decide(context.Background(), checks, results) == nil
			for i := range results {
				ok = ok && results[i].Allowed && !results[i].Degraded
			}
			return ok
		}
	}
}

// peer calls a library once for each layer, as its stacked middlewares would.
func peer(newAllow func(testing.TB, deployment) func(key string) bool) func(testing.TB, deployment, int) func() request {
	return func(tb testing.TB, d deployment, layers int) func() request {
		allow := newAllow(tb, d)
		var keys [][]string
		for _, name := range layerNames()[:layers] {
			keys = append(keys, keyNames(name))
		}
		return func() request {
			return func(n int) bool {
				ok := true
				for i := range keys {
					ok = ok && allow(keys[i][n])
				}
				return ok
			}
		}
	}
}

func ululeLimiter(tb testing.TB, client goredis.UniversalClient, limit int64) *ulule.Limiter {
	store, err := ululestore.NewStore(client)
	require.NoError(tb, err)
	return ulule.New(store, ulule.Rate{Period: period, Limit: limit})
}

func newUlule(tb testing.TB, d deployment) func(string) bool {
	l := ululeLimiter(tb, d.client(tb), count)
	return func(key string) bool {
		result, err := l.Get(context.Background(), key)
		return err == nil && !result.Reached
	}
}

func newRedisRate(tb testing.TB, d deployment) func(string) bool {
	l := redis_rate.NewLimiter(d.client(tb))
	return func(key string) bool {
		result, err := l.Allow(context.Background(), key, redis_rate.PerHour(count))
		return err == nil && result.Allowed > 0
	}
}

func newThrottled(tb testing.TB, d deployment) func(string) bool {
	store, err := throttledstore.NewCtx(d.client(tb), "throttled:")
	require.NoError(tb, err)
	l, err := throttled.NewGCRARateLimiterCtx(store, throttled.RateQuota{MaxRate: throttled.PerHour(count), MaxBurst: count - 1})
	require.NoError(tb, err)
	return func(key string) bool {
		limited, _, err := l.RateLimitCtx(context.Background(), key, 1)
		return err == nil && !limited
	}
}
