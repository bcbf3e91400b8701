package middleware_test

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

var endpoints = []string{
	"/parks/", "/parks/{slug}", "/parks/search", "DELETE /parks/{slug}", "/parks/{slug}/photos", "/parks/map.png",
	"/{anything}/photos", "admin.example.com/parks/", "HEAD /status", "GET /status",
}

// routesCharged returns the routes of each result in the decisions that it observes.
func routesCharged(routes *[]string) func(*http.Request, *middleware.Decision) {
	return func(_ *http.Request, d *middleware.Decision) {
		for _, l := range d.Layers {
			*routes = append(*routes, l.Route)
		}
	}
}

func TestTheMostSpecificRouteIsCharged(t *testing.T) {
	var charged []string
	s := newService(t, middleware.Config{Observe: routesCharged(&charged),
		Layers: layers{{Name: "endpoint", Limit: perMinute(1000), Routes: endpoints, PerRoute: true}}}, nil)
	for line, want := range map[string][]string{
		"GET /parks/search":                         {"/parks/search"},
		"GET /parks/zion":                           {"/parks/{slug}"},
		"GET /parks/st.%20james":                    {"/parks/{slug}"},
		"GET /parks/map.png":                        {"/parks/map.png"},
		"GET /parks/photos":                         {"/parks/{slug}"},
		"GET /lakes/photos":                         {"/{anything}/photos"},
		"DELETE /parks/zion":                        {"DELETE /parks/{slug}"},
		"DELETE /parks/search":                      {"/parks/search"},
		"GET /parks/zion/photos":                    {"/parks/{slug}/photos"},
		"GET /parks/zion/trails":                    {"/parks/"},
		"GET /parks":                                {"/parks/"},
		"HEAD /status":                              {"HEAD /status"},
		"GET /status":                               {"GET /status"},
		"GET http://admin.example.com/parks/search": {"admin.example.com/parks/"},
		"GET /lakes":                                nil,
		// Routers would serve these by different patterns.
		"GET /parks/search/":              {"/parks/", "/parks/search"},
		"GET /parks/search.json":          {"/parks/{slug}", "/parks/search"},
		"GET /parks/%73earch":             {"/parks/{slug}", "/parks/search"},
		"POST /parks/zion?_method=DELETE": {"/parks/{slug}", "DELETE /parks/{slug}"},
		"GET /parks/zion/../search":       {"/parks/", "/parks/search"},
	} {
		charged = nil
		s.do(line)
		assert.ElementsMatch(t, want, charged, line)
	}
}

func TestNoSpellingOfAPathGetsAFreshBudget(t *testing.T) {
	for name, l := range map[string]middleware.Layer{
		"PerRoute":  {Routes: []string{"/users/{id}", "/users/"}, PerRoute: true},
		"PathValue": {Routes: []string{"/users/{id}"}, Key: middleware.PathValue("id")},
		"Path":      {Key: middleware.Path},
	} {
		l.Name, l.Limit = "layer", perMinute(1)
		s := newService(t, middleware.Config{Layers: layers{l}}, nil)
		require.Equal(t, 1, s.passing(2, "GET /users/42"))
		for _, path := range []string{
			"/users/42/", "/users/42//", "http://example.com//users/42", "/users//42", "/users/./42", "/x/../users/42", "/users/7/../42",
			"/%75sers/42", "/users/%342", "/users/%25342", "/users/42.json", "/users/42.a1", "/users/42.1", "/users/0042", "/users/+42.x.json", "/users/42.json/", "/users/42?page=2",
		} {
			assert.Zero(t, s.passing(1, "GET "+path), "%s: %s", name, path)
		}
		assert.Equal(t, l.PerRoute, s.passing(1, "GET /users/43") == 0, name)
	}
}

