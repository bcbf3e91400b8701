package middleware

import (
	"context"
	"fmt"
	"slices"
)

// Settle replaces what the request was charged in a layer with its true cost,
// such as the rows returned. A greater cost is charged whether or not it fits.
// ctx is the request's context, and the layer has [Layer.Settles] set. Call it
// before writing the response, and the headers show the result.
//
// It does nothing if the layer did not apply to the request, or is settled
// already. It is an error if there is no such layer, or the handler has returned.
func Settle(ctx context.Context, layerName string, cost int) error {
	if cost < 0 {
		return fmt.Errorf("middleware: cost %d is negative", cost)
	}
	var err error
	found := visitHolds(ctx, func(h *hold) bool {
		x := h.exchange
		settles := func(l *layer) bool { return l.Name == layerName && l.Settles }
		if i := slices.IndexFunc(x.layers, func(l applied) bool { return settles(l.layer) }); i >= 0 {
			if !x.tab.Checks[i].Limit.HasSlots() {
				x.tab.SetCost(i, cost)
				err = x.tab.Settle(h.Context)
			}
			return true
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
