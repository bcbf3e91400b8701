package limiter_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/memstore"
)

func TestValidate(t *testing.T) {
	for _, valid := range []limiter.Limit{
		limiter.FixedWindow(0, limiter.MinPeriod), limiter.SlidingWindow(limiter.MaxCount, limiter.MaxPeriod),
		limiter.TokenBucket(1, 24*time.Hour).WithBurst(366), limiter.TokenBucket(0, time.Second).WithBurst(5),
		limiter.SlidingLog(limiter.MaxLogCount, time.Hour).WithLockout(limiter.MaxPeriod),
		limiter.InFlight(1).WithLease(time.Second), limiter.Monthly(1, time.UTC), limiter.Unlimited(),
		limiter.SlidingLog(1, time.Second).WithTolerance(limiter.MaxCount), limiter.InFlight(1).WithTolerance(0),
	} {
		assert.Zero(t, testing.AllocsPerRun(1, func() {
			if err := valid.Validate(); err != nil {
				t.Errorf("%v: %v", valid, err)
			}
		}))
	}

	for cause, invalid := range map[string]limiter.Limit{
		"no limit is set":                   {},
		"count -1 is not between":           limiter.FixedWindow(-1, time.Second),
		"count 1000000001 is not between":   limiter.TokenBucket(limiter.MaxCount+1, time.Second),
		"count 10001 is above 10000":        limiter.SlidingLog(10_001, time.Second),
		"count 20000 is above 10000":        limiter.InFlight(20_000),
		"period 1µs is not between 1ms":     limiter.TokenBucket(100, 60),
		"period -1s is not between":         limiter.TokenBucket(1, -time.Second).WithBurst(2),
		"period 8808h0m0s is not between":   limiter.SlidingWindow(1, 367*24*time.Hour),
		"only a token bucket has a burst":   limiter.FixedWindow(1, time.Second).WithBurst(2),
		"burst 0 is not between":            limiter.TokenBucket(1, time.Second).WithBurst(0),
		"takes more than 366 days":          limiter.TokenBucket(1, 24*time.Hour).WithBurst(367),
		"time zone is nil":                  limiter.Daily(1, nil),
		"lease 1ms is not between 1s":       limiter.InFlight(1).WithLease(time.Millisecond),
		"only an in-flight limit has a":     limiter.FixedWindow(1, time.Minute).WithLease(time.Hour),
		"cannot have a lockout":             limiter.InFlight(1).WithLockout(time.Minute),
		"lockout -1s is not between":        limiter.FixedWindow(1, time.Second).WithLockout(-time.Second),
		"lockout 1µs is not between":        limiter.FixedWindow(1, time.Second).WithLockout(900),
		"an unlimited limit takes no count": limiter.Unlimited().WithCount(5),
		"lockout or tolerance":              limiter.Unlimited().WithTolerance(5),
		"tolerance -1 is not between":       limiter.FixedWindow(1, time.Second).WithTolerance(-1),
		"tolerance 1000000001 is not":       limiter.FixedWindow(1, time.Second).WithTolerance(limiter.MaxCount + 1),
		"lockout cannot have a tolerance":   limiter.FixedWindow(1, time.Second).WithTolerance(1).WithLockout(time.Hour),
		"limit cannot have a tolerance":     limiter.InFlight(1).WithTolerance(1),
	} {
		assert.ErrorContains(t, invalid.Validate(), cause)
	}
}

func TestClampBringsDownATolerance(t *testing.T) {
	plain := limiter.TokenBucket(5, time.Second)
	for limit, most := range map[limiter.Limit]int{plain: limiter.MaxCount, plain.WithLockout(time.Hour): 0, limiter.InFlight(5): 0} {
		assert.Equal(t, limit.WithTolerance(most), limit.WithTolerance(math.MaxInt).Clamp())
		assert.Equal(t, limit.WithTolerance(min(most, 7)), limit.WithTolerance(7).Clamp())
		assert.Error(t, limit.WithTolerance(-1).Clamp().Validate())
	}
}

func TestAToleranceIsNoPartOfAnIdentity(t *testing.T) {
	exact := limiter.Check{Layer: "api", Key: "ann", Limit: limiter.TokenBucket(5, time.Hour), Cost: 1}
	tolerant := exact
	tolerant.Limit = exact.Limit.WithTolerance(50)
	assert.Equal(t, exact.AppendIdentity(nil), tolerant.AppendIdentity(nil))

	group := limiter.NewGroup(memstore.New(memstore.Config{}))
	for i, check := range []limiter.Check{exact, tolerant, exact, tolerant, tolerant, tolerant, exact} {
		verdict, err := group.Allow(t.Context(), check)
		require.NoError(t, err)
		assert.Equal(t, i < 5, verdict.Allowed, "request %d", i)
	}
}

func TestALimitWithAToleranceCanBeBlocked(t *testing.T) {
	check := limiter.Check{Layer: "api", Limit: limiter.TokenBucket(5, time.Hour).WithTolerance(50), Cost: 1}
	group := limiter.NewGroup(memstore.New(memstore.Config{}))
	require.NoError(t, group.Block(t.Context(), check, time.Hour))
	verdict, err := group.Allow(t.Context(), check)
	require.NoError(t, err)
	assert.True(t, verdict.Results[0].Locked)
}

func TestString(t *testing.T) {
	for want, limit := range map[string]limiter.Limit{
		"100 per 1m (token bucket, burst 20)":    limiter.TokenBucket(100, time.Minute).WithBurst(20),
		"5 per 1h30m (sliding log, lockout 24h)": limiter.SlidingLog(5, 90*time.Minute).WithLockout(24 * time.Hour),
		"1 per 10s (anchored window)":            limiter.AnchoredWindow(1, 10*time.Second),
		"9 per calendar month (UTC)":             limiter.Monthly(9, time.UTC),
		"3 in flight":                            limiter.InFlight(3),
		"unlimited":                              limiter.Unlimited(),
	} {
		assert.Equal(t, want, limit.String())
	}
}
