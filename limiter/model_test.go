package limiter_test

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/ratelayer/ratelayer/internal/testkit/timeline"
	"github.com/ratelayer/ratelayer/limiter"
)

// A model is an algorithm as a textbook has it: it keeps every charge, and works
// everything out afresh in exact fractions.
type model struct {
	limit   limiter.Limit
	charges []charge
}

type charge struct{ at, units int64 }

func (m *model) remaining(now int64) int64 {
	l := m.limit
	count, period := int64(l.Count()), l.Period().Microseconds()
	sum := func(counts func(at int64) bool) (units int64) {
		for _, c := range m.charges {
			if counts(c.at) {
				units += c.units
			}
		}
		return units
	}
	inWindow := func(n int64) int64 { return sum(func(at int64) bool { return at/period == n }) }

	switch l.Algorithm() {
	case limiter.AlgorithmFixedWindow:
		return count - inWindow(now/period)
	case limiter.AlgorithmAnchoredWindow:
		var start int64
		for _, c := range m.charges {
			if c.at >= start+period {
				start = c.at
			}
		}
		return count - sum(func(at int64) bool { return at >= start && now < start+period })
	case limiter.AlgorithmSlidingWindow:
		// The times of the previous window's first and last unit are rounded later, to a tick.
		const ticks = 64_800
		first, last := period, int64(0)
		for _, c := range m.charges {
			if c.at/period == now/period-1 {
				at := (c.at%period*ticks + period - 1) / period * period / ticks
				first, last = min(first, at), max(last, at)
			}
		}
		weight := inWindow(now/period - 1)
		switch t := now % period; {
		case t >= last:
			weight = 0
		case t >= first && weight > 0:
			weight = max(-floor(product(1-weight, last-t, last-first)), 1)
		}
		return count - inWindow(now/period) - weight
	case limiter.AlgorithmTokenBucket:
		burst := big.NewRat(int64(l.Burst()), 1)
		tokens, last := new(big.Rat).Set(burst), int64(0)
		for _, c := range append(slices.Clip(m.charges), charge{at: now}) {
			if tokens.Add(tokens, product(c.at-last, count, period)); tokens.Cmp(burst) > 0 {
				tokens.Set(burst)
			}
			tokens, last = tokens.Sub(tokens, big.NewRat(c.units, 1)), c.at
		}
		return floor(tokens)
	case limiter.AlgorithmDaily, limiter.AlgorithmWeekly, limiter.AlgorithmMonthly, limiter.AlgorithmYearly:
		// The ends themselves are held to a naive calendar elsewhere.
		return count - sum(func(at int64) bool { return now < windowEnd(l.WithCount(1), at) })
	default:
		return count - sum(func(at int64) bool { return now-at < period })
	}
}

// wait searches for the first microsecond at which units fit.
func (m *model) wait(now, units int64) time.Duration {
	longest := 2*limiter.MaxPeriod.Microseconds() + 1
	return time.Duration(sort.Search(int(longest), func(d int) bool { return m.remaining(now+int64(d)) >= units })) * time.Microsecond
}

func product(a, b, over int64) *big.Rat {
	return new(big.Rat).Mul(big.NewRat(a, 1), big.NewRat(b, over))
}

func floor(r *big.Rat) int64 {
	return new(big.Int).Div(r.Num(), r.Denom()).Int64()
}

var start = time.Date(2026, time.March, 7, 11, 12, 13, 0, time.UTC)

func decide(s *limiter.State, c limiter.Check, now int64) (r limiter.Result) {
	s.Decide(&c, now, false, &r)
	return r
}

func TestAlgorithmsAgreeWithTheModel(t *testing.T) {
	for seed := range uint64(400) {
		r := rand.New(rand.NewPCG(seed, 1))
		m := model{limit: timeline.Limit(r)}
		var state limiter.State
		now := start.UnixMicro()
		for step := range 25 {
			now += timeline.Pause(r, m.limit).Microseconds()
			cost := int64(timeline.Cost(r, m.limit))
			got := decide(&state, limiter.Check{Limit: m.limit, Cost: int(cost)}, now)

			want := limiter.Result{Limit: m.limit.Burst(), Receipt: got.Receipt}
			want.Never = m.limit.Count() == 0 || cost > int64(want.Limit)
			want.Allowed = !want.Never && m.remaining(now) >= cost
			if want.Allowed && cost > 0 {
				m.charges = append(m.charges, charge{now, cost})
			}
			want.Remaining, want.ResetAfter = int(m.remaining(now)), m.wait(now, int64(want.Limit))
			want.Used = want.Limit - want.Remaining
			if !want.Never && int64(want.Remaining) < cost {
				if want.RetryAfter = m.wait(now, cost); m.limit.Algorithm() == limiter.AlgorithmInFlight {
					want.RetryAfter = time.Second
				}
			}
			require.Equal(t, want, got, "seed %d, step %d: %v, cost %d", seed, step, m.limit, cost)
		}
	}
}

