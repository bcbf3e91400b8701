package middleware_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/clientip"
)

// Where the limiter cannot tell who is calling, what a request costs or how it
// ended, doubt never works in the caller's favour.

func TestAProxyExemptsNobodyForWhomItForwards(t *testing.T) {
	cfg := middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(5)}}, Exempt: middleware.Exempt{IPs: []string{"10.0.0.0/8"}}}
	s := newService(t, cfg, nil)
	assert.Equal(t, 30, s.passing(30, "GET /", "From: 10.0.0.1"))
	assert.Equal(t, 5, s.passing(30, "GET /", "From: 10.0.0.1", "X-Forwarded-For: 203.0.113.9"))

	cfg.ClientIP = clientip.Config{TrustedProxies: []string{"10.0.0.1"}}
	s = newService(t, cfg, nil)
	assert.Equal(t, 30, s.passing(30, "GET /", "From: 10.0.0.1", "X-Forwarded-For: 10.9.9.9"))
	assert.Equal(t, 5, s.passing(30, "GET /", "From: 10.0.0.1", "X-Forwarded-For: unknown"))
	assert.Equal(t, 5, s.passing(30, "GET /", "From: 10.0.0.1", "X-Forwarded-For: 203.0.113.9, 10.9.9.9"))
}

func TestHangingUpRefundsNoGuess(t *testing.T) {
	for _, written := range []int{0, 499, http.StatusBadGateway} {
		guesses := 0
		var hangUp func()
		s := newService(t, middleware.Config{Layers: layers{
			{Name: "failures", Limit: perMinute(5), CountIf: func(status int) bool { return status == http.StatusUnauthorized }},
		}}, func(w http.ResponseWriter, _ *http.Request) {
			guesses++
			if hangUp(); written != 0 {
				w.WriteHeader(written)
			}
		})
		for range 30 {
			ctx, cancel := context.WithCancel(t.Context())
			hangUp = cancel
			s.serve(request("POST /login").WithContext(ctx))
			cancel()
		}
		assert.Equal(t, 5, guesses, "status %d", written)
	}
}

func TestABodyFieldInDoubtIsRefused(t *testing.T) {
	email := middleware.JSONField("email")
	hasEmail := func(r *http.Request) bool { return email(r) != "" }
	for name, layer := range map[string]middleware.Layer{
		"Key":        {Key: email},
		"RequireKey": {Key: email, RequireKey: true},
		"Join":       {Key: middleware.Join(middleware.Everyone, email)},
		"Scope":      {Scope: email},
		"When":       {When: hasEmail},
		"Cost":       {Cost: func(r *http.Request) int { return len(email(r)) / 99 }},
		"LimitFor":   {LimitFor: func(r *http.Request) (limiter.Limit, bool) { return limiter.Unlimited(), !hasEmail(r) }},
	} {
		layer.Name, layer.Limit = "account", perMinute(5)
		enforced := newService(t, middleware.Config{Layers: layers{layer, {Name: "all", Limit: perMinute(9), Key: middleware.Everyone}}}, nil)
		layer.Shadow = true
		shadow := newService(t, middleware.Config{Layers: layers{layer, {Name: "all", Limit: perMinute(9)}}}, nil)
		for body, want := range map[string]string{
			`{"email":"ann"}x`:              "400 unclear_body",
			`{"email":"bob","email":"ann"}`: "400 unclear_body",
			`{"pad":"` + strings.Repeat("x", 64<<10) + `","email":"ann"}`: "413 body_too_large",
		} {
			post := func() *http.Request { return httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)) }
			w := enforced.serve(post())
			assert.Equal(t, want, fmt.Sprint(w.Code, " ", refusalIn(t, w).Error), name)
			assert.Empty(t, remainingOf(w), name)
			assert.Equal(t, http.StatusOK, shadow.serve(post()).Code, name)
		}
		assert.Equal(t, 9, enforced.remaining("all", middleware.Caller{Key: "everyone"}), name)
	}
}

