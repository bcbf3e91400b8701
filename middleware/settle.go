package middleware

import (
	"context"
	"fmt"
	"slices"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
)

// Settle replaces what the request was charged in a layer with its true cost,
// such as the rows returned. A greater cost is charged whether or not it fits.
// ctx is the request's context, and the layer has [Layer.Settles] set. Call it
// before writing the response, and the headers show the result.
//
// It does nothing if the layer did not apply to the request, or is settled
// already. It is an error if there is no such layer, or the handler has returned.
func Settle(ctx context.Context, layer string, cost int) error {
	if cost < 0 {
		return fmt.Errorf("middleware: cost %d is negative", cost)
	}
	var err error
	found := visitHolds(ctx, func(x *exchange) bool {
		l := x.plan.layerNamed[layer]
		if l == nil || !l.Settles {
			return false
		}
		if i := slices.Index(x.layers, applied{layer: l}); i >= 0 && !isSlot(&x.checks[i]) {
			x.stage(i, cost, 0)
			err = x.settle()
		}
		return true
	})
	if !found {
		return fmt.Errorf("middleware: the context is not that of a running request behind a layer %q with Settles set", layer)
	}
	return err
}

// DecisionFrom returns the decision on the request whose context is ctx, while
// its handler runs. It needs [Config.ExposeDecision], and reports false if no
// layer applied. Behind several middlewares, it is the innermost decision.
func DecisionFrom(ctx context.Context) (d Decision, ok bool) {
	ok = visitHolds(ctx, func(x *exchange) bool {
		if !x.plan.ExposeDecision || len(x.checks) == 0 {
			return false
		}
		if x.err != nil {
			d = *x.record(headers.Verdict{Tightest: -1})
		} else {
			d = *x.record(headers.Judge(x.checks, x.results))
		}
		d.Layers = slices.Clone(d.Layers)
		return true
	})
	return d, ok
}

// visitHolds calls visit, under the lock, on the live holds from the innermost
// out, and reports whether one of them was the one sought.
func visitHolds(ctx context.Context, visit func(*exchange) (found bool)) bool {
	locked := func(h *hold) bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return h.exchange != nil && visit(h.exchange)
	}
	for {
		h, ok := ctx.Value(holdKey{}).(*hold)
		if !ok || locked(h) {
			return ok
		}
		ctx = h.Context
	}
}

// settling is the part of an exchange's charges that one store call settles.
type settling struct {
	indexes []int
	checks  []limiter.Check
	results []limiter.Result
	// failed reports that the store has already failed this request once.
	failed bool
}

// stage adds a charge, if it is open, to the next call of settle.
func (x *exchange) stage(i, cost int, mode limiter.Mode) {
	c, r := &x.checks[i], &x.results[i]
	if !r.Receipt.Open {
		return
	}
	if cost == c.Cost && mode == 0 && c.Limit.Lockout() == 0 {
		r.Receipt.Open = false // the store has nothing to learn
		return
	}
	s := &x.settling
	s.indexes, s.checks, s.results = append(s.indexes, i), append(s.checks, *c), append(s.results, *r)
	staged := &s.checks[len(s.checks)-1]
	staged.Cost, staged.Mode = cost, c.Mode|mode
}

func (x *exchange) settle() error {
	s := &x.settling
	if len(s.indexes) == 0 {
		return nil
	}
	err := x.plan.Store.Settle((*detached)(x.hold), s.checks, s.results)
	for n, i := range s.indexes {
		x.results[i] = s.results[n] // after an error too, as other shards may have renewed theirs
		if err != nil && s.checks[n].Mode&limiter.Renew == 0 {
			x.results[i].Receipt.Open = false // it may have gone through, and must not twice
		}
	}
	clear(s.checks) // the keys
	s.indexes, s.checks, s.results, s.failed = s.indexes[:0], s.checks[:0], s.results[:0], err != nil
	return err
}

// settleLast is the request's last call. If the store has made the request wait
// out one timeout already, the response does not wait for another.
func (x *exchange) settleLast() {
	if x.settling.failed && len(x.settling.checks) > 0 {
		s, p, ctx := x.settling, x.plan, (*detached)(x.hold)
		x.settling = settling{} // the goroutine has the slices now
		go func() {
			if err := p.Store.Settle(ctx, s.checks, s.results); err != nil {
				p.logFailure(err)
			}
		}()
	}
	x.settleOrLog()
	x.settling.failed = false
}

func (x *exchange) settleOrLog() {
	if err := x.settle(); err != nil {
		x.plan.logFailure(err)
	}
}
