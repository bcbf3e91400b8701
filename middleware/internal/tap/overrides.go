package tap

import (
	"net/http"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/internal/rider"
)

// Overrides are limits for particular callers that can be found without a request.
type Overrides interface {
	// LimitFor is the layer's LimitFor.
	LimitFor(*http.Request) (limiter.Limit, bool)
	// LimitOf returns the caller's own limit, or the zero Limit if they have none. It
	// reports false if only a request could tell.
	LimitOf(Caller) (limit limiter.Limit, known bool)
}

// A carrier has overrides ride along with a layer's LimitFor; see package rider.
type carrier struct{ overrides Overrides }

func (c *carrier) limitFor(r *http.Request) (limiter.Limit, bool) {
	if rider.Answer(r, &c.overrides) {
		return limiter.Limit{}, false
	}
	return c.overrides.LimitFor(r)
}

// LimitFor returns o.LimitFor in a form from which [OverridesIn] gets o back.
func LimitFor(o Overrides) func(*http.Request) (limiter.Limit, bool) {
	return (&carrier{o}).limitFor
}

// OverridesIn returns the overrides behind a function from [LimitFor], and nil for any other.
func OverridesIn(limitFor func(*http.Request) (limiter.Limit, bool)) Overrides {
	if !rider.SameCode(limitFor, LimitFor(nil)) {
		return nil
	}
	return rider.Ask[Overrides](func(r *http.Request) { limitFor(r) })
}
