package client

import (
	"context"

	"github.com/ratelayer/ratelayer/headers"
)

// A Cost is what a request is expected to spend. A field that is zero or less
// is not given.
type Cost struct {
	// Units count against quotas that state no unit, such as this library's or
	// GitHub's. If they are not given, the request costs 1.
	Units int
	// InputTokens and OutputTokens count against a language model's token quotas.
	// If they are not given, the transport goes by what recent requests cost.
	InputTokens, OutputTokens int
}

type costKey struct{}

// WithCost returns a context whose requests each have the given cost. A request
// then waits until its quotas have that much left.
func WithCost(ctx context.Context, cost Cost) context.Context {
	return context.WithValue(ctx, costKey{}, Cost{
		clamp(cost.Units, mostUnits), clamp(cost.InputTokens, mostUnits/2), clamp(cost.OutputTokens, mostUnits/2),
	})
}

func costOf(ctx context.Context) Cost {
	cost, _ := ctx.Value(costKey{}).(Cost)
	return cost
}

// in returns the cost in the given unit, or 0 if it is not given.
func (c Cost) in(unit headers.Unit) int {
	switch unit {
	case headers.Unstated:
		return max(c.Units, 1)
	case headers.Tokens:
		return c.InputTokens + c.OutputTokens
	case headers.InputTokens:
		return c.InputTokens
	case headers.OutputTokens:
		return c.OutputTokens
	default:
		return 1
	}
}

// A usualCost is the average by which a token quota falls with each answer.
type usualCost struct {
	mean    float64
	samples int
}

// allowance returns what to set aside for a request whose cost is not given. It
// is generous, because the request may be well above the average.
func (u *usualCost) allowance() int {
	const firstGuess = 1000 // the first few falls may be lost in rounding
	if u.samples < few {
		return int(2 * max(u.mean, firstGuess))
	}
	return int(2 * u.mean)
}

// add takes in one fall. An answer that overtakes others shows their falls too,
// and they then show none, which evens out.
func (u *usualCost) add(fall int) {
	const remembered = 32
	u.samples = min(u.samples+1, remembered)
	u.mean += (float64(fall) - u.mean) / float64(u.samples)
}

// learnCost works out from a new reading what requests take from a token quota.
func (q *quota) learnCost(r *reading) {
	if !q.countsTokens() {
		return
	}
	if len(q.readings) == 0 {
		// Others may have spent most of what is missing, so this guess stops no request.
		q.usual = usualCost{mean: float64(min(q.limit-r.remaining, r.remaining/4))}
		return
	}
	if !q.lowest().reset.IsZero() && !r.received.Before(q.lowest().reset) {
		return // there is no telling what came back meanwhile
	}
	before := q.lowest().remaining
	if q.steadiness.possible() {
		before = q.levelAt(r.received)
	}
	q.usual.add(max(before-r.remaining, 0))
}
