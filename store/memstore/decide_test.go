package memstore

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/timeline"
	"github.com/ratelayer/ratelayer/limiter"
)

// The store has one shard, so a request's new keys grow and sweep the table that holds its other keys.
func TestSeveralChecksAreDecidedAsThePlainestStoreDoes(t *testing.T) {
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			store, reference := New(Config{MaxEntries: entriesPerShard}), timeline.NewReference(time.Now())
			for step := range 1000 {
				checks := randomChecks(random)
				got, want := make([]limiter.Result, len(checks)), make([]limiter.Result, len(checks))
				require.NoError(t, store.Decide(t.Context(), checks, got))
				require.NoError(t, reference.Decide(t.Context(), checks, want))
				if !slices.Equal(want, got) {
					require.Equal(t, want, got, "seed %d, step %d: %+v", seed, step, checks)
				}
				if random.IntN(2) == 0 {
					for i := range checks {
						checks[i].Cost = 0
					}
					require.NoError(t, store.Settle(t.Context(), checks, got))
					require.NoError(t, reference.Settle(t.Context(), checks, want))
				}
				pause := time.Duration(max(random.IntN(1200)-1000, 0)) * time.Millisecond // mostly none, as a log then changes in place
				time.Sleep(pause)
				reference.Advance(pause)
			}
			assertBalanced(t, store)
			require.Zero(t, store.Stats().Evictions)
		})
	}
}

// randomChecks returns a request in which callers who keep coming back are mixed with new ones.
func randomChecks(random *rand.Rand) []limiter.Check {
	var checks []limiter.Check
	for i := range 2 + random.IntN(5) {
		count := 2 + random.IntN(2)
		limits := [...]limiter.Limit{
			limiter.FixedWindow(count, time.Second), limiter.AnchoredWindow(count, time.Second), limiter.SlidingWindow(count, time.Second),
			limiter.TokenBucket(count, time.Second), limiter.SlidingLog(count, time.Second), limiter.InFlight(count).WithLease(time.Second),
		}
		modes := [...]limiter.Mode{
			0, 0, 0, limiter.Peek, limiter.Shadow, limiter.ChargeRefused, limiter.Shadow | limiter.ChargeRefused,
			limiter.Provisional, limiter.NoLockout, limiter.Grant, limiter.Block,
		}
		kind := random.IntN(len(limits))
		c := limiter.Check{Layer: strconv.Itoa(i), Limit: limits[kind], Cost: random.IntN(3), Mode: modes[random.IntN(len(modes))]}
		if random.IntN(3) == 0 {
			c.Key = strconv.Itoa(random.Int())
		}
		if takesCredit := kind < 2; c.Mode == limiter.Grant && !takesCredit || c.Limit.HasSlots() && c.Mode&limiter.ChargeRefused != 0 {
			c.Mode = 0
		}
		if c.Mode == limiter.Block || !c.Limit.HasSlots() && random.IntN(3) == 0 {
			c.Limit = c.Limit.WithLockout(time.Second)
		}
		checks = append(checks, c)
	}
	return checks
}
