package redis

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
)

const (
	tolerance = 100
	// This limit is not reached in 100 million requests. A bucket gets no unit
	// back for four minutes, so Redis must still hold them all after a run.
	longCount  = 10_000
	longPeriod = 30 * 24 * time.Hour
	// quickTurn shares no factor with keyCount, so that every key is timed.
	quickTurn = 61
)

// BenchmarkTolerance gives up exactness, so its figures do not belong beside the
// others. ulule, which is exact, is here only as the yardstick.
func BenchmarkTolerance(b *testing.B) { compareTolerant(b, standalone(b)) }

// BenchmarkToleranceNear has the server 1 ms away.
func BenchmarkToleranceNear(b *testing.B) {
	compareTolerant(b, standalone(b).away(b, time.Millisecond))
}

func compareTolerant(b *testing.B, d deployment) {
	limits := []struct {
		name string
		new  func(int, time.Duration) limiter.Limit
	}{{"fixed", limiter.FixedWindow}, {"sliding", limiter.SlidingWindow}, {"bucket", limiter.TokenBucket}}
	for _, callers := range []int{64, 1} {
		for _, layers := range []int{3, 1} {
			work := fmt.Sprintf("callers=%d/layers=%d/", callers, layers)
			for _, limit := range limits {
				b.Run(work+limit.name, func(b *testing.B) { d.measureTolerant(b, callers, layers, limit.new(longCount, longPeriod)) })
			}
			b.Run(work+"ulule", func(b *testing.B) { d.measure(b, callers, peer(newUlule)(b, d, layers)) })
		}
	}
}

// measureTolerant stops the clock only when Redis has heard of every request.
func (d deployment) measureTolerant(b *testing.B, callers, layers int, limit limiter.Limit) {
	store := newStore(b, d.client(b))
	newCaller := newStack(limit.WithTolerance(tolerance), oneScope, layers).newCaller(store)
	runs := d.warm(b, callers, newCaller)
	require.NoError(b, store.Flush(b.Context()))
	d.report(b, func() []time.Duration {
		latencies := loadInTurns(b, callers, b.N, quickTurn, newCaller)
		require.NoError(b, store.Flush(b.Context()))
		return latencies
	})
	d.requireCounted(b, newStack(limit, oneScope, layers), append(runs, b.N))
}

// requireCounted fails unless each counter in Redis has just the units of these runs.
func (d deployment) requireCounted(b *testing.B, exact *stack, runs []int) {
	want := make([]int, keyCount)
	for _, requests := range runs {
		for n := range requests {
			want[keyOf(n)]++
		}
	}
	d.link = nil
	witness := newStore(b, d.client(b))
	load(b, 64, keyCount, func() request {
		checks, results := make([]limiter.Check, len(exact.names)), make([]limiter.Result, len(exact.names))
		return func(n int) bool {
			exact.fill(checks, n)
			for i := range checks {
				checks[i].Mode, checks[i].OnFailure = limiter.Peek, limiter.FailClosed
			}
			ok := witness.Decide(b.Context(), checks, results) == nil
			for i := range results {
				ok = ok && results[i].Used == want[n]
			}
			return ok
		}
	})
}
