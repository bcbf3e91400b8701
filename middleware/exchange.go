package middleware

import (
	"math/bits"
	"net/http"
	"net/netip"
	"slices"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/internal/lease"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// An exchange is the working memory of one request. It is pooled, which is how
// a request gets by without allocating.
type exchange struct {
	plan *plan
	// layers, checks and results line up: one of each for every layer that applies.
	layers  []*layer
	checks  []limiter.Check
	results []limiter.Result
	err     error

	addr netip.Addr // the client's, once something has needed it
	// holds reports that a charge stays open while the handler runs, provisional
	// that one depends on the handler, and unsure that the headers do too.
	holds, provisional, unsure bool
	hold                       *hold // nil unless the exchange outlasts the decision

	selected, spared route.Set
	decision         Decision
	settling         settling
	lease            lease.Lease
}

func newExchange(p *plan) *exchange {
	return &exchange{plan: p, selected: slices.Clone(p.unrouted), spared: slices.Clone(p.unrouted)}
}

func (x *exchange) release() {
	for i := range x.checks {
		x.checks[i].Key, x.checks[i].Scope = "", ""
	}
	x.layers = x.layers[:0]
	x.checks = x.checks[:0]
	x.results = x.results[:0]
	x.addr, x.err, x.hold = netip.Addr{}, nil, nil
	x.holds, x.provisional, x.unsure = false, false, false
	x.plan.exchanges.Put(x)
}

// collect makes the checks of the layers that apply to r. It never visits a
// layer whose routes do not match.
func (x *exchange) collect(r *http.Request) {
	p := x.plan
	if !x.selectByRoute(r) || x.exempt(r) {
		return
	}
	for word, ids := range x.selected {
		for ; ids != 0; ids &= ids - 1 {
			l := &p.layers[word*64+bits.TrailingZeros64(ids)]
			if l.coversMethod(r.Method) && (l.When == nil || l.When(r)) {
				x.add(l, r)
			}
		}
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
	return len(p.Exempt.IPs) > 0 && p.exemptIPs.Contains(x.clientAddr(r)) || p.Exempt.When != nil && p.Exempt.When(r)
}

func (x *exchange) clientAddr(r *http.Request) netip.Addr {
	if !x.addr.IsValid() {
		x.addr = x.plan.clientIP.Addr(r)
	}
	return x.addr
}

// add makes l's check for r, unless the caller is unlimited.
func (x *exchange) add(l *layer, r *http.Request) {
	n := len(x.checks)
	if n == cap(x.checks) {
		x.checks = slices.Grow(x.checks, 1)
		x.layers, x.results = slices.Grow(x.layers, cap(x.checks)), make([]limiter.Result, n, cap(x.checks))
	}
	x.checks = x.checks[:n+1]
	c := &x.checks[n]
	*c = l.check
	if l.Key != nil {
		c.Key = l.Key(r)
	}
	switch {
	case c.Key == "" && l.RequireKey:
		// A limit of 0 makes it a refusal like any other, whatever the store's health.
		c.Limit, c.OnFailure = limiter.FixedWindow(0, limiter.MinPeriod), limiter.CountLocally
	case l.LimitFor != nil:
		c.Limit = l.callerLimit(x.plan, r)
	}
	switch c.Limit.Algorithm() {
	case limiter.AlgorithmUnlimited:
		c.Key, x.checks = "", x.checks[:n]
		return
	case limiter.AlgorithmInFlight:
		x.holds = true
	}

	if l.lacksKey(c) && !l.RequireKey {
		l.warnNoKey(x.plan)
	}
	if l.countsByIP(c.Key) {
		c.IP = x.plan.clientIP.Group(x.clientAddr(r))
	}
	if l.Scope != nil {
		c.Scope = l.Scope(r)
	}
	if l.Cost != nil {
		if cost := l.Cost(r); cost >= 0 {
			c.Cost = cost
		}
	}
	if c.Mode&limiter.Provisional != 0 {
		x.holds, x.provisional, x.unsure = true, true, x.unsure || !l.Shadow
	}
	x.layers = x.layers[:n+1]
	x.results = x.results[:n+1]
	x.layers[n] = l
}

// describe writes the headers, unless they must wait for the handler's outcome.
func (x *exchange) describe(h http.Header) headers.Verdict {
	if x.unsure {
		if verdict := headers.Judge(x.checks, x.results); !verdict.Refused {
			return verdict
		}
	}
	return x.plan.Headers.Write(h, x.checks, x.results)
}
