// Package metrics exports a middleware's decisions, and the health of its store,
// to Prometheus.
//
//	m := metrics.New(store)
//	prometheus.MustRegister(m)
//	mw, err := middleware.New(middleware.Config{Store: m.Store(), Observe: m.Observe, Layers: layers})
//
// No label comes from a request: the only one that varies is a layer's name.
// docs/operations.md lists the series, and the queries worth an alert.
package metrics

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/internal/striped"
	"github.com/ratelayer/ratelayer/store/memstore"
)

// These number the counts in the counters of requests.
const (
	requestAllowed = iota
	requestRefused
	requestMissingKey
	requestUnavailable
	requestCancelled
)

// These number the counts in a layer's counters. The first four are its outcomes.
const (
	layerAllowed = iota
	layerRefused
	layerShadowRefused
	layerUndecided
	layerNoKey
	layerDegraded
)

// A Collector is a prometheus.Collector for one store and the middlewares that
// use it. It is safe for concurrent use. Make one with [New].
type Collector struct {
	store    *timedStore
	health   *health
	requests *striped.Counters
	layers   layerCounters
	descs    descs

	reloadsApplied, reloadsRefused atomic.Uint64
	stale                          atomic.Bool
}

// New returns a collector for store. Nil means a new memory store.
//
// The store may be wrapped, for tracing say. To find the memory, Redis or
// failover store inside, the first scrape makes one call to Reset, for a layer
// named "ratelayer.metrics". A wrapper need only pass on that call's context.
func New(store limiter.Store) *Collector {
	if store == nil {
		store = memstore.New(memstore.Config{})
	}
	timed := &timedStore{Store: store, latency: newLatency()}
	return &Collector{store: timed, health: newHealth(timed), requests: new(striped.Counters), descs: newDescs()}
}

// Store returns the store given to [New], wrapped so that its decisions are
// timed and its errors counted. It is for [middleware.Config.Store].
func (c *Collector) Store() limiter.Store { return c.store }

// Observe counts a decision. It is for [middleware.Config.Observe].
func (c *Collector) Observe(r *http.Request, d *middleware.Decision) {
	stripe := striped.Of(d)
	outcome := requestAllowed
	if d.Status != 0 {
		outcome = refusalOutcome(r, d)
	}
	c.requests[stripe][outcome].Add(1)
	for i := range d.Layers {
		l := &d.Layers[i]
		counts := &c.layers.of(l.Name)[stripe]
		counts[layerOutcome(d, l)].Add(1)
		if l.NoKey {
			counts[layerNoKey].Add(1)
		}
		if l.Degraded {
			counts[layerDegraded].Add(1)
		}
	}
}

// Reloaded counts a reload of the policy, which err refused unless it is nil. It
// is for policy.Options.OnReload.
func (c *Collector) Reloaded(err error) {
	c.stale.Store(err != nil)
	if err != nil {
		c.reloadsRefused.Add(1)
	} else {
		c.reloadsApplied.Add(1)
	}
}

func refusalOutcome(r *http.Request, d *middleware.Decision) int {
	switch {
	case d.Status == http.StatusTooManyRequests:
		return requestRefused
	case d.Err == nil: // The key was missing, or the body that holds it was in doubt.
		return requestMissingKey
	case gaveUp(r.Context(), d.Err):
		return requestCancelled
	}
	return requestUnavailable
}

func layerOutcome(d *middleware.Decision, l *middleware.LayerResult) int {
	switch {
	case d.Err != nil:
		return layerUndecided
	case l.Allowed:
		return layerAllowed
	case l.Shadow:
		return layerShadowRefused
	}
	return layerRefused
}

// gaveUp reports that err, which is not nil, is the caller's doing and not the store's.
func gaveUp(ctx context.Context, err error) bool {
	return errors.Is(err, ctx.Err())
}
