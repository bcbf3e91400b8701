package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func TestByIP(t *testing.T) {
	s := &service{handler: middleware.ByIP(perMinute(2), "10.0.0.0/8")(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))}
	assert.Equal(t, 2, s.passing(5, "GET /", "From: 203.0.113.9"))
	assert.Zero(t, s.passing(1, "GET /", "From: 203.0.113.9", "X-Forwarded-For: 198.51.100.1"))
	assert.Zero(t, s.passing(1, "GET /", "From: 10.0.0.1", "X-Forwarded-For: 198.51.100.1, 203.0.113.9"))
	assert.Zero(t, s.passing(1, "GET /", "From: [::ffff:203.0.113.9]"))
	assert.Equal(t, 2, s.passing(5, "GET /", "From: [2001:db8::1]"))
	assert.Zero(t, s.passing(1, "GET /", "From: [2001:db8::2]"))
	assert.Equal(t, 2, s.passing(5, "GET /", "From: [2001:db8:0:1::1]"))
}

func TestConcurrentCallersGetExactlyTheirLimits(t *testing.T) {
	var served atomic.Int64
	s := newService(t, middleware.Config{Layers: layers{
		{Name: "tenant", Limit: limiter.AnchoredWindow(600, time.Hour), Key: tenant},
		{Name: "user", Limit: limiter.SlidingLog(30, time.Hour), Scope: tenant, Key: user},
	}}, func(http.ResponseWriter, *http.Request) { served.Add(1) })
	var wg sync.WaitGroup
	for i := range 32 {
		wg.Go(func() { s.passing(75, "GET /", "X-Tenant: north", fmt.Sprint("X-User: ", i%4)) })
	}
	wg.Wait()
	assert.EqualValues(t, 4*30, served.Load())
	assert.Equal(t, 600-4*30, s.remaining("tenant", middleware.Caller{Key: "north"}))
	assert.Equal(t, 30, s.passing(31, "GET /", "X-Tenant: south", "X-User: 0"), "another scope")
}

func TestLayersOnOneKeyCountApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{Layers: layers{
			{Name: "minute", Limit: perMinute(5), Key: user},
			{Name: "day", Limit: limiter.AnchoredWindow(50, 24*time.Hour), Key: user},
		}}, nil)
		passed := 0
		for range 12 {
			passed += s.passing(9, "GET /", "X-User: ann")
			time.Sleep(time.Minute)
		}
		assert.Equal(t, 50, passed)
	})
}

func TestAMissingKeyIsCountedByAddress(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{{Name: "user", Limit: perMinute(2), Key: user}}}, nil)
	assert.Equal(t, 2, s.passing(5, "GET /", "From: 203.0.113.9"))
	assert.Equal(t, 2, s.passing(5, "GET /", "From: 203.0.113.10"), "not one shared bucket")
	assert.Equal(t, 2, s.passing(5, "GET /", "From: 203.0.113.9", "X-User: 203.0.113.9"), "not that of a key which looks like an address")
	assert.Equal(t, 1, strings.Count(s.log.String(), "had no key"))
	assert.NotContains(t, s.log.String(), "203.0.113")
}

func TestRequireKey(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{
		{Name: "user", Limit: perMinute(2), Key: user, RequireKey: true, OnFailure: limiter.FailOpen},
		{Name: "all", Limit: perMinute(9), Key: middleware.Everyone},
		{Name: "strict", Limit: perMinute(9), Key: middleware.Everyone, ChargeRefused: true},
	}}, nil)
	w := s.do("GET /")
	assert.Equal(t, http.StatusBadRequest, w.Code)
	assert.Equal(t, http.Header{"Cache-Control": {"no-store"}, "Content-Type": {"application/json"}}, w.Header())
	assert.Equal(t, 9, s.remaining("all", middleware.Caller{Key: "everyone"}))
	assert.Equal(t, 8, s.remaining("strict", middleware.Caller{Key: "everyone"}))
	assert.Equal(t, 2, s.passing(5, "GET /", "X-User: ann"))
}

func TestPerIP(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{{Name: "login", Limit: perMinute(2), Key: user, PerIP: true}}}, nil)
	assert.Equal(t, 2, s.passing(5, "GET /", "X-User: ann", "From: 203.0.113.9"))
	assert.Equal(t, 2, s.passing(5, "GET /", "X-User: ann", "From: 203.0.113.10"))
	assert.Equal(t, 2, s.passing(5, "GET /", "X-User: bob", "From: 203.0.113.9"))
}

