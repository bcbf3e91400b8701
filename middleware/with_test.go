package middleware_test

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

var export = middleware.Layer{Name: "export", Limit: limiter.AnchoredWindow(2, time.Hour), Key: user}

// withRoute serves /export behind the given layers, each from a With of its own.
func withRoute(t *testing.T, cfg middleware.Config, atRoute ...middleware.Layer) *service {
	router := chi.NewRouter()
	s := newService(t, cfg, router.ServeHTTP)
	var chain []func(http.Handler) http.Handler
	for _, layer := range atRoute {
		limit, err := s.With(layer)
		require.NoError(t, err)
		chain = append(chain, limit)
	}
	router.With(chain...).Get("/export", func(http.ResponseWriter, *http.Request) {})
	return s
}

func TestARefusalAtTheRouteCostsTheOuterLayersNothing(t *testing.T) {
	s := withRoute(t, middleware.Config{Layers: layers{
		{Name: "month", Limit: limiter.Monthly(1000, time.UTC), Key: user},
		{Name: "bucket", Limit: limiter.TokenBucket(1000, limiter.MaxPeriod), Key: user},
		{Name: "counted", Limit: perMinute(1000), Key: user, CountIf: func(int) bool { return true }},
		{Name: "slots", Limit: limiter.InFlight(1000), Key: user},
		{Name: "strict", Limit: perMinute(1000), Key: user, ChargeRefused: true},
	}}, middleware.Layer{Name: "between", Limit: perMinute(1000), Key: user}, export)
	assert.Equal(t, 2, s.passing(50, "GET /export", "X-User: ann"))

	usage, err := s.Usage(request("GET /", "X-User: ann"))
	require.NoError(t, err)
	used := map[string]int{}
	for _, l := range usage {
		used[l.Name] = l.Limit - l.Remaining
	}
	assert.Equal(t, map[string]int{"month": 2, "bucket": 2, "counted": 2, "slots": 0, "strict": 50, "between": 2, "export": 2}, used)

	require.NoError(t, s.Reset(t.Context(), "export", ann))
	assert.Equal(t, 2, s.remaining("export", ann))
}

func TestTheWaitAtARouteLeavesOutWhatWasGivenBack(t *testing.T) {
	for want, outer := range map[string]middleware.Layer{
		"3600":  {Name: "day", Limit: limiter.AnchoredWindow(3, 24*time.Hour)},
		"86400": {Name: "day", Limit: limiter.AnchoredWindow(3, 24*time.Hour), ChargeRefused: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := withRoute(t, middleware.Config{Layers: layers{outer}}, export)
			s.passing(2, "GET /export", "X-User: ann")
			h := s.do("GET /export", "X-User: ann").Header()
			assert.Equal(t, "[2] "+want, fmt.Sprint(h.Values("X-RateLimit-Limit"), " ", h.Get("Retry-After")))
		})
	}
}

func TestAnotherMiddlewaresChargeStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := withRoute(t, middleware.Config{Layers: layers{{Name: "all", Limit: perMinute(99)}}}, export)
		outer := newService(t, middleware.Config{ExposeDecision: true, Layers: layers{
			{Name: "day", Limit: limiter.AnchoredWindow(3, 24*time.Hour), Key: user},
		}}, inner.handler.ServeHTTP)
		outer.passing(2, "GET /export", "X-User: ann")
		assert.Equal(t, "86400", outer.do("GET /export", "X-User: ann").Header().Get("Retry-After"))
		assert.Zero(t, outer.remaining("day", ann))
	})
}

func TestWithFollowsReconfigure(t *testing.T) {
	all := layers{{Name: "all", Limit: perMinute(99)}}
	s := withRoute(t, middleware.Config{Layers: all}, export)
	s.do("GET /export", "X-User: ann")
	require.NoError(t, s.Reconfigure(middleware.Config{
		Layers: all, Headers: headers.Config{Dialect: headers.Draft6}, Exempt: middleware.Exempt{IPs: []string{"203.0.113.9"}},
	}))
	assert.Equal(t, "0", s.do("GET /export", "X-User: ann").Header().Get("RateLimit-Remaining"))
	assert.Equal(t, 1, s.passing(1, "GET /export", "X-User: ann", "From: 203.0.113.9"))

	require.ErrorContains(t, s.Reconfigure(middleware.Config{Layers: layers{export}}), "layers that With has added")
	assert.Zero(t, s.passing(1, "GET /export", "X-User: ann"))
}

func TestWithNamesItsMistakes(t *testing.T) {
	s := withRoute(t, middleware.Config{Layers: layers{{Name: "all", Limit: perMinute(99)}}}, export)
	for cause, atRoute := range map[string]layers{
		"there are none":  nil,
		"has this name":   {{Name: "new", Limit: perMinute(1)}, export},
		"no limit is set": {{Name: "new"}},
	} {
		_, err := s.With(atRoute...)
		require.ErrorContains(t, err, cause)
	}
	_, err := s.With(middleware.Layer{Name: "new", Limit: perMinute(1)})
	require.NoError(t, err, "a mistake left something behind")
}
