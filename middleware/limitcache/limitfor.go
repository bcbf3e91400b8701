package limitcache

import (
	"context"
	"net/http"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

// LimitFor returns a [middleware.Layer.LimitFor] with a cache of its own, which has
// the zero [Config]. See [New] for what is asked of lookup. It panics if either
// function is nil.
func LimitFor(key func(*http.Request) string, lookup func(ctx context.Context, key string) (limiter.Limit, error)) func(*http.Request) (limiter.Limit, bool) {
	c, err := New(lookup, Config{})
	if err != nil {
		panic(err)
	}
	return c.LimitFor(key, func(limit limiter.Limit) limiter.Limit { return limit })
}

// LimitFor returns a [middleware.Layer.LimitFor] that picks the layer's limit from
// the value of the request's key. The layer's own limit applies if the key is empty,
// if the lookup said [ErrNoLimit], or if pick returns the zero Limit. It panics if
// either function is nil.
func (c *Cache[V]) LimitFor(key func(*http.Request) string, pick func(V) limiter.Limit) func(*http.Request) (limiter.Limit, bool) {
	if key == nil || pick == nil {
		panic("limitcache: LimitFor was given a nil function")
	}
	return func(r *http.Request) (limiter.Limit, bool) {
		value, retry, err := c.get(r.Context(), key(r))
		switch {
		case retry > 0:
			return middleware.LimitUnknown(retry)
		case err != nil:
			return limiter.Limit{}, false
		}
		limit := pick(value)
		return limit, limit != limiter.Limit{}
	}
}
