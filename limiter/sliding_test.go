package limiter_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/limiter"
)

// slidingError plays arrivals through admit. It returns the percentage of them that
// were refused although the trailing period had room, and that passed although it had none.
func slidingError(count int, arrivals []int64, admit func(now int64) bool) (refused, passed float64) {
	var trailing []int64
	for _, now := range arrivals {
		for len(trailing) > 0 && trailing[0] <= now-minute {
			trailing = trailing[1:]
		}
		switch hasRoom := len(trailing) < count; {
		case admit(now):
			if trailing = append(trailing, now); !hasRoom {
				passed++
			}
		case hasRoom:
			refused++
		}
	}
	return 100 * refused / float64(len(arrivals)), 100 * passed / float64(len(arrivals))
}

const minute = int64(time.Minute / time.Microsecond)

// usualEstimate takes the previous window's units to be spread over all of it.
func usualEstimate(count int) func(int64) bool {
	units := map[int64]int{}
	return func(now int64) bool {
		weight := math.Ceil(float64(units[now/minute-1]) * float64(minute-now%minute) / float64(minute))
		fits := int(weight)+units[now/minute] < count
		if fits {
			units[now/minute]++
		}
		return fits
	}
}

// With -v, this prints the table in docs/performance.md.
func TestTheSlidingWindowsError(t *testing.T) {
	for _, caller := range []struct {
		name        string
		gap         func(r *rand.Rand, i, count int) float64 // in periods
		mostRefused float64
	}{
		{"even", func(_ *rand.Rand, _, count int) float64 { return 1 / (0.95 * float64(count)) }, 0},
		{"bursts", func(_ *rand.Rand, i, count int) float64 { return 1.13 * float64(1-min(i%count, 1)) }, 0},
		{"random", func(r *rand.Rand, _, count int) float64 { return r.ExpFloat64() / (0.9 * float64(count)) }, 3},
	} {
		for _, count := range []int{1, 5, 100} {
			r, arrivals, now := rand.New(rand.NewPCG(1, 1)), make([]int64, 100_000), start.UnixMicro()
			for i := range arrivals {
				now += int64(caller.gap(r, i, count) * float64(minute))
				arrivals[i] = now
			}
			var state limiter.State
			refused, passed := slidingError(count, arrivals, func(now int64) bool {
				return decide(&state, limiter.Check{Limit: limiter.SlidingWindow(count, time.Minute), Cost: 1}, now).Allowed
			})
			usualRefused, usualPassed := slidingError(count, arrivals, usualEstimate(count))
			t.Logf("%s, %d: refused %.1f%% (usual %.1f%%), passed %.1f%% (usual %.1f%%)", caller.name, count, refused, usualRefused, passed, usualPassed)
			assert.LessOrEqual(t, refused, caller.mostRefused, "%s at %d", caller.name, count)
			if caller.mostRefused == 0 || count == 1 {
				assert.Zero(t, passed, "%s at %d", caller.name, count)
			}
		}
	}
}
