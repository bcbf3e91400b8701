package middleware

import (
	"cmp"
	"math/bits"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/internal/bodyfield"
	"github.com/ratelayer/ratelayer/middleware/internal/param"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// collect makes the checks of the layers that apply to r. It never visits a
// layer whose routes do not match.
func (x *exchange) collect(r *http.Request) {
	p := x.plan
	bodyfield.TakeDoubt(r) // what was asked before this middleware is not its concern
	if p.selects && (!x.selectByRoute(r) || x.exempt(r)) {
		return
	}
	method := route.MethodOf(r)
	for word, ids := range x.selected {
		for ; ids != 0; ids &= ids - 1 {
			l := &p.layers[word*64+bits.TrailingZeros64(ids)]
			if (l.Methods != nil || l.ExceptMethods != nil) && !l.covers(&method) {
				continue
			}
			if l.When == nil && l.choice == nil {
				x.add(l, r)
			} else {
				x.addIfMet(l, r)
			}
		}
	}
}

// addIfMet makes the checks of a layer whose routes and methods match, unless its condition is false.
func (x *exchange) addIfMet(l *layer, r *http.Request) {
	if lent := l.lend(r); lent != nil {
		defer takeBack(r, lent)
		r = lent
	}
	switch {
	case l.When != nil && param.Surely(false, l.When, r):
		if flaw := bodyFlaw(r); flaw != nil { // the condition may have been true
			x.next(l)
			x.keep(l, flaw)
		}
	case l.PerRoute:
		x.addPerRoute(l, r, l.choice.Winners(r, make([]int, 0, 4)))
	default:
		x.add(l, r)
	}
}

// selectByRoute returns false if the route is exempt.
func (x *exchange) selectByRoute(r *http.Request) bool {
	p := x.plan
	if p.routes.Empty() && p.except.Empty() {
		return true
	}
	copy(x.selected, p.unrouted)
	p.routes.MatchAny(r, x.selected)
	if p.except.Empty() {
		return true
	}
	clear(x.spared)
	p.except.MatchEvery(r, x.spared)
	for word, ids := range x.spared {
		x.selected[word] &^= ids
	}
	return !x.spared.Has(p.exemptID())
}

func (x *exchange) exempt(r *http.Request) bool {
	p := x.plan
	if len(p.Exempt.IPs) > 0 && p.exemptIPs.Contains(x.clientAddr(r)) && !p.clientIP.StandsIn(r) {
		return true
	}
	if p.Exempt.When == nil {
		return false
	}
	exempt := param.Surely(true, p.Exempt.When, r)
	return bodyfield.TakeDoubt(r) == bodyfield.NoDoubt && exempt
}

func (x *exchange) clientAddr(r *http.Request) netip.Addr {
	if !x.hasAddr {
		x.addr, x.hasAddr = x.plan.clientIP.Addr(r), true
	}
	return x.addr
}

// bodyFlaw reports that a layer's functions have asked for a body field that is
// in doubt.
func bodyFlaw(r *http.Request) *reason {
	switch bodyfield.TakeDoubt(r) {
	case bodyfield.Unclear:
		return unclearBody
	case bodyfield.TooLong:
		return bodyTooLong
	default:
		return nil
	}
}

// add makes l's check for r, unless the caller is unlimited.
func (x *exchange) add(l *layer, r *http.Request) {
	c := x.next(l)
	if l.Key != nil {
		if c.Key = l.Key(r); c.Key == "" && l.RequireKey {
			x.keep(l, cmp.Or(bodyFlaw(r), missingKey))
			return
		}
	}
	var retry time.Duration
	if l.LimitFor != nil {
		c.Limit, retry = l.callerLimit(x.plan, r)
	}
	if c.Limit.Algorithm() == limiter.AlgorithmUnlimited {
		if flaw := bodyFlaw(r); flaw != nil { // the handler may find a caller who is not
			x.keep(l, flaw)
		}
		c.Key = ""
		return
	}
	if l.countsByIP(c.Key) {
		c.IP = l.network(x.plan.clientIP, x.clientAddr(r))
	} else if c.IP.IsValid() {
		c.IP = netip.Addr{}
	}
	if l.Scope != nil {
		c.Scope = l.Scope(r)
	}
	if l.Cost != nil {
		c.Cost = l.Cost(r)
	}
	flaw := bodyFlaw(r)
	if flaw == nil && c.Key == "" && l.Key != nil {
		l.warnNoKey(x.plan)
	}
	x.keep(l, flaw)
	if n := len(x.layers) - 1; retry > 0 && flaw == nil {
		c.Layer += unknownSuffix
		x.layers[n].retry, x.filledFor[n], x.hasUnknown = retry, nil, true
	}
}

// next returns the place for l's check, which keep then adds. The last request
// mostly had the same layer there, and then it need not be copied again: add
// overwrites all that depends on the request.
func (x *exchange) next(l *layer) *limiter.Check {
	t := x.tab
	n := len(t.Checks)
	if n == len(x.filledFor) {
		t.Checks, x.layers, x.filledFor = slices.Grow(t.Checks, 1), slices.Grow(x.layers, 1), append(x.filledFor, nil)
	}
	c := &t.Checks[:n+1][n]
	if x.filledFor[n] != l {
		*c, x.filledFor[n] = l.check, l
	}
	return c
}

func (x *exchange) keep(l *layer, flaw *reason) {
	t := x.tab
	n := len(t.Checks)
	t.Checks = t.Checks[:n+1]
	x.layers = x.layers[:n+1]
	if kept := (applied{layer: l, flaw: flaw}); x.layers[n] != kept { // writing a pointer is slow while the collector runs
		x.layers[n] = kept
	}
	c := &t.Checks[n]
	if flaw != nil {
		// A limit of 0 makes it a refusal like any other, whatever the store's health.
		c.Limit, c.OnFailure = limiter.FixedWindow(0, limiter.MinPeriod), limiter.CountLocally
		x.filledFor[n] = nil
	}
	if c.Mode&limiter.Provisional != 0 {
		x.needsOutcome, x.headersWait = true, x.headersWait || !l.Shadow
	}
	x.hasSlots = x.hasSlots || c.Limit.HasSlots()
}
