package features

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/memstore"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

const clients = 1000

// roomy is a limit that no run uses up, and under which every key stays live.
var roomy = limiter.TokenBucket(limiter.MaxCount, limiter.MaxPeriod)

// A backend makes empty stores of one kind.
type backend struct {
	newStore func() limiter.Store
	// logPeriod leaves about 50 entries in each client's log at the store's speed.
	logPeriod time.Duration
}

func eachBackend(b *testing.B, run func(*testing.B, backend)) {
	b.Run("memory", func(b *testing.B) {
		run(b, backend{func() limiter.Store { return memstore.New(memstore.Config{}) }, 25 * time.Millisecond})
	})
	b.Run("redis", func(b *testing.B) { run(b, onRedis(b, redistest.Start(b).Client())) })
	b.Run("distant", func(b *testing.B) {
		link := redistest.StartProxy(b, redistest.Start(b))
		link.SetDelay(time.Millisecond)
		run(b, onRedis(b, link.Client()))
	})
}

func onRedis(b *testing.B, client redis.UniversalClient) backend {
	stores := 0
	return backend{func() limiter.Store {
		stores++
		store, err := redisstore.New(client, redisstore.Config{Namespace: fmt.Sprint("bench", stores)})
		require.NoError(b, err)
		b.Cleanup(func() { require.Zero(b, store.Stats().Errors, "some calls were decided locally") })
		return store
	}, 3 * time.Second}
}
