package middleware

import (
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
)

// A Decision is what became of one request. It holds no key and no address, so
// it is safe to log.
type Decision struct {
	// Status is 0 if the request passes. Otherwise it is the status to answer
	// with: 429; 400 for a key that is required and missing, or for a body field
	// that is in doubt; 413 for a body that is too long to find a field in; or 503
	// when the store could not decide.
	Status int
	// Tightest names the layer that the headers describe: on a refusal, the
	// refusing layer with the longest wait. It can be empty.
	Tightest string
	// RetryAfter is the time until the same request would pass every layer. It
	// is 0 if that is now, or never.
	RetryAfter time.Duration
	// Layers are those that applied to the request, in the order of the Config.
	Layers []LayerResult
	// Err is why the store could not decide: its own error, or the request's
	// context's.
	Err error

	reason   *reason // nil if the request passes
	tightest *layer
}

// Message says why the request was refused, in a sentence for the caller. It is
// empty if the request passes.
func (d *Decision) Message() string {
	if d.reason == nil {
		return ""
	}
	return d.reason.message
}

// A LayerResult is one layer's part in a [Decision].
type LayerResult struct {
	Name string
	// Route is the pattern whose budget this is, in a layer that is PerRoute. A request that
	// routers could serve by several has a result for each.
	Route string
	// Shadow reports that the layer's verdict, Allowed, was not enforced.
	Shadow bool
	// NoKey reports that the layer's Key found nothing.
	NoKey bool
	limiter.Result
}

// Refused reports whether this layer refused the request.
func (l *LayerResult) Refused() bool { return !l.Allowed && !l.Shadow }

// record fills in the exchange's own Decision, which lives until its release.
func (x *exchange) record(verdict headers.Verdict) *Decision {
	t, d := x.tab, &x.decision
	d.Status, d.Tightest, d.RetryAfter, d.Err, d.reason, d.tightest = 0, "", verdict.RetryAfter, t.Failure, nil, nil
	d.Layers = slices.Grow(d.Layers[:0], len(x.layers))[:len(x.layers)]
	for i := range x.layers {
		x.describeLayer(i, &d.Layers[i])
	}
	switch i := verdict.Tightest; {
	case t.Failure != nil:
		if verdict.Refused || !t.Results[0].Degraded { // without Degraded, the caller has left
			d.reason = unavailable
		}
	case i >= 0:
		d.tightest, d.Tightest = x.layers[i].layer, x.layers[i].Name
		if verdict.Refused {
			d.reason = x.reasonOf(i)
		}
	}
	if d.reason != nil {
		d.Status = d.reason.status
	}
	return d
}

func (x *exchange) describeLayer(i int, part *LayerResult) {
	l := &x.layers[i]
	c := &x.tab.Checks[i]
	route, key := "", c.Key
	if l.PerRoute && l.flaw == nil {
		route, _, key = takeRoute(c)
	}
	part.Name, part.Route, part.Shadow, part.NoKey = l.Name, route, l.Shadow, l.Key != nil && key == ""
	part.Result = x.tab.Results[i]
	if l.retry > 0 || slices.Contains(x.missed, i) {
		part.Degraded = true
	}
}

// reasonOf says why a layer refused the request.
func (x *exchange) reasonOf(i int) *reason {
	switch c := &x.tab.Checks[i]; {
	case !x.tab.Results[i].Never:
		return overLimit
	case x.layers[i].flaw != nil:
		return x.layers[i].flaw
	case c.Limit.Count() == 0:
		return zeroLimit
	case c.Cost < 0:
		return unknownCost
	}
	return tooCostly
}
