package redisstore_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/race"
	"github.com/ratelayer/ratelayer/internal/testkit/timeline"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/memstore"
	"github.com/ratelayer/ratelayer/store/storetest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	topologies := map[string]topology{"standalone": standalone, "cluster": cluster, "ring": ring}
	if !race.Enabled { // miniredis compiles the script for each call, which then takes minutes in all
		topologies["miniredis"] = fake
	}
	for name, start := range topologies {
		t.Run(name, func(t *testing.T) {
			client := start(t)()
			storetest.Run(t, storetest.Subject{New: func(t *testing.T) (limiter.Store, func(time.Duration)) {
				t.Cleanup(func() { require.False(t, t.Skipped(), "Redis's clock can step back, so every rule must run") })
				return stopped(t, client)
			}})
		})
	}
}

func TestSameResultsAsMemstore(t *testing.T) {
	t.Parallel()
	compare := func(start topology, seeds uint64) func(*testing.T) {
		return func(t *testing.T) {
			client := start(t)()
			for seed := range seeds {
				steps := timeline.Generate(seed, 150)
				store, advance := stopped(t, client)
				requireSame(t, seed, steps, inMemory(t, steps), play(t, store, advance, steps))
			}
		}
	}
	t.Run("miniredis", compare(fake, 5))
	t.Run("standalone", compare(standalone, 300))
}

func TestSharedCallEqualsOneCallEach(t *testing.T) {
	t.Parallel()
	const perCall = 25
	client := standalone(t)()
	for seed := range uint64(500) {
		steps := timeline.Generate(seed, 8*perCall)
		settled := map[int]bool{}
		for i := range steps {
			st := &steps[i]
			if i%perCall != 0 {
				st.After = 0
			}
			if st.Past != nil {
				continue
			}
			// A settlement needs the receipt of an earlier call, and one that nothing has changed since.
			if st.Op == timeline.Settle && (st.Of/perCall == i/perCall || settled[st.Of]) {
				*st = timeline.Step{After: st.After, Op: timeline.Decide, Checks: steps[st.Of].Checks}
				if of := max(i-perCall, 0); i >= perCall && steps[of].Op == timeline.Decide && !settled[of] {
					st.Op, st.Of, st.Checks = timeline.Settle, of, withCost(steps[of].Checks, i%3)
				}
			}
			settled[st.Of] = settled[st.Of] || st.Op == timeline.Settle
		}

		store, advance := stopped(t, client)
		got := make([][]limiter.Result, len(steps))
		for first := 0; first < len(steps); first += perCall {
			for i := first; i < first+perCall; i++ {
				if got[i] = make([]limiter.Result, len(steps[i].Checks)); steps[i].Past != nil {
					got[i] = timeline.PastResults(steps, i, epoch())
				} else if steps[i].Op == timeline.Settle {
					copy(got[i], got[steps[i].Of])
				}
			}
			advance(steps[first].After)
			require.NoError(t, store.Together(steps[first:first+perCall], got[first:]))
		}
		requireSame(t, seed, steps, inMemory(t, steps), got)
	}
}

func withCost(checks []limiter.Check, cost int) []limiter.Check {
	checks = slices.Clone(checks)
	for i := range checks {
		checks[i].Cost = cost
	}
	return checks
}

func inMemory(t *testing.T, steps []timeline.Step) (results [][]limiter.Result) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(epoch()))
		results = play(t, memstore.New(memstore.Config{}), time.Sleep, steps)
	})
	return results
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
		if steps[i].Op != timeline.Reset && !slices.Equal(want[i], got[i]) {
			require.Equal(t, want[i], got[i], "seed %d, step %d: %v", seed, i, steps[i])
		}
	}
}
