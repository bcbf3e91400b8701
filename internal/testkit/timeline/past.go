package timeline

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// A Past describes the receipt of what a process decided without the store. It has
// no times of its own, because a timeline can start at any time.
type Past struct {
	// Ago is how long before the step it was decided. It is negative for a process
	// whose clock is ahead.
	Ago time.Duration
	// Lasts is how long it counts from then. With 0, it counts for as long as a
	// charge of Charged on a fresh counter does.
	Lasts   time.Duration
	Charged int
	// Told is the units that the store has been told of before.
	Told int
}

// PastResults returns the results to pass to Settle for steps[i], which has a Past,
// in a timeline that began at start.
func PastResults(steps []Step, i int, start time.Time) []limiter.Result {
	step := steps[i]
	results := make([]limiter.Result, len(step.Checks))
	for j, past := range step.Past {
		at := start.Add(elapsed(steps, step.Of) - past.Ago).UnixMicro()
		expires := at + past.Lasts.Microseconds()
		if past.Lasts == 0 {
			limit := step.Checks[j].Limit
			limit = limit.WithCount(max(limit.Count(), 1))
			var fresh limiter.State
			fresh.Decide(&limiter.Check{Limit: limit, Cost: min(max(past.Charged, 1), limit.Burst())}, at, false, new(limiter.Result))
			expires = fresh.Expires()
		}
		results[j].Receipt = limiter.Receipt{Open: true, At: at, Expires: expires, Units: int64(past.Told)}
	}
	return results
}

// elapsed returns the time from the start of the timeline to the call of steps[i].
func elapsed(steps []Step, i int) (span time.Duration) {
	for _, step := range steps[:i+1] {
		span += step.After
	}
	return span
}

// report returns units and lockouts that the store has not been told of.
func report(r *rand.Rand, layers []limiter.Check) (checks []limiter.Check, pasts []Past) {
	for _, i := range r.Perm(len(layers))[:1+r.IntN(len(layers))] {
		c := layers[i]
		p, pause := c.Limit.Period(), Pause(r, c.Limit)
		c.Key, c.Mode = pick(r, "a", "a", "a", "b"), c.Mode|limiter.Backdated
		c.Cost = pick(r, Cost(r, c.Limit), Cost(r, c.Limit), 1, 2, pick(r, 3*min(c.Limit.Burst(), math.MaxInt/3), -1, math.MaxInt))
		past := Past{
			Ago:     pick(r, pause, pause, pause, p/2, p+pause, pick(r, 3*p, -pause, -pause, -3*p)).Truncate(time.Microsecond),
			Lasts:   pick(r, 0, 0, 0, 0, 0, 0, p, 3*p),
			Charged: c.Cost,
		}
		if r.IntN(10) == 0 {
			c.Mode |= limiter.Block
			past.Lasts = pick(r, p, p, p, pause, pause, pick(r, limiter.MinPeriod, 3*limiter.MaxPeriod))
		}
		checks, pasts = append(checks, c), append(pasts, past)
	}
	return checks, pasts
}

// correction returns other final costs, mostly refunds, for a report or a decision.
func correction(r *rand.Rand, of Step) (checks []limiter.Check, pasts []Past) {
	checks, pasts = slices.Clone(of.Checks), make([]Past, len(of.Checks))
	copy(pasts, of.Past)
	for i := range checks {
		c := &checks[i]
		pasts[i].Charged, pasts[i].Told = c.Cost, max(c.Cost, 0)
		c.Mode = c.Mode&^(limiter.Peek|limiter.Grant) | limiter.Backdated
		c.Cost = pick(r, 0, 0, 0, c.Cost/2, c.Cost, Cost(r, c.Limit), -1)
	}
	return checks, pasts
}
