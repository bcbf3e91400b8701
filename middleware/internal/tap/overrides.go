package tap

import (
	"context"
	"net/http"
	"reflect"

	"github.com/ratelayer/ratelayer/limiter"
)

// Overrides are limits for particular callers that can be found without a request.
type Overrides interface {
	// LimitFor is the layer's LimitFor.
	LimitFor(*http.Request) (limiter.Limit, bool)
	// LimitOf returns the caller's own limit, or the zero Limit if they have none. It
	// reports false if only a request could tell.
	LimitOf(Caller) (limit limiter.Limit, known bool)
}

// A carrier gets overrides through Layer.LimitFor, which is a plain function. [OverridesIn]
// knows the carrier's method by its code pointer, so it never calls an application's function.
// It then calls the method with a request that asks for the overrides.
type carrier struct{ overrides Overrides }

type answerKey struct{}

func (c *carrier) limitFor(r *http.Request) (limiter.Limit, bool) {
	if r.URL == nil { // no real request lacks one
		if answer, asked := r.Context().Value(answerKey{}).(*Overrides); asked {
			*answer = c.overrides
			return limiter.Limit{}, false
		}
	}
	return c.overrides.LimitFor(r)
}

// LimitFor returns o.LimitFor in a form from which [OverridesIn] gets o back.
func LimitFor(o Overrides) func(*http.Request) (limiter.Limit, bool) {
	return (&carrier{o}).limitFor
}

// OverridesIn returns the overrides behind a function from [LimitFor], and nil for any other.
func OverridesIn(limitFor func(*http.Request) (limiter.Limit, bool)) (o Overrides) {
	if reflect.ValueOf(limitFor).Pointer() == reflect.ValueOf(LimitFor(nil)).Pointer() {
		limitFor(new(http.Request).WithContext(context.WithValue(context.Background(), answerKey{}, &o)))
	}
	return o
}
