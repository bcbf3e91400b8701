package redisstore_test

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
)

// Such a proxy reports no error, so the store has to find out by itself.
func TestBehindAProxyThatShardsByTheFirstKey(t *testing.T) {
	t.Parallel()
	servers := []*redistest.Server{redistest.Start(t), redistest.Start(t), redistest.Start(t)}
	for name, shardBy := range map[string]func(string) string{"whole keys": func(key string) string { return key }, "hash tags": hashTag} {
		t.Run(name, func(t *testing.T) {
			addr, cfg := redistest.StartSharder(t, shardBy, servers...), exact()
			tenant := hourly("tenant", "", "north", 500)
			user := func(n int) limiter.Check { return hourly("user", []string{"", "north"}[n%2], strconv.Itoa(n), 100) }

			store := newStore(t, dial(t, addr), cfg)
			var passed atomic.Int64
			var wg sync.WaitGroup
			for n := range 64 {
				wg.Go(func() {
					checks, results := []limiter.Check{user(n), tenant}, make([]limiter.Result, 2)
					for range 25 {
						if assert.NoError(t, store.Decide(t.Context(), checks, results)) && admitted(checks, results) {
							passed.Add(1)
						}
					}
				})
			}
			wg.Wait()
			assert.EqualValues(t, 500, passed.Load())
			require.NoError(t, store.Flush(t.Context()))

			witness, users := newStore(t, dial(t, addr), cfg), 0
			for n := range 64 {
				users += used(t, witness, user(n))
			}
			assert.Equal(t, 500, used(t, witness, tenant))
			assert.Equal(t, 500, users, "the refunds went where the charges did")
			assert.NoError(t, witness.Check(t.Context()))
		})
	}
}
