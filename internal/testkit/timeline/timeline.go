// Package timeline makes seeded random histories of store calls, so that two
// stores can be shown to give the same results.
package timeline

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
	_ "time/tzdata" // calendar limits must not depend on the machine's zone files

	"github.com/ratelayer/ratelayer/limiter"
)

// An Op is a method of [limiter.Store].
type Op string

// The calls that a step can make.
const (
	Decide Op = "decide"
	Settle Op = "settle"
	Reset  Op = "reset"
)

// A Step lets time pass, and then makes one call. All checks have one scope.
type Step struct {
	After  time.Duration
	Op     Op
	Checks []limiter.Check
	// Of is the Decide step whose charges a Settle step settles. In a step with a
	// Past, it is the step from whose time that is counted.
	Of int
	// Past is set in a Settle step in mode [limiter.Backdated], with one for each check.
	Past []Past
}

func (s Step) String() string {
	text := fmt.Appendf(nil, "after %v, %s", s.After, s.Op)
	for _, c := range s.Checks {
		text = fmt.Appendf(text, " [%s/%s: %v, cost %d, mode %09b]", c.Layer, c.Key, c.Limit, c.Cost, c.Mode)
	}
	if s.Past != nil {
		text = fmt.Appendf(text, " of step %d %+v", s.Of, s.Past)
	}
	return string(text)
}

// maxSpan keeps a timeline well within the times that every store can hold.
const maxSpan = 10 * limiter.MaxPeriod

// Generate returns a timeline over a few layers, with every algorithm and mode
// and the extremes of count and period among them.
func Generate(seed uint64, length int) []Step {
	r := rand.New(rand.NewPCG(seed, 0))
	layers := make([]limiter.Check, 1+r.IntN(4))
	for i := range layers {
		layers[i] = Layer(r, fmt.Sprintf("layer%d", i))
		layers[i].Scope = fmt.Sprintf("timeline%d", seed)
	}

	steps := make([]Step, length)
	var decided, reported []int
	var span time.Duration
	for i := range steps {
		layer := &layers[r.IntN(len(layers))]
		step := Step{After: min(Pause(r, layer.Limit), maxSpan-span), Op: Decide}
		span += step.After
		if changed := layer.Limit.WithCount(count(r)); r.IntN(12) == 0 && changed.Validate() == nil {
			layer.Limit = changed
		}
		switch n := r.IntN(50); {
		case n == 0:
			step.Op, step.Checks = Reset, []limiter.Check{request(r, *layer)}
		case n < 12 && len(decided) > 0:
			step.Op, step.Of = Settle, recent(r, decided)
			step.Checks = settlement(r, steps[step.Of].Checks)
		case n < 16 && len(reported) > 0:
			step.Op, step.Of = Settle, recent(r, pick(r, reported, reported, decided))
			step.Checks, step.Past = correction(r, steps[step.Of])
		case n < 22 && len(decided) > 0:
			step.Op, step.Of, reported = Settle, i, append(reported, i)
			step.Checks, step.Past = report(r, layers)
		default:
			for j := range layers {
				if &layers[j] == layer || r.IntN(3) > 0 {
					step.Checks = append(step.Checks, request(r, layers[j]))
				}
			}
			decided = append(decided, i)
		}
		steps[i] = step
	}
	return steps
}

// Play runs the steps on a store, and returns the results of each.
func Play(store limiter.Store, advance func(time.Duration), steps []Step) ([][]limiter.Result, error) {
	ctx := context.Background()
	results := make([][]limiter.Result, len(steps))
	latest := make([][]limiter.Result, len(steps)) // of each Decide step, with settlements since
	var start time.Time                            // of the store's clock, which a decision shows
	for i, step := range steps {
		if step.After > 0 {
			advance(step.After)
		}
		var err error
		switch {
		case step.Op == Decide:
			latest[i] = make([]limiter.Result, len(step.Checks))
			err = store.Decide(ctx, step.Checks, latest[i])
			results[i] = slices.Clone(latest[i])
			start = results[i][0].Time().Add(-elapsed(steps, i))
		case step.Past != nil:
			results[i] = PastResults(steps, i, start)
			err = store.Settle(ctx, step.Checks, results[i])
		case step.Op == Settle:
			err = store.Settle(ctx, step.Checks, latest[step.Of])
			results[i] = slices.Clone(latest[step.Of])
		case step.Op == Reset:
			err = store.Reset(ctx, step.Checks[0])
		}
		if err != nil {
			return nil, fmt.Errorf("step %d (%v): %w", i, step, err)
		}
	}
	return results, nil
}

