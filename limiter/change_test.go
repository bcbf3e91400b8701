package limiter_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/timeline"
	"github.com/ratelayer/ratelayer/limiter"
)

func copyOf(t *testing.T, s *limiter.State) *limiter.State {
	data, err := s.MarshalBinary()
	require.NoError(t, err)
	copied := new(limiter.State)
	require.NoError(t, copied.UnmarshalBinary(data))
	return copied
}

func TestARaisedLimitLeavesNoRequestWorseOff(t *testing.T) {
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 5))
		check := timeline.Layer(r, "layer")
		var state limiter.State
		now := start.UnixMicro()
		for range 1 + r.IntN(12) {
			check.Cost = timeline.Cost(r, check.Limit)
			decide(&state, check, now)
			now += timeline.Pause(r, check.Limit).Microseconds() / 4
		}
		raised := check
		raised.Limit = check.Limit.WithCount(check.Limit.Count() + r.IntN(check.Limit.Count()/2+20)).Clamp()
		if check.Limit.Algorithm() == limiter.AlgorithmTokenBucket && r.IntN(2) == 0 {
			raised.Limit = raised.Limit.WithBurst(max(check.Limit.Burst(), 1))
		}
		if raised.Limit.Validate() != nil {
			continue
		}
		check.Mode, raised.Mode = limiter.Peek, limiter.Peek
		before, after := decide(copyOf(t, &state), check, now), decide(copyOf(t, &state), raised, now)

		assert.Equal(t, before.Used, after.Used, "seed %d: %v to %v", seed, check.Limit, raised.Limit)
		assert.Equal(t, before.Locked, after.Locked, "seed %d", seed)
		assert.GreaterOrEqual(t, after.Remaining, before.Remaining, "seed %d", seed)
		require.True(t, after.Allowed || !before.Allowed, "seed %d", seed)
		if !before.Never {
			require.LessOrEqual(t, after.RetryAfter, before.RetryAfter, "seed %d: %v to %v", seed, check.Limit, raised.Limit)
		}
	}
}

func TestClamp(t *testing.T) {
	for given, want := range map[limiter.Limit]limiter.Limit{
		limiter.SlidingWindow(2e9, time.Hour):                limiter.SlidingWindow(limiter.MaxCount, time.Hour),
		limiter.FixedWindow(5, 2*limiter.MaxPeriod):          limiter.FixedWindow(5, limiter.MaxPeriod),
		limiter.TokenBucket(0, time.Hour).WithBurst(2e9):     limiter.TokenBucket(0, time.Hour).WithBurst(limiter.MaxCount),
		limiter.SlidingLog(20_000, time.Hour):                limiter.SlidingLog(limiter.MaxLogCount, time.Hour),
		limiter.TokenBucket(1, 24*time.Hour).WithBurst(1000): limiter.TokenBucket(1, 24*time.Hour).WithBurst(366),
		limiter.Monthly(2e9, time.UTC):                       limiter.Monthly(2e9, time.UTC),
	} {
		assert.Equal(t, want, given.Clamp())
	}
}

func TestGrantAndBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.FixedWindow(0, time.Hour))
		require.NoError(t, l.Grant(t.Context(), "key", 5))
		res, err := l.AllowN(t.Context(), "key", 3)
		require.NoError(t, err)
		assert.Equal(t, [3]int{5, 3, 2}, [3]int{res.Limit, res.Used, res.Remaining})

		require.NoError(t, l.Block(t.Context(), "key", time.Minute))
		assert.Zero(t, remaining(t, l, "key"))
		time.Sleep(time.Minute)
		assert.Equal(t, 2, remaining(t, l, "key"))
		time.Sleep(time.Hour)
		assert.Zero(t, remaining(t, l, "key"), "credit ends with its window")

		require.ErrorContains(t, l.Grant(t.Context(), "key", 0), "not between 1 and")
		require.ErrorContains(t, l.Block(t.Context(), "key", 0), "not between 1ms and")
		require.ErrorContains(t, newLimiter(t, limiter.TokenBucket(5, time.Hour)).Grant(t.Context(), "key", 1), "token bucket")
		require.ErrorContains(t, newLimiter(t, limiter.Unlimited()).Block(t.Context(), "key", time.Hour), "unlimited")
	})
}

func FuzzUnmarshalBinary(f *testing.F) {
	var state limiter.State
	check := limiter.Check{Limit: limiter.SlidingWindow(5, time.Minute).WithLockout(time.Hour), Cost: 1}
	for _, check.Mode = range []limiter.Mode{0, limiter.Provisional} {
		decide(&state, check, start.UnixMicro())
		data, _ := state.MarshalBinary()
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var s limiter.State
		if s.UnmarshalBinary(data) == nil {
			require.Equal(t, s.Counter.Expires, copyOf(t, &s).Counter.Expires)
		}
	})
}