func TestLimitFor(t *testing.T) {
	limits := map[string]limiter.Limit{
		"own": perMinute(7), "low": perMinute(0), "high": perMinute(limiter.MaxCount + 1), "unlimited": limiter.Unlimited(),
		"too-high": limiter.SlidingWindow(limiter.MaxCount+1, time.Minute),
		"bursty":   limiter.TokenBucket(5, time.Hour).WithBurst(50), "secret-invalid": limiter.TokenBucket(7, 0),
	}
	layer := middleware.Layer{Name: "user", Limit: perMinute(4), Key: user, LimitFor: func(r *http.Request) (limiter.Limit, bool) {
		limit, ok := limits[user(r)]
		return limit, ok
	}}
	unbounded := newService(t, middleware.Config{Layers: layers{layer}}, nil)
	layer.MinCount, layer.MaxCount = 2, 10
	bounded := newService(t, middleware.Config{Layers: layers{layer}}, nil)
	for name, want := range map[string][2]int{
		"unknown": {4, 4}, "own": {7, 7}, "low": {0, 2}, "high": {60, 10}, "too-high": {60, 10}, "unlimited": {60, 10}, "bursty": {50, 10}, "secret-invalid": {4, 4},
	} {
		assert.Equal(t, want, [2]int{unbounded.passing(60, "GET /", "X-User: "+name), bounded.passing(60, "GET /", "X-User: "+name)}, name)
	}
	assert.Equal(t, 1, strings.Count(bounded.log.String(), "invalid limit"))
	assert.NotContains(t, bounded.log.String(), "secret")
}

func TestAnUnlimitedCallerHasOnlyTheOtherLayers(t *testing.T) {
	for position := range 3 {
		all := layers{{Name: "a", Limit: perMinute(2)}, {Name: "b", Limit: perMinute(2)}, {Name: "c", Limit: perMinute(2)}}
		all[position].Limit = limiter.Unlimited()
		for n := 2; n <= len(all); n++ {
			assert.Equal(t, 2, newService(t, middleware.Config{Store: newRemoteStore(), Layers: all[:n]}, nil).passing(3, "GET /"))
		}
	}
}

func TestWhichRequestsALayerCovers(t *testing.T) {
	var applied []string
	s := newService(t, middleware.Config{
		Layers: layers{
			{Name: "search", Limit: perMinute(99), Routes: []string{"GET /search", "GET /{any}"}, Except: []string{"/about"}},
			{Name: "get", Limit: perMinute(99), Methods: []string{"GET"}},
			{Name: "other", Limit: perMinute(99), ExceptMethods: []string{"GET"}},
			{Name: "users", Limit: perMinute(99), When: func(r *http.Request) bool { return user(r) != "" }},
		},
		Exempt: middleware.Exempt{
			Routes: []string{"/health"}, IPs: []string{"198.51.100.0/24", "2001:db8::1"},
			When: func(r *http.Request) bool { return user(r) == "root" },
		},
		Observe: func(_ *http.Request, d *middleware.Decision) {
			for _, l := range d.Layers {
				applied = append(applied, l.Name)
			}
		},
	}, nil)
	for want, requests := range map[string][]*http.Request{
		"search get": {
			request("GET /search"), request("HEAD /search"), request("GET /search/"), request("GET //search"),
			request("GET /%73earch"), request("GET /a/../search"), request("GET /x/../about"), request("GET /api/../health"),
			request("GET /search", "From: [2001:db8::2]"), request("GET /search", "X-Forwarded-For: 198.51.100.1"),
		},
		"get":         {request("GET /about"), request("GET /a/b")},
		"other users": {request("POST /search", "X-User: ann")},
		"other":       {request("OPTIONS /search", "Origin: https://example.com", "Access-Control-Request-Method: GET")},
		"": {
			request("GET /health"), request("GET /search", "From: 198.51.100.7"),
			request("GET /search", "From: [2001:db8::1]"), request("GET /search", "X-User: root"),
		},
	} {
		for _, r := range requests {
			applied = nil
			assert.Equal(t, http.StatusOK, s.serve(r).Code)
			assert.Equal(t, want, strings.Join(applied, " "), "%s %s", r.Method, r.RequestURI)
		}
	}
}

func TestTheLastOfManyLayersApplies(t *testing.T) {
	var many layers
	for i := range middleware.MaxLayers {
		many = append(many, middleware.Layer{Name: fmt.Sprint("l", i), Limit: perMinute(1 + i%3), Routes: []string{fmt.Sprint("/r", i)}})
	}
	s := newService(t, middleware.Config{Layers: many, Exempt: middleware.Exempt{Routes: []string{"/r5"}}}, nil)
	for _, i := range []int{0, 63, 64, 998, 999} {
		assert.Equal(t, 1+i%3, s.passing(5, fmt.Sprint("GET /r", i)))
	}
	assert.Equal(t, 5, s.passing(5, "GET /r5"))
}

func TestTheHandlerGetsTheOriginals(t *testing.T) {
	w, r := httptest.NewRecorder(), request("GET /")
	called := false
	newService(t, middleware.Config{
		Layers:  layers{{Name: "ip", Limit: perMinute(1)}, {Name: "slots", Limit: limiter.InFlight(1)}},
		Observe: func(*http.Request, *middleware.Decision) {},
	}, func(gotW http.ResponseWriter, gotR *http.Request) {
		called = true
		assert.Same(t, w, gotW)
		assert.Same(t, r, gotR)
	}).handler.ServeHTTP(w, r)
	assert.True(t, called)
}

