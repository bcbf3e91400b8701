package middleware

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/ratelayer/ratelayer/limiter"
)

// Settle replaces what the request was charged in a layer with its true cost,
// such as the rows returned. A greater cost is charged whether or not it fits.
// ctx is the request's context, and the layer has [Layer.Settles] set. Call it
// before writing the response, and the headers show the result.
//
// The cost is the request's whole, so it includes what [Charge] has added; but those
// units are never given back.
//
// It does nothing if the layer did not apply to the request, or is settled
// already. It is an error if there is no such layer, or the handler has returned.
func Settle(ctx context.Context, layer string, cost int) error {
	return withCharge(ctx, layer, cost, func(h *hold, i int) error {
		x := h.exchange
		x.tab.SetCost(i, max(cost-x.layers[i].added, 0))
		return x.tab.Settle(h.Context)
	})
}

// Charge adds units to what the request has been charged in a layer, as a stream
// goes on. They are charged whether or not they fit, and are never given back. ctx is
// the request's context, and the layer has [Layer.Settles] set.
//
// The result says what is left. Stop when its Remaining is 0; it is not Allowed once
// the caller is overdrawn. If the layer does not limit this request, the result is
// unlimited. If the store fails, the result is Degraded and goes by what was last
// known. That is an error only if the layer fails closed. The other errors are
// those of [Settle].
func Charge(ctx context.Context, layer string, units int) (limiter.Result, error) {
	res := limiter.Result{Allowed: true, Limit: math.MaxInt, Remaining: math.MaxInt}
	err := withCharge(ctx, layer, units, func(h *hold, i int) error {
		x := h.exchange
		l := &x.layers[i]
		l.added += min(units, math.MaxInt-l.added)
		standing, err := x.tab.Charge(h.Context, i, units)
		if standing.Degraded && !slices.Contains(x.missed, i) {
			x.missed = append(x.missed, i)
		}
		if l.retry > 0 {
			standing.Degraded = true
			capWait(&standing, l.retry)
		}
		if !l.Shadow && standing.Remaining <= res.Remaining {
			res = standing
		}
		return err
	})
	return res, err
}

// withCharge calls change on the request's charge in a layer that settles, if it has one.
func withCharge(ctx context.Context, layerName string, units int, change func(h *hold, i int) error) (err error) {
	if units < 0 {
		return fmt.Errorf("middleware: cost %d is negative", units)
	}
	settles := func(l *layer) bool { return l.Name == layerName && l.Settles }
	found := visitHolds(ctx, func(h *hold) bool {
		x := h.exchange
		for i, l := range slices.Backward(x.layers) { // more than one, if the request is on several routes
			if settles(l.layer) && !x.tab.Checks[i].Limit.HasSlots() {
				err = cmp.Or(change(h, i), err)
			}
		}
		for i := range x.plan.layers {
			if settles(&x.plan.layers[i]) {
				return true
			}
		}
		return false
	})
	if !found {
		return fmt.Errorf("middleware: the context is not that of a running request behind a layer %q with Settles set", layerName)
	}
	return err
}

// DecisionFrom returns the decision on the request whose context is ctx, while
// its handler runs. It needs [Config.ExposeDecision], and reports false if no
// layer applied. Behind several middlewares, it is the innermost decision.
func DecisionFrom(ctx context.Context) (d Decision, ok bool) {
	ok = visitHolds(ctx, func(h *hold) bool {
		x := h.exchange
		if !x.plan.ExposeDecision || len(x.layers) == 0 {
			return false
		}
		d = *x.record(x.verdict())
		d.Layers = slices.Clone(d.Layers)
		return true
	})
	return d, ok
}