// Layer returns a check of cost 1 with a random valid limit and mode.
func Layer(r *rand.Rand, name string) limiter.Check {
	c := limiter.Check{Layer: name, Limit: Limit(r), Cost: 1}
	for _, mode := range []limiter.Mode{limiter.Shadow, limiter.ChargeRefused, limiter.Provisional} {
		if r.IntN(4) == 0 {
			c.Mode |= mode
		}
	}
	if locking := c.Limit.WithLockout(period(r)); r.IntN(4) == 0 && locking.Validate() == nil {
		c.Limit = locking
	}
	return c
}

// Limit returns a random valid limit without a lockout.
func Limit(r *rand.Rand) limiter.Limit {
	for {
		n, d := count(r), period(r)
		zone, _ := time.LoadLocation(pick(r, "UTC", "Europe/Berlin", "America/Havana", "Australia/Lord_Howe"))
		limit := pick(r,
			limiter.FixedWindow(n, d), limiter.AnchoredWindow(n, d),
			limiter.SlidingWindow(n, d), limiter.SlidingWindow(n, d),
			limiter.TokenBucket(n, d), limiter.TokenBucket(n, d).WithBurst(count(r)),
			limiter.SlidingLog(n, d), limiter.InFlight(n).WithLease(d),
			calendar(r, n, zone),
		)
		if limit.Validate() == nil {
			return limit
		}
	}
}

func calendar(r *rand.Rand, count int, zone *time.Location) limiter.Limit {
	limit := pick(r, limiter.Daily, limiter.Weekly, limiter.Monthly, limiter.Yearly)(count, zone)
	return pick(r, limit, limit.StartingAt(time.Unix(r.Int64N(2e9), 0)))
}

// Pause returns a whole number of microseconds, often none, on the limit's scale.
func Pause(r *rand.Rand, l limiter.Limit) time.Duration {
	p := l.Period()
	interval := p / time.Duration(max(l.Count(), 1))
	return pick(r, 0, 0, 0, 0, 0, time.Microsecond, interval, p/2, p, p-time.Microsecond,
		time.Duration(r.Int64N(int64(p))), time.Duration(r.Int64N(int64(p)/16)), time.Duration(r.Int64N(int64(interval)+1)),
	).Truncate(time.Microsecond)
}

// Cost returns a cost that is not negative, and mostly fits the limit.
func Cost(r *rand.Rand, l limiter.Limit) int {
	burst := l.Burst()
	return pick(r, 1, 1, 1, 1, 1, 2, 0, burst, burst+1, r.IntN(burst+1), r.IntN(burst/2+1), r.IntN(burst/4+1))
}

func request(r *rand.Rand, c limiter.Check) limiter.Check {
	c.Key, c.Cost = pick(r, "a", "a", "a", "b"), Cost(r, c.Limit)
	switch r.IntN(40) {
	case 0:
		c.Cost = pick(r, -1, math.MinInt, math.MaxInt)
	case 1:
		c.IP = netip.MustParseAddr("203.0.113.9")
	case 2, 3:
		c.Mode |= limiter.Peek
	case 6:
		c.Mode = limiter.Grant
	case 7:
		if r.IntN(3) == 0 {
			c.Mode, c.Limit = limiter.Block, c.Limit.WithLockout(max(Pause(r, c.Limit), limiter.MinPeriod))
		}
	case 4, 5:
		c.Mode |= limiter.NoLockout
	}
	return c
}

func settlement(r *rand.Rand, charged []limiter.Check) []limiter.Check {
	checks := slices.Clone(charged)
	for i := range checks {
		c := &checks[i]
		if c.Limit.HasSlots() && r.IntN(2) == 0 {
			c.Mode |= limiter.Renew
			continue
		}
		c.Cost = pick(r, 0, 0, 0, 0, c.Cost, c.Cost, c.Cost/2, Cost(r, c.Limit), pick(r, -1, c.Cost+1, c.Cost+1, math.MaxInt))
	}
	return checks
}

const mostInAWindow = min(limiter.MaxWindowCount, math.MaxInt-1)

func count(r *rand.Rand) int {
	return pick(r, 1, 2, 3, 5, 7, 10, 100, 1+r.IntN(20), 1+r.IntN(limiter.MaxCount),
		pick(r, 0, limiter.MaxLogCount, limiter.MaxCount-1, limiter.MaxCount),
		pick(r, 1+r.IntN(mostInAWindow), mostInAWindow))
}

func period(r *rand.Rand) time.Duration {
	odd := func(most time.Duration) time.Duration {
		return max(time.Duration(r.Int64N(int64(most))).Truncate(time.Microsecond), limiter.MinPeriod)
	}
	return pick(r, limiter.MinPeriod, time.Second, time.Minute, time.Hour, limiter.MaxPeriod, odd(time.Minute), odd(limiter.MaxPeriod))
}

func recent(r *rand.Rand, steps []int) int {
	return steps[len(steps)-1-r.IntN(min(len(steps), 5))]
}

func pick[T any](r *rand.Rand, choices ...T) T {
	return choices[r.IntN(len(choices))]
}
