package middleware

import (
	"slices"
	"strings"

	"github.com/ratelayer/ratelayer/internal/fault"
	"github.com/ratelayer/ratelayer/internal/layername"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// compile makes a plan of layers, and enters their names in the setup.
func (s *setup) compile(faults *fault.List, sh *shared, layers []Layer) *plan {
	switch n := len(s.layerNamed) + len(layers); {
	case len(layers) == 0:
		faults.Addf("Layers", "there are none, so nothing would be limited")
	case n > MaxLayers:
		faults.Addf("Layers", "%d are more than the %d allowed", n, MaxLayers)
		return nil
	}
	p := &plan{shared: sh, layers: make([]layer, len(layers)), unrouted: route.NewSet(len(layers) + 1)}
	p.exchanges.New = func() any { return newExchange(p) }
	for i := range layers {
		p.layers[i].Layer = layers[i]
		faults.Add(fault.Index("Layers", i), p.compileLayer(i, s.layerNamed))
	}
	faults.Add("Exempt", addPatterns(&p.except, "Routes", sh.Exempt.Routes, p.exemptID()))
	p.selects = !p.routes.Empty() || !p.except.Empty() || len(sh.Exempt.IPs) > 0 || sh.Exempt.When != nil
	return p
}

func (p *plan) compileLayer(i int, layerNamed map[string]*layer) error {
	l := &p.layers[i]
	l.check = limiter.Check{Layer: l.Name, Limit: l.Limit, Cost: 1, Mode: l.checkMode(), OnFailure: l.OnFailure}
	if !l.Shadow {
		l.check.MaxDelay = l.MaxDelay
	}
	p.reachable = p.reachable || l.Settles || p.ExposeDecision
	if l.Refuse == nil {
		l.Refuse = p.Refuse
	}
	if len(l.Routes) == 0 {
		p.unrouted.Add(i)
	}

	var faults fault.List
	faults.Add("Name", layername.Validate(l.Name))
	if layerNamed[l.Name] != nil && l.Name != "" {
		faults.Addf("Name", "an earlier layer has this name too")
	}
	layerNamed[l.Name] = l
	faults.Add("Limit", l.Limit.Validate())
	faults.Add("", addPatterns(&p.routes, "Routes", l.Routes, i))
	faults.Add("", addPatterns(&p.except, "Except", l.Except, i))
	l.Methods = compileMethods(&faults, "Methods", l.Methods)
	l.ExceptMethods = compileMethods(&faults, "ExceptMethods", l.ExceptMethods)
	l.validateOptions(&faults)
	for _, f := range faults {
		f.Layer = l.Name
	}
	return faults.Err()
}

func addPatterns(table *route.Table, field string, patterns []string, id int) error {
	var faults fault.List
	for i, pattern := range patterns {
		faults.Add(fault.Index(field, i), table.Add(pattern, id))
	}
	return faults.Err()
}

func compileMethods(faults *fault.List, field string, methods []string) []string {
	for i, method := range methods {
		if method == "" || strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") != "" {
			faults.Addf(fault.Index(field, i), `%q is not one method in upper case, such as "POST"`, method)
		}
	}
	return slices.Clone(methods)
}

// validateOptions finds the settings that contradict each other or would do nothing.
func (l *Layer) validateOptions(faults *fault.List) {
	const inFlight = "an in-flight limit frees its slot whatever the outcome"
	isInFlight := l.Limit.HasSlots()
	for _, rule := range []struct {
		broken       bool
		field, cause string
	}{
		{l.PerIP && l.Key == nil, "PerIP", "there is no Key to split; a layer without one counts by address already"},
		{l.RequireKey && l.Key == nil, "RequireKey", "there is no Key to require"},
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
