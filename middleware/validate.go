package middleware

import (
	"slices"

	"github.com/ratelayer/ratelayer/internal/fault"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// This file finds the settings that contradict each other or would do nothing.

// validateReach finds the routes of layer i that no request could bring it to.
func (p *plan) validateReach(faults *fault.List, i int) {
	l := &p.layers[i]
	routes := l.Routes
	if len(routes) == 0 {
		routes = []string{"/"}
	}
	for n, pattern := range routes {
		methods := route.Passing(route.MethodIn(pattern), l.Methods, l.ExceptMethods)
		spared := !slices.ContainsFunc(methods, func(method string) bool { return !p.except.Covers(i, method, pattern) })
		switch {
		case len(methods) == 0 && len(l.Methods) > 0:
			faults.Addf(fault.Index("Routes", n), "%q never applies, since its method is not in Methods", pattern)
		case len(methods) == 0:
			faults.Addf(fault.Index("Routes", n), "%q never applies, since its method is in ExceptMethods", pattern)
		case spared && len(l.Routes) == 0:
			faults.Addf("Except", `it spares every request; "/" is every path, and "/{$}" is the root alone`)
		case spared:
			faults.Addf(fault.Index("Routes", n), "%q never applies, since Except spares all of it", pattern)
		}
	}
}

// validateKeys finds a key that cannot tell callers apart. atRoute says that the layer is
// behind a router, which may have the path's values.
func (l *layer) validateKeys(faults *fault.List, atRoute bool) {
	for _, key := range []struct {
		field  string
		traits keyTraits
	}{{"Key", traitsOf(l.Key)}, {"Scope", traitsOf(l.Scope)}} {
		if chain := key.traits.chain; chain != "" {
			faults.Addf(key.field, "a caller can put anything first in %q; to count by address behind a proxy, "+
				"leave this out, and list the proxy in TrustedProxies under ClientIP", chain)
		}
		for _, name := range key.traits.wildcards {
			if l.choice == nil && (!atRoute || len(l.Routes) > 0) || l.choice != nil && !l.choice.Has(name) {
				faults.Addf(key.field, `none of the layer's Routes has the wildcard %q, as in "/users/{id}"`, "{"+name+"}")
			}
		}
	}
}

func (l *Layer) validateOptions(faults *fault.List) {
	const inFlight = "an in-flight limit frees its slot whatever the outcome"
	const neverByIP = "the layer never counts by address; set PerIP, or leave out the Key"
	isInFlight := l.Limit.HasSlots()
	for _, rule := range []struct {
		broken       bool
		field, cause string
	}{
		{l.PerIP && l.Key == nil, "PerIP", "there is no Key to split; a layer without one counts by address already"},
		{l.RequireKey && l.Key == nil, "RequireKey", "there is no Key to require"},
		{l.PerRoute && len(l.Routes) == 0, "PerRoute", "there are no Routes to count apart; list each endpoint"},
		{l.IPv4Prefix < 0 || l.IPv4Prefix > 32, "IPv4Prefix", "it is not between 1 and 32, as in 24"},
		{l.IPv6Prefix < 0 || l.IPv6Prefix > 128, "IPv6Prefix", "it is not between 1 and 128, as in 48"},
		{l.IPv4Prefix != 0 && l.RequireKey && !l.PerIP, "IPv4Prefix", neverByIP},
		{l.IPv6Prefix != 0 && l.RequireKey && !l.PerIP, "IPv6Prefix", neverByIP},
		{l.MinCount != 0 && l.LimitFor == nil, "MinCount", "there is no LimitFor to bound"},
		{l.MaxCount != 0 && l.LimitFor == nil, "MaxCount", "there is no LimitFor to bound"},
		{l.MinCount < 0 || int64(l.MinCount) > limiter.MaxWindowCount, "MinCount", "it is not between 0 and 10^15"},
		{l.MaxCount < 0 || int64(l.MaxCount) > limiter.MaxWindowCount, "MaxCount", "it is not between 0 and 10^15"},
		{l.MaxCount > 0 && l.MinCount > l.MaxCount, "MinCount", "it is above MaxCount"},
		{l.MaxCount > 0 && l.Limit == limiter.Unlimited(), "MaxCount", "the layer's own Limit is unlimited"},
		{len(l.Methods) > 0 && len(l.ExceptMethods) > 0, "ExceptMethods", "Methods is set too; use one or the other"},
		{isInFlight && l.ChargeRefused, "ChargeRefused", "a refused request is not in flight"},
		{isInFlight && l.CountIf != nil, "CountIf", inFlight},
		{isInFlight && l.Settles, "Settles", inFlight},
		{l.MaxDelay < 0 || l.MaxDelay > limiter.MaxPeriod, "MaxDelay", "it is not between 0 and 366 days"},
		{l.OnFailure > limiter.FailClosed, "OnFailure", "it is not CountLocally, FailOpen or FailClosed"},
	} {
		if rule.broken {
			faults.Addf(rule.field, "%s", rule.cause)
		}
	}
}
