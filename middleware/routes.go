package middleware

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// This file is what depends on which of a layer's routes a request matches.

// routeEnd parts a route from the caller's key in the key of a PerRoute counter. No
// pattern holds it.
const routeEnd = "\x00"

// putRoute makes a caller's check that of one route. A caller who has only a key becomes
// the scope, which keeps their routes on one shard with the layers that they are the scope of.
func putRoute(c *limiter.Check, pattern string) {
	switch {
	case c.Key == "":
		c.Key = pattern
	case c.Scope == "" && !c.IP.IsValid():
		c.Scope, c.Key = c.Key, pattern
	default:
		c.Key = pattern + routeEnd + c.Key
	}
}

// takeRoute returns the route that putRoute has put in a check, and the caller's own scope and key.
func takeRoute(c *limiter.Check) (pattern, scope, key string) {
	pattern, key, hasBoth := strings.Cut(c.Key, routeEnd)
	if hasBoth || c.IP.IsValid() {
		return pattern, c.Scope, key
	}
	return pattern, "", c.Scope
}

// addPerRoute makes a check for each of the routes that are given by their index.
func (x *exchange) addPerRoute(l *layer, r *http.Request, routes []int) {
	n := len(x.layers)
	if x.add(l, r); len(x.layers) == n || x.layers[n].flaw != nil {
		return
	}
	caller := x.tab.Checks[n]
	for i, index := range routes {
		if i > 0 {
			*x.next(l) = caller
			x.keep(l, nil)
			x.layers[n+i].retry, x.filledFor[n+i], x.hasTwins = x.layers[n].retry, nil, true
		}
		putRoute(&x.tab.Checks[n+i], l.Routes[index])
	}
}

// showOnce hides all but the tightest of a layer's checks, since the headers name each layer once.
func (x *exchange) showOnce(checks []limiter.Check) []limiter.Check {
	for first, end := 0, 0; first < len(checks); first = end {
		for end < len(checks) && x.layers[end].layer == x.layers[first].layer {
			end++
		}
		_, tightest, _ := limiter.Judge(checks[first:end], x.tab.Results[first:end])
		for i := first; i < end && tightest >= 0; i++ {
			if i != first+tightest {
				checks[i].Mode |= limiter.Shadow
			}
		}
	}
	return checks
}

func (l *layer) everyRoute() []int {
	indexes := make([]int, len(l.Routes))
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

func (l *layer) hasWildcards() bool {
	return slices.ContainsFunc(l.Routes, func(pattern string) bool { return strings.Contains(strings.TrimSuffix(pattern, "{$}"), "{") })
}

// bindKeys gives the layer's routes to a key that is just a PathValue, and unwraps a
// routeless key. Any other function may be calling a PathValue, so it is lent a request
// that has the routes.
func (l *layer) bindKeys() {
	hasWildcards := l.choice != nil && l.hasWildcards()
	l.lends = hasWildcards && (l.When != nil || l.Cost != nil || l.LimitFor != nil)
	for _, key := range []*func(*http.Request) string{&l.Key, &l.Scope} {
		if traits := traitsOf(*key); traits.bind != nil && (hasWildcards || len(traits.wildcards) == 0) {
			*key = traits.bind(l.choice)
		} else if hasWildcards && !isPlainKey(*key) {
			l.lends = true
		}
	}
}

// choiceKey finds, in a request's context, the routes of the layer that is asking for a key.
type choiceKey struct{}

// A routedRequest is a request as the functions of a layer with wildcards see it.
type routedRequest struct {
	context.Context
	choice  *route.Choice
	request http.Request
}

func (c *routedRequest) Value(key any) any {
	if key == (choiceKey{}) {
		return c.choice
	}
	return c.Context.Value(key)
}

// lend returns a copy of r in which PathValue finds the layer's routes, or nil if
// nothing could ask for them. Call takeBack after using a copy.
func (l *layer) lend(r *http.Request) *http.Request {
	if !l.lends || !pathValueExists.Load() {
		return nil
	}
	routed := &routedRequest{Context: r.Context(), choice: l.choice}
	routed.request = *r.WithContext(routed)
	return &routed.request
}

// takeBack gives r what the layer's functions have read from the body of its copy.
func takeBack(r, lent *http.Request) {
	if lent.Body != nil && lent.Body != http.NoBody || lent.Form != nil {
		r.Body, r.Form, r.PostForm, r.MultipartForm = lent.Body, lent.Form, lent.PostForm, lent.MultipartForm
	}
}
