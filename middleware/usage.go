package middleware

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/internal/bodyfield"
)

// A Caller is whom a layer counts: what its functions return for their requests.
type Caller struct {
	// For a layer that reads the body, Key is the [FieldKey] of the value.
	Scope, Key string
	// IP is needed if Key is empty or the layer is PerIP, and ignored otherwise.
	IP netip.Addr
	// Route is one of the Routes of a layer that is PerRoute. Reset and Block take
	// an empty one for all of them.
	Route string
	// Limit is what the layer's LimitFor gives. Zero means the layer's own.
	Limit limiter.Limit
}

// Peek reports where a caller stands in a layer, and charges nothing.
func (m *Middleware) Peek(ctx context.Context, layer string, caller Caller) (limiter.Result, error) {
	s := m.setup.Load()
	check, err := s.checkFor(layer, caller)
	if err != nil {
		return limiter.Result{}, err
	}
	return s.peek(ctx, check)
}

func (s *setup) peek(ctx context.Context, check limiter.Check) (limiter.Result, error) {
	v, err := s.main.group.Allow(ctx, check)
	if err != nil {
		return limiter.Result{}, err
	}
	return v.Results[0], nil
}

// Reset forgets what a caller has used in a layer, and ends their lockout.
func (m *Middleware) Reset(ctx context.Context, layer string, caller Caller) error {
	s := m.setup.Load()
	return s.eachCounter(layer, caller, func(c limiter.Check) error { return s.main.group.Reset(ctx, c) })
}

// Grant gives a caller more units in a layer, until their window ends. It is an error
// unless their limit is a fixed, anchored or calendar window.
func (m *Middleware) Grant(ctx context.Context, layer string, caller Caller, units int) error {
	s := m.setup.Load()
	check, err := s.checkFor(layer, caller)
	if err != nil {
		return err
	}
	return s.main.group.Grant(ctx, check, units)
}

// Block locks a caller out of a layer for d, on every replica. Reset lifts it.
func (m *Middleware) Block(ctx context.Context, layer string, caller Caller, d time.Duration) error {
	s := m.setup.Load()
	return s.eachCounter(layer, caller, func(c limiter.Check) error { return s.main.group.Block(ctx, c, d) })
}

// eachCounter changes a caller's counter in a layer, and the one that they are counted
// on while their limit is unknown, so that a failed lookup does not undo the change.
func (s *setup) eachCounter(layer string, caller Caller, change func(limiter.Check) error) error {
	routes := []string{caller.Route}
	if l := s.layerNamed[layer]; l != nil && l.PerRoute && caller.Route == "" {
		routes = l.Routes
	}
	for _, caller.Route = range routes {
		check, err := s.checkFor(layer, caller)
		if err != nil {
			return err
		}
		for _, c := range s.layerNamed[layer].withUnknown(check) {
			if err := change(c); err != nil {
				return err
			}
		}
	}
	return nil
}

// Usage reports where r's caller stands in each layer, whatever its routes and
// methods, and charges nothing. A layer that is PerRoute has a result for each route. It leaves out the layers whose When is false,
// whose Key finds nothing in r, that are unlimited, or that are in shadow.
func (m *Middleware) Usage(r *http.Request) ([]LayerResult, error) {
	s := m.setup.Load()
	x := s.main.exchanges.Get().(*exchange)
	defer x.release()
	bodyfield.TakeDoubt(r)
	if x.exempt(r) { // by who the caller is; the route is only that of the question
		return nil, nil
	}
	for _, p := range s.plans() {
		for i := range p.layers {
			x.addStanding(&p.layers[i], r)
		}
	}
	if len(x.layers) == 0 {
		return nil, nil
	}
	clear(x.filledFor)
	for i := range x.tab.Checks {
		c := &x.tab.Checks[i]
		c.Cost, c.Mode, c.MaxDelay = 1, limiter.Peek, 0
	}
	if _, err := x.tab.Decide(r.Context()); err != nil {
		return nil, err
	}
	return slices.Clone(x.record(x.verdict()).Layers), nil
}

// addStanding makes the checks that tell where r's caller stands in a layer, if it knows them.
func (x *exchange) addStanding(l *layer, r *http.Request) {
	if lent := l.lend(r); lent != nil {
		defer takeBack(r, lent)
		r = lent
	}
	switch {
	case l.Shadow || l.When != nil && !l.When(r) || l.Key != nil && l.Key(r) == "":
	case l.PerRoute:
		x.addPerRoute(l, r, l.everyRoute())
	default:
		x.add(l, r)
	}
}

func (s *setup) checkFor(name string, caller Caller) (limiter.Check, error) {
	fail := func(cause string) (limiter.Check, error) {
		return limiter.Check{}, fmt.Errorf("middleware: layer %q: %s", name, cause)
	}
	l := s.layerNamed[name]
	switch {
	case l == nil:
		return fail("there is no such layer")
	case l.Key == nil && caller.Key != "":
		return fail("it counts by address, so the caller needs an IP and no Key")
	case l.Scope == nil && caller.Scope != "":
		return fail("it has no Scope")
	case l.countsByIP(caller.Key) && !caller.IP.IsValid():
		return fail("the caller needs an IP")
	case l.PerRoute && !slices.Contains(l.Routes, caller.Route):
		return fail("it counts each route apart, so the caller needs one of its Routes as their Route")
	case !l.PerRoute && caller.Route != "":
		return fail("it is not PerRoute, so the caller needs no Route")
	}

	c := l.check
	c.Scope, c.Key, c.Mode, c.MaxDelay = caller.Scope, caller.Key, limiter.Peek, 0
	if l.countsByIP(caller.Key) {
		c.IP = l.network(s.main.clientIP, caller.IP.Unmap().WithZone(""))
	}
	if l.PerRoute {
		putRoute(&c, caller.Route)
	}
	if caller.Limit != (limiter.Limit{}) {
		c.Limit = l.bound(caller.Limit).Clamp()
	}
	if err := c.Limit.Validate(); err != nil {
		return fail(err.Error())
	}
	if c.Limit == limiter.Unlimited() {
		return fail("the caller is unlimited, so nothing is counted")
	}
	return c, nil
}