func TestTokenBucketAgreesWithXTimeRate(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 2))
		// Rates and times are fractions of powers of two, which the oracle's floats hold exactly.
		count, burst := 1+r.IntN(200), 1+r.IntN(50)
		limit, oracle := limiter.TokenBucket(count, 8*time.Second).WithBurst(burst), rate.NewLimiter(rate.Limit(count)/8, burst)
		var state limiter.State
		now := start
		for step := range 200 {
			now = now.Add(time.Duration(r.IntN(3)*r.IntN(64)) * time.Second / 64)
			cost := 1 + r.IntN(burst+1)/(1+r.IntN(8))
			got := decide(&state, limiter.Check{Limit: limit, Cost: cost}, now.UnixMicro())
			require.Equal(t, oracle.AllowN(now, cost), got.Allowed, "seed %d, step %d", seed, step)
			require.Equal(t, int(oracle.TokensAt(now)), got.Remaining, "seed %d, step %d", seed, step)
		}
	}
}

// A refund may give back less than a history without the charge would have
// left, but never more; and in a window or a log, exactly that.
func TestRefundsMintNothing(t *testing.T) {
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 3))
		m := model{limit: timeline.Limit(r)}
		if seed%2 == 0 {
			m.limit = limiter.TokenBucket(1+r.IntN(20), time.Minute)
		}
		if m.limit.Algorithm() == limiter.AlgorithmAnchoredWindow {
			continue // without its first charge, the window itself would be another
		}
		sliding := m.limit.Algorithm() == limiter.AlgorithmSlidingWindow
		var state limiter.State
		var results []limiter.Result
		now := start.UnixMicro()
		for step := range 40 {
			now += timeline.Pause(r, m.limit).Microseconds() / 2
			check := limiter.Check{Limit: m.limit, Cost: timeline.Cost(r, m.limit)}
			if len(results) == 0 || r.IntN(2) == 0 {
				if result := decide(&state, check, now); result.Allowed {
					results, m.charges = append(results, result), append(m.charges, charge{now, int64(check.Cost)})
				}
			} else if i := len(results) - 1 - r.IntN(min(len(results), 4)); results[i].Receipt.Open {
				m.charges[i].units = r.Int64N(2) * r.Int64N(m.charges[i].units+1)
				check.Cost = int(m.charges[i].units)
				state.Settle(&check, now, &results[i])
			}

			got := decide(&state, limiter.Check{Limit: m.limit, Mode: limiter.Peek}, now).Remaining
			switch {
			case m.limit.Algorithm() == limiter.AlgorithmTokenBucket:
				require.LessOrEqual(t, int64(got), m.remaining(now), "seed %d, step %d: %v", seed, step, m.limit)
			case sliding: // it keeps the times of refunded units, so only its units are exact
				period, units := m.limit.Period().Microseconds(), [2]int64{}
				for _, c := range m.charges {
					if age := now/period - c.at/period; age < 2 {
						units[age] += c.units
					}
				}
				left := int64(m.limit.Count()) - units[0]
				require.LessOrEqual(t, int64(got), left, "seed %d, step %d: %v", seed, step, m.limit)
				require.GreaterOrEqual(t, int64(got), left-units[1], "seed %d, step %d: %v", seed, step, m.limit)
			default:
				require.EqualValues(t, m.remaining(now), got, "seed %d, step %d: %v", seed, step, m.limit)
			}
		}
	}
}

func TestChargedRefusalsNeverRaiseTheWaitAboveAPeriod(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 4))
		check := limiter.Check{Limit: timeline.Limit(r), Mode: limiter.ChargeRefused}
		if check.Limit.Zone() != nil {
			continue // a calendar's periods differ in length
		}
		var state limiter.State
		now := start.UnixMicro()
		for step := range 60 {
			now += timeline.Pause(r, check.Limit).Microseconds() / 8
			check.Cost = timeline.Cost(r, check.Limit)
			before := decide(&state, limiter.Check{Limit: check.Limit, Cost: check.Cost, Mode: limiter.Peek}, now)
			var after limiter.Result
			state.Decide(&check, now, r.IntN(2) == 0, &after)
			if !after.Receipt.Open {
				require.LessOrEqual(t, after.RetryAfter, max(before.RetryAfter, check.Limit.Period()), "seed %d, step %d: %v", seed, step, check.Limit)
				require.GreaterOrEqual(t, after.RetryAfter, before.RetryAfter, "seed %d, step %d: %v", seed, step, check.Limit)
			}
			require.LessOrEqual(t, len(state.Counter.Log), check.Limit.Count())
		}
	}
}
