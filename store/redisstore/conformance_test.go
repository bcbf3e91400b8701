package redisstore_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/timeline"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/memstore"
	"github.com/ratelayer/ratelayer/store/storetest"
)

func TestConformance(t *testing.T) {
	for name, start := range map[string]topology{"miniredis": fake, "standalone": standalone, "cluster": cluster, "ring": ring} {
		t.Run(name, func(t *testing.T) {
			client := start(t)()
			storetest.Run(t, storetest.Subject{New: func(t *testing.T) (limiter.Store, func(time.Duration)) {
				return stopped(t, client)
			}})
		})
	}
}

func TestSameResultsAsMemstore(t *testing.T) {
	client := standalone(t)()
	for seed := range uint64(300) {
		steps := timeline.Generate(seed, 150)
		var want [][]limiter.Result
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(epoch()))
			want = play(t, memstore.New(memstore.Config{}), time.Sleep, steps)
		})
		store, advance := stopped(t, client)
		requireSame(t, seed, steps, want, play(t, store, advance, steps))
	}
}

func play(t *testing.T, store limiter.Store, advance func(time.Duration), steps []timeline.Step) [][]limiter.Result {
	t.Helper()
	results, err := timeline.Play(store, advance, steps)
	require.NoError(t, err)
	return results
}

func requireSame(t *testing.T, seed uint64, steps []timeline.Step, want, got [][]limiter.Result) {
	t.Helper()
	for i := range steps {
		require.Equal(t, want[i], got[i], "seed %d, step %d: %v", seed, i, steps[i])
	}
}
