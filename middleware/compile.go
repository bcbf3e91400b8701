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
	p := &plan{shared: sh, atRoute: s.main != nil, layers: make([]layer, len(layers)), unrouted: route.NewSet(len(layers) + 1)}
	p.exchanges.New = func() any { return newExchange(p) }
	var exempt fault.List
	if exempt.Add("", addPatterns(&p.except, "Routes", sh.Exempt.Routes, p.exemptID())); p.except.Covers(p.exemptID(), "", "/") {
		exempt.Addf("Routes", `they exempt every request; "/" is every path, and "/{$}" is the root alone`)
	}
	for i := range layers {
		p.layers[i].Layer = layers[i]
		faults.Add(fault.Index("Layers", i), p.compileLayer(i, s.layerNamed))
	}
	faults.Add("Exempt", exempt.Err())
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
	before := len(faults)
	l.Routes = slices.Clone(l.Routes)
	faults.Add("", addPatterns(&p.routes, "Routes", l.Routes, i))
	faults.Add("", addPatterns(&p.except, "Except", l.Except, i))
	l.Methods = compileMethods(&faults, "Methods", l.Methods)
	l.ExceptMethods = compileMethods(&faults, "ExceptMethods", l.ExceptMethods)
	if len(faults) == before { // anything more would only follow from those
		l.compileChoice(&faults)
		p.validateReach(&faults, i)
		l.validateKeys(&faults, p.atRoute)
		l.bindKeys()
	}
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

// compileChoice readies a layer that may need to know which of its routes a request matches.
func (l *layer) compileChoice(faults *fault.List) {
	if !l.hasWildcards() && !l.PerRoute {
		return
	}
	if len(l.Routes) > route.MaxIDs {
		if l.PerRoute || len(traitsOf(l.Key, l.Scope).wildcards) > 0 {
			faults.Addf("Routes", "%d are more than the %d that a layer can tell apart", len(l.Routes), route.MaxIDs)
		}
		return
	}
	l.choice = new(route.Choice)
	for i, pattern := range l.Routes {
		if l.choice.Add(pattern) == nil && l.PerRoute && l.choice.Repeats() {
			faults.Addf(fault.Index("Routes", i), "%q matches just what an earlier route does", pattern)
		}
	}
}

func compileMethods(faults *fault.List, field string, methods []string) []string {
	methods = slices.Clone(methods)
	for i, method := range methods {
		methods[i] = strings.ToUpper(method)
		faults.Add(fault.Index(field, i), route.ValidateMethod(method))
	}
	slices.Sort(methods)
	return slices.Compact(methods)
}