func TestEachCallerHasEachRoutesBudget(t *testing.T) {
	routes := []string{"/a", "/b/{id}"}
	for name, l := range map[string]middleware.Layer{
		"address": {}, "key": {Key: user}, "scope": {Key: user, Scope: tenant}, "key and address": {Key: user, PerIP: true},
	} {
		l.Name, l.Limit, l.Routes, l.PerRoute = "layer", perMinute(3), routes, true
		s := newService(t, middleware.Config{Layers: layers{l}}, nil)
		ann := []string{"X-User: ann", "X-Tenant: north", "From: 192.0.2.1"}
		assert.Equal(t, 3, s.passing(5, "GET /a", ann...), name)
		assert.Equal(t, 1, s.passing(1, "GET /b/1", ann...), name)
		assert.Equal(t, 3, s.passing(5, "GET /a", "X-User: bob", "X-Tenant: north", "From: 192.0.2.2"), name)

		usage, err := s.Usage(request("GET /usage", ann...))
		require.NoError(t, err)
		require.Len(t, usage, 2)
		assert.Equal(t, "/a and /b/{id}", usage[0].Route+" and "+usage[1].Route)
		assert.Equal(t, []int{0, 2}, []int{usage[0].Remaining, usage[1].Remaining}, name)
		assert.False(t, usage[0].NoKey)

		caller := middleware.Caller{IP: netip.MustParseAddr("192.0.2.1")}
		if l.Key != nil {
			caller.Key = "ann"
		}
		if l.Scope != nil {
			caller.Scope = "north"
		}
		_, err = s.Peek(t.Context(), "layer", caller)
		require.ErrorContains(t, err, "one of its Routes")
		require.NoError(t, s.Block(t.Context(), "layer", caller, time.Hour))
		assert.Zero(t, s.passing(1, "GET /b/1", ann...), name)
		caller.Route = "/a"
		require.NoError(t, s.Reset(t.Context(), "layer", caller))
		assert.Equal(t, 3, s.remaining("layer", caller), name)
		assert.Zero(t, s.passing(1, "GET /b/1", ann...), name)
	}
}

func TestARequestOnTwoRoutesIsSettledOnBothAndMeteredOnce(t *testing.T) {
	var metered []int
	s := newService(t, middleware.Config{
		Meter:  func(_ *http.Request, c middleware.FinalCharge) { metered = append(metered, c.Units) },
		Layers: layers{{Name: "rows", Limit: perMinute(100), Key: user, Routes: []string{"/a/{id}", "/a/b"}, PerRoute: true, Settles: true}},
	}, func(_ http.ResponseWriter, r *http.Request) {
		assert.NoError(t, middleware.Settle(r.Context(), "rows", 30))
	})
	s.do("GET /a/b.json", "X-User: ann")
	assert.Equal(t, []int{30}, metered)
	for _, route := range []string{"/a/{id}", "/a/b"} {
		assert.Equal(t, 70, s.remaining("rows", middleware.Caller{Key: "ann", Route: route}))
	}
}

func TestPathValue(t *testing.T) {
	var got string
	id := middleware.PathValue("id")
	s := newService(t, middleware.Config{Layers: layers{{
		Name: "layer", Limit: perMinute(1000), Routes: []string{"/users/{id}", "/users/me", "/teams/{team}/{id}/", "/files/{id...}"},
		When: func(r *http.Request) bool { got = id(r); return true },
	}}}, nil)
	for path, want := range map[string]string{
		"/users/42": "42", "/users/Ann.Lee": "Ann.Lee", "/users/ann%40example.com": "ann@example.com", "/users/ann.json": "ann",
		"/users/10.0.0.1": "10.0.0.1", "/users/12.a@example.com": "12.a@example.com", "/users/a%2Fb": "a/b", "/users/1.2.3-beta": "1.2.3-beta",
		"/teams/7/6F9619FF-8B86-D011-B42D-00C04FC964FF/": "6f9619ff-8b86-d011-b42d-00c04fc964ff", "/users/" + strings.Repeat("a", 9000): "",
		"/users/me":         "",
		"/teams/7/8.json/x": "8.json", "/files/a//b.txt": "a/b.txt", "/files/": "",
		"/teams/7/8/../9/x": "", // routers differ
	} {
		got = "unset"
		s.do("GET " + path)
		assert.Equal(t, want, got, path)
	}
}