func TestStackedMiddlewares(t *testing.T) {
	for _, countIf := range []func(int) bool{nil, func(int) bool { return true }} {
		inner := newService(t, middleware.Config{Layers: layers{{Name: "user", Limit: perMinute(2), Key: user}}}, nil)
		outer := newService(t, middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(4), CountIf: countIf}}}, inner.handler.ServeHTTP)
		for _, step := range []struct{ user, want string }{
			{"ann", "200 [2] [1]"}, {"ann", "200 [2] [0]"}, {"ann", "429 [2] [0]"}, {"bob", "200 [4] [0]"}, {"bob", "429 [4] [0]"},
		} {
			w := outer.do("GET /", "X-User: "+step.user)
			assert.Equal(t, step.want, fmt.Sprint(w.Code, w.Header().Values("X-RateLimit-Limit"), w.Header().Values("X-RateLimit-Remaining")))
		}
	}
}

func TestAFailingStore(t *testing.T) {
	store := newRemoteStore()
	store.err = errors.New("down")
	var last middleware.Decision
	s := newService(t, middleware.Config{
		Store: store,
		Layers: layers{
			{Name: "open", Limit: perMinute(1), OnFailure: limiter.FailOpen, CountIf: func(int) bool { return false }},
			{Name: "shadow", Limit: perMinute(1), Shadow: true},
			{Name: "default", Limit: perMinute(1), Routes: []string{"/guarded"}},
		},
		Observe: func(_ *http.Request, d *middleware.Decision) { last = *d },
	}, nil)
	assert.Equal(t, 3, s.passing(3, "GET /"))
	assert.Empty(t, s.do("GET /").Header())
	assert.Zero(t, store.settles)

	w := s.do("GET /guarded")
	assert.Equal(t, http.StatusServiceUnavailable, w.Code)
	assert.Equal(t, "no-store", w.Header().Get("Cache-Control"))
	assert.Equal(t, store.err, last.Err)
	assert.Equal(t, 1, strings.Count(s.log.String(), "the store failed"))
}

func TestHangingUpIsNoFreePass(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	open := layers{{Name: "ip", Limit: perMinute(5), OnFailure: limiter.FailOpen}}

	remote := newService(t, middleware.Config{Store: newRemoteStore(), Layers: open}, func(http.ResponseWriter, *http.Request) {
		t.Error("the handler ran uncounted")
	})
	remote.serve(request("GET /").WithContext(ctx))
	assert.Empty(t, remote.log.String(), "it is not the store's failure")

	local := newService(t, middleware.Config{Layers: open}, nil)
	local.serve(request("GET /", "From: 203.0.113.9").WithContext(ctx))
	assert.Equal(t, 4, local.remaining("ip", middleware.Caller{IP: netip.MustParseAddr("203.0.113.9")}))
}

func TestReconfigure(t *testing.T) {
	limited := func(count int) middleware.Config {
		return middleware.Config{Layers: layers{{Name: "user", Limit: perMinute(count), Key: user}}}
	}
	s := newService(t, limited(5), nil)
	assert.Equal(t, 3, s.passing(3, "GET /", "X-User: ann"))
	require.NoError(t, s.Reconfigure(limited(10)))
	require.Error(t, s.Reconfigure(limited(-1)))
	assert.Equal(t, 7, s.passing(20, "GET /", "X-User: ann"))
}

func TestARequestFinishesUnderItsOwnConfig(t *testing.T) {
	slots := middleware.Config{Layers: layers{{Name: "slots", Limit: limiter.InFlight(1), Key: user}}}
	var s *service
	s = newService(t, slots, func(http.ResponseWriter, *http.Request) {
		assert.NoError(t, s.Reconfigure(middleware.Config{Layers: layers{{Name: "other", Limit: perMinute(1)}}}))
	})
	s.do("GET /", "X-User: ann")
	require.NoError(t, s.Reconfigure(slots))
	assert.Equal(t, 1, s.remaining("slots", middleware.Caller{Key: "ann"}))
}

func TestARequestInheritsNothingFromTheOneBefore(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{
		{Name: "user", Limit: perMinute(5), Key: user},
		{Name: "tenant", Limit: perMinute(5), Key: tenant, RequireKey: true},
	}}, nil)
	for range 5 {
		s.do("GET /") // counted by address in one layer, and refused by the other
		_, err := s.Usage(request("GET /", "X-User: ann", "X-Tenant: north"))
		require.NoError(t, err)
		s.do("GET /", "X-Tenant: south")
		assert.Equal(t, 1, s.passing(1, "GET /", "X-User: ann", "X-Tenant: north"))
	}
	assert.Zero(t, s.remaining("user", ann))
}
