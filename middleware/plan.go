package middleware

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelayer/ratelayer/internal/fault"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/clientip"
	"github.com/ratelayer/ratelayer/middleware/internal/iprange"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// A setup is a valid Config and the layers of With, made ready for requests. It
// is never changed, so a request keeps the plan that it started with.
type setup struct {
	main       *plan
	atRoutes   []*plan // one for each call of With
	layerNamed map[string]*layer
}

// A plan is the layers that are decided together.
type plan struct {
	*shared
	layers []layer
	// source is the layers as With got them, to be compiled again for a new Config.
	source []Layer
	// atRoute reports that the plan is from With.
	atRoute bool
	// selects reports that there are routes or exemptions to look at.
	selects bool
	// reachable reports that handlers need a way back to their exchange.
	reachable bool

	// In the sets and tables, an id is the index of a layer. The one after the
	// last layer's stands for Exempt.Routes.
	unrouted route.Set
	routes   route.Table
	except   route.Table

	exchanges sync.Pool
}

// shared is what all the plans of a setup have in common.
type shared struct {
	Config      // without its Layers
	owner       *Middleware
	group       *limiter.Group
	clientIP    *clientip.Resolver
	exemptIPs   iprange.Set
	failureLogs rate.Sometimes
}

// newSetup compiles cfg, and then the layers of With that the previous setup had.
func newSetup(owner *Middleware, cfg Config, atRoutes []*plan) (*setup, error) {
	sh := &shared{Config: cfg, owner: owner, group: limiter.NewGroup(cfg.Store), failureLogs: rate.Sometimes{Interval: time.Minute}}
	sh.Layers, sh.Exempt.Routes = nil, slices.Clone(cfg.Exempt.Routes)
	if sh.Refuse == nil {
		sh.Refuse = refuseByDefault
	}
	if cfg.ClientIP.Logger == nil {
		cfg.ClientIP.Logger = cfg.Logger
	}

	s := &setup{layerNamed: map[string]*layer{}}
	var faults fault.List
	var err error
	s.main = s.compile(&faults, sh, cfg.Layers)
	sh.exemptIPs, err = iprange.Parse("IPs", cfg.Exempt.IPs)
	if faults.Add("Exempt", err); sh.exemptIPs.HasWholeFamily() {
		faults.Addf("Exempt.IPs", "they exempt every address of IPv4 or IPv6; list your own networks")
	}
	sh.clientIP, err = clientip.New(cfg.ClientIP)
	faults.Add("ClientIP", err)
	faults.Add("Headers", cfg.Headers.Validate())
	if len(faults) > 0 {
		return nil, configError(faults)
	}
	for _, p := range atRoutes {
		if err := s.addRoute(p.source); err != nil {
			return nil, fmt.Errorf("middleware: the config clashes with layers that With has added:\n%w", errors.Unwrap(err))
		}
	}
	return s, nil
}

func (s *setup) plans() []*plan { return slices.Concat([]*plan{s.main}, s.atRoutes) }

// with returns a setup that has one more plan.
func (s *setup) with(layers []Layer) (*setup, error) {
	next := &setup{main: s.main, atRoutes: slices.Clip(s.atRoutes), layerNamed: maps.Clone(s.layerNamed)}
	return next, next.addRoute(layers)
}

func (s *setup) addRoute(layers []Layer) error {
	var faults fault.List
	p := s.compile(&faults, s.main.shared, layers)
	if len(faults) > 0 {
		return configError(faults)
	}
	p.source = layers
	s.atRoutes = append(s.atRoutes, p)
	return nil
}

func configError(faults fault.List) error {
	return fmt.Errorf("middleware: invalid config:\n%w", faults.Err())
}

func (p *plan) exemptID() int { return len(p.layers) }

func (sh *shared) logger() *slog.Logger {
	if sh.Logger != nil {
		return sh.Logger
	}
	return slog.Default()
}

func (sh *shared) logFailure(err error) {
	if !errors.Is(err, limiter.ErrUnavailable) { // that store has said so itself
		sh.failureLogs.Do(func() { sh.logger().Error("ratelayer: the store failed", "error", err) })
	}
}
