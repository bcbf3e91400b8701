package middleware

import (
	"net/http"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
)

// A Decision is what became of one request. It holds no key and no address, so
// it is safe to log.
type Decision struct {
	// Status is 0 if the request passes. Otherwise it is the status to answer
	// with: 429, 400 for a required key that is missing, or 503 when the store
	// could not decide.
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
}

// A LayerResult is one layer's part in a [Decision].
type LayerResult struct {
	Name string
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
	d := &x.decision
	d.Status, d.Tightest, d.RetryAfter, d.Err = 0, "", verdict.RetryAfter, x.err
	d.Layers = slices.Grow(d.Layers[:0], len(x.layers))[:len(x.layers)]
	for i, l := range x.layers {
		part := &d.Layers[i]
		part.Name, part.Shadow, part.NoKey = l.Name, l.Shadow, l.lacksKey(&x.checks[i])
		part.Result = x.results[i]
	}
	if verdict.Tightest >= 0 {
		d.Tightest = x.layers[verdict.Tightest].Name
	}
	if verdict.Refused {
		d.Status = http.StatusTooManyRequests
		if i := verdict.Tightest; x.layers[i].RequireKey && d.Layers[i].NoKey {
			d.Status = http.StatusBadRequest
		}
	}
	return d
}

// recordFailure is record for a request that the store did not decide.
func (x *exchange) recordFailure(passes bool) *Decision {
	d := x.record(headers.Verdict{Tightest: -1})
	if !passes {
		d.Status = http.StatusServiceUnavailable
	}
	return d
}
