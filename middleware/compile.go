package middleware

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelayer/ratelayer/internal/fault"
	"github.com/ratelayer/ratelayer/internal/layername"
	"github.com/ratelayer/ratelayer/internal/lease"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/clientip"
	"github.com/ratelayer/ratelayer/middleware/internal/iprange"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// A plan is a valid Config, made ready for requests. It is never changed, so a
// request keeps the one that it started with.
type plan struct {
	Config
	layers     []layer
	layerNamed map[string]*layer
	clientIP   *clientip.Resolver
	exemptIPs  iprange.Set
	// reachable reports that handlers get a way back to their exchange.
	reachable bool

	// In the sets and tables, an id is the index of a layer. The one after the
	// last layer's stands for Exempt.Routes.
	unrouted route.Set
	routes   route.Table
	except   route.Table

	exchanges   sync.Pool
	keeper      lease.Keeper
	failureLogs rate.Sometimes
}

func compile(cfg Config) (*plan, error) {
	p := &plan{
		Config:      cfg,
		layers:      make([]layer, len(cfg.Layers)),
		layerNamed:  map[string]*layer{},
		unrouted:    route.NewSet(len(cfg.Layers) + 1),
		failureLogs: rate.Sometimes{Interval: time.Minute},
	}
	p.exchanges.New = func() any { return newExchange(p) }
	if p.Refuse == nil {
		p.Refuse = refuseJSON
	}
	if cfg.ClientIP.Logger == nil {
		cfg.ClientIP.Logger = cfg.Logger
	}

	var faults fault.List
	switch n := len(cfg.Layers); {
	case n == 0:
		faults.Addf("Layers", "there are none, so nothing would be limited")
	case n > MaxLayers:
		faults.Addf("Layers", "%d are more than the %d allowed", n, MaxLayers)
		return nil, configError(faults)
	}
	for i := range cfg.Layers {
		faults.Add(fault.Index("Layers", i), p.compileLayer(i))
	}
	faults.Add("Exempt", addPatterns(&p.except, "Routes", cfg.Exempt.Routes, p.exemptID()))
	var err error
	p.exemptIPs, err = iprange.Parse("IPs", cfg.Exempt.IPs)
	faults.Add("Exempt", err)
	p.clientIP, err = clientip.New(cfg.ClientIP)
	faults.Add("ClientIP", err)
	faults.Add("Headers", cfg.Headers.Validate())
	if len(faults) > 0 {
		return nil, configError(faults)
	}
	return p, nil
}

func configError(faults fault.List) error {
	return fmt.Errorf("middleware: invalid config:\n%w", faults.Err())
}

func (p *plan) exemptID() int { return len(p.layers) }

func (p *plan) logger() *slog.Logger {
	if p.Logger != nil {
		return p.Logger
	}
	return slog.Default()
}

func (p *plan) compileLayer(i int) error {
	l := &p.layers[i]
	l.Layer = p.Layers[i]
	l.check = limiter.Check{Layer: l.Name, Limit: l.Limit, Cost: 1, Mode: l.checkMode(), OnFailure: l.OnFailure}
	p.reachable = p.reachable || l.Settles || p.ExposeDecision
	if l.Refuse == nil {
		l.Refuse = p.Refuse
	}
	if len(l.Routes) == 0 {
		p.unrouted.Add(i)
	}

	var faults fault.List
	faults.Add("Name", layername.Validate(l.Name))
	if p.layerNamed[l.Name] != nil && l.Name != "" {
		faults.Addf("Name", "an earlier layer has this name too")
	}
	p.layerNamed[l.Name] = l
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
	isInFlight := l.Limit.Algorithm() == limiter.AlgorithmInFlight
	for _, rule := range []struct {
		broken       bool
		field, cause string
	}{
		{l.PerIP && l.Key == nil, "PerIP", "there is no Key to split; a layer without one counts by address already"},
		{l.RequireKey && l.Key == nil, "RequireKey", "there is no Key to require"},
		{l.MinCount != 0 && l.LimitFor == nil, "MinCount", "there is no LimitFor to bound"},
		{l.MaxCount != 0 && l.LimitFor == nil, "MaxCount", "there is no LimitFor to bound"},
		{l.MinCount < 0 || l.MinCount > limiter.MaxCount, "MinCount", "it is not between 0 and 1,000,000,000"},
		{l.MaxCount < 0 || l.MaxCount > limiter.MaxCount, "MaxCount", "it is not between 0 and 1,000,000,000"},
		{l.MaxCount > 0 && l.MinCount > l.MaxCount, "MinCount", "it is above MaxCount"},
		{l.MaxCount > 0 && l.Limit == limiter.Unlimited(), "MaxCount", "the layer's own Limit is unlimited"},
		{len(l.Methods) > 0 && len(l.ExceptMethods) > 0, "ExceptMethods", "Methods is set too; use one or the other"},
		{isInFlight && l.ChargeRefused, "ChargeRefused", "a refused request is not in flight"},
		{isInFlight && l.CountIf != nil, "CountIf", inFlight},
		{isInFlight && l.Settles, "Settles", inFlight},
		{l.OnFailure > limiter.FailClosed, "OnFailure", "it is not CountLocally, FailOpen or FailClosed"},
	} {
		if rule.broken {
			faults.Addf(rule.field, "%s", rule.cause)
		}
	}
}