func TestADoubtThatNoLayerHasIsNoRefusal(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(5)}}}, nil)
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"email":"ann"}x`))
	assert.Empty(t, middleware.JSONField("email")(r)) // as authentication further out might ask
	assert.Equal(t, http.StatusOK, s.serve(r).Code)
}

func TestSendingAKeyTwiceGetsOutOfNoLayer(t *testing.T) {
	s := newService(t, middleware.Config{
		Layers: layers{{Name: "user", Limit: perMinute(5), Key: user, When: func(r *http.Request) bool { return user(r) != "" }}},
		Exempt: middleware.Exempt{When: func(r *http.Request) bool { return tenant(r) == "" }},
	}, nil)
	assert.Equal(t, 30, s.passing(30, "GET /", "X-User: ann"))
	assert.Equal(t, 30, s.passing(30, "GET /", "X-Tenant: north"))
	passed := 0
	for i := range 30 {
		passed += s.passing(1, "GET /", fmt.Sprint("X-User: ", i), "X-User: ann", "X-Tenant: north", "X-Tenant: south")
	}
	assert.Equal(t, 5, passed)
}

func TestAnotherRequestsDoubtChangesNoCondition(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{{Name: "user", Limit: perMinute(0), When: func(r *http.Request) bool {
		user(request("GET /", "X-User: ann", "X-User: bob"))
		return user(r) != ""
	}}}}, nil)
	assert.Equal(t, 1, s.passing(1, "GET /"))
}

func TestFormatsAndMethodOverridesAreCounted(t *testing.T) {
	router := chi.NewRouter()
	router.Use(chimiddleware.URLFormat)
	router.Post("/login", func(http.ResponseWriter, *http.Request) {})
	s := newService(t, middleware.Config{Layers: layers{{Name: "login", Limit: perMinute(5), Routes: []string{"POST /login"}}}}, router.ServeHTTP)
	assert.Equal(t, 5, s.passing(30, "POST /login.json"))

	for name, cfg := range map[string]middleware.Config{
		"Routes":        {Layers: layers{{Routes: []string{"DELETE /files/{id}"}}}},
		"Methods":       {Layers: layers{{Methods: []string{"DELETE"}}}},
		"Except":        {Layers: layers{{Except: []string{"POST /files/"}}}},
		"ExceptMethods": {Layers: layers{{ExceptMethods: []string{"POST"}}}},
		"Exempt":        {Layers: layers{{}}, Exempt: middleware.Exempt{Routes: []string{"POST /files/"}}},
	} {
		cfg.Layers[0].Name, cfg.Layers[0].Limit = "deletes", perMinute(5)
		s := newService(t, cfg, nil)
		assert.Equal(t, 30, s.passing(30, "POST /files/7"), name)
		assert.Equal(t, 5, s.passing(30, "POST /files/7", "X-HTTP-Method-Override: DELETE"), name)
	}
}

func TestBoundsHoldForTheLayersPeriod(t *testing.T) {
	for _, tc := range []struct {
		given     limiter.Limit
		min, max  int
		inAMinute int
	}{
		{limiter.FixedWindow(100, time.Second), 0, 600, 600},
		{limiter.FixedWindow(9, time.Second), 0, 600, 540},
		{limiter.FixedWindow(5, time.Second), 0, 30, 30},
		{limiter.FixedWindow(500, 40*time.Second), 0, 600, 600},
		{limiter.FixedWindow(5000, time.Hour), 0, 600, 600},
		{limiter.FixedWindow(500, time.Hour), 0, 600, 500},
		{limiter.InFlight(700), 0, 600, 600},
		{limiter.FixedWindow(2, time.Second), 100, 600, 120},
		{limiter.FixedWindow(1, time.Second), 100, 600, 120},
		{limiter.FixedWindow(1, time.Second), 100, 110, 100},
		{limiter.TokenBucket(100, time.Second).WithBurst(10), 0, 600, 600},
		{limiter.FixedWindow(150, 24*time.Hour), 100, 600, 100},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newService(t, middleware.Config{Layers: layers{{
				Name: "user", Limit: perMinute(1), MinCount: tc.min, MaxCount: tc.max,
				LimitFor: func(*http.Request) (limiter.Limit, bool) { return tc.given, true },
			}}}, nil)
			passed := 0
			for range 60 {
				passed += s.passing(20, "GET /")
				time.Sleep(time.Second)
			}
			assert.Equal(t, tc.inAMinute, passed, "%v within %d and %d", tc.given, tc.min, tc.max)
		})
	}
}

func TestBoundsGrantNoMoreThanTheCallersLimitOrTheFloor(t *testing.T) {
	for given, inTwoHours := range map[limiter.Limit]int{
		limiter.FixedWindow(1500, 24*time.Hour): 120,
		limiter.Monthly(50_000, time.UTC):       120,
		limiter.FixedWindow(100, time.Hour):     200,
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newService(t, middleware.Config{Layers: layers{{
				Name: "user", Limit: perMinute(10), MinCount: 1, MaxCount: 600,
				LimitFor: func(*http.Request) (limiter.Limit, bool) { return given, true },
			}}}, nil)
			passed := 0
			for range 120 {
				passed += s.passing(20, "GET /")
				time.Sleep(time.Minute)
			}
			assert.Equal(t, inTwoHours, passed, "%v", given)
		})
	}
}