func TestPathValueLeavesTheBodyToTheHandler(t *testing.T) {
	var email string
	s := newService(t, middleware.Config{Layers: layers{{
		Name: "layer", Limit: perMinute(1), Routes: []string{"POST /teams/{id}"}, Scope: middleware.PathValue("id"), Key: middleware.FormField("email"),
	}}}, func(_ http.ResponseWriter, r *http.Request) { email = r.FormValue("email") })
	post := func(path, body string) int {
		r, err := http.NewRequest(http.MethodPost, path, strings.NewReader(body))
		require.NoError(t, err)
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		return s.serve(r).Code
	}
	assert.Equal(t, []int{200, 429, 400, 200}, []int{
		post("/teams/1", "email=ann"), post("/teams/1", "email=ann"), post("/teams/1", "email=a&email=b"), post("/teams/2", "email=ann"),
	})
	assert.Equal(t, "ann", email)
}

func TestPathValueAtARouteIsTheRouters(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{{Name: "outer", Limit: perMinute(100)}}}, nil)
	atRoute, err := s.With(middleware.Layer{Name: "inner", Limit: perMinute(1), Key: middleware.PathValue("id")})
	require.NoError(t, err)
	router := chi.NewRouter()
	router.With(atRoute).Get("/users/{id}", func(http.ResponseWriter, *http.Request) {})
	s.handler = s.Handler(router)
	assert.Equal(t, []int{1, 1, 0}, []int{s.passing(2, "GET /users/1"), s.passing(2, "GET /users/2"), s.passing(1, "GET /users/%32")})
}

func TestANetworksLimitStandsBesideAnAddresss(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{
		{Name: "address", Limit: perMinute(2)},
		{Name: "network", Limit: limiter.AnchoredWindow(3, time.Minute), IPv4Prefix: 24, IPv6Prefix: 48},
	}}, nil)
	for _, addresses := range [][3]string{
		{"192.0.2.1", "192.0.2.200", "192.0.3.1"},
		{"[2001:db8:1:1::1]", "[2001:db8:1:ff00::1]", "[2001:db8:2::1]"},
		{"[64:ff9b::198.51.100.1]", "[64:ff9b::198.51.100.2]", "[64:ff9b::198.51.101.1]"},
	} {
		for i, want := range []int{2, 1, 2} {
			assert.Equal(t, want, s.passing(5, "GET /", "From: "+addresses[i]), addresses[i])
		}
	}
	assert.Zero(t, s.remaining("network", middleware.Caller{IP: netip.MustParseAddr("192.0.2.77")}))
}

func TestTheRouteThatServeMuxServesIsCharged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 300 {
		var routes, charged []string
		mux := http.NewServeMux()
		for range 6 {
			pattern := pick("", "", "GET ", "POST ") + pick("", "/a", "/b", "/{x}") + pick("", "/a", "/{y}") + pick("/a", "/b", "/{z}", "/", "/{$}")
			func() {
				defer func() { _ = recover() }() // ServeMux refuses a pattern that conflicts with another
				mux.Handle(pattern, http.NotFoundHandler())
				routes = append(routes, pattern)
			}()
		}
		s := newService(t, middleware.Config{Observe: routesCharged(&charged),
			Layers: layers{{Name: "endpoint", Limit: perMinute(1000), Routes: routes, PerRoute: true}}}, nil)
		for range 30 {
			r := request(pick("GET ", "HEAD ", "POST ") + pick("/a", "/b", "/c") + pick("", "/a", "/c") + pick("", "/a", "/b") + pick("", "/"))
			charged = nil
			s.serve(r)
			w := httptest.NewRecorder()
			if mux.ServeHTTP(w, r); w.Code == http.StatusNotFound && r.Pattern != "" {
				require.Contains(t, charged, r.Pattern, "%s %s among %q", r.Method, r.URL, routes)
			}
		}
	}
}

func TestALayerOnTwoRoutesIsShownOnce(t *testing.T) {
	s := newService(t, middleware.Config{Headers: headers.Config{Dialect: headers.Draft8}, Refuse: middleware.ProblemDetails,
		Layers: layers{{Name: "l", Limit: perMinute(2), Routes: []string{"/a/{id}", "/a/b"}, PerRoute: true}}}, nil)
	s.do("GET /a/b")
	assert.Regexp(t, `^"l";r=0;t=\d+$`, s.do("GET /a/b.json").Header().Get("RateLimit"))
	s.do("GET /a/1")
	assert.Contains(t, s.do("GET /a/b.json").Body.String(), `["l"]`)
}
