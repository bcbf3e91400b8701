package middleware_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/internal/testkit/race"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/clientip"
)

func TestAPassingRequestAveragesUnderOneAllocation(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector empties pools")
	}
	for _, dialect := range []headers.Dialect{headers.XRateLimit, headers.Draft6, headers.Draft8, headers.None} {
		s := newService(t, middleware.Config{
			Headers: headers.Config{Dialect: dialect},
			Observe: func(*http.Request, *middleware.Decision) {},
			Layers: layers{
				{Name: "ip", Limit: perMinute(5000)},
				{Name: "tenant", Limit: perMinute(5000), Key: tenant},
				{Name: "user", Limit: perMinute(5000), Scope: tenant, Key: user, PerIP: true, Routes: []string{"GET /a/{b}"}},
			},
		}, func(http.ResponseWriter, *http.Request) {})
		w, r := httptest.NewRecorder(), request("GET /a/b", "X-Tenant: north", "X-User: ann", "From: [2001:db8::1]")
		assert.Zero(t, testing.AllocsPerRun(1000, func() {
			clear(w.Header())
			s.handler.ServeHTTP(w, r)
		}))
		assert.Equal(t, http.StatusOK, w.Code)
	}
}

func TestOnlyAnApplicationsOwnKeyIsLentACopyOfTheRequest(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector empties pools")
	}
	var all layers
	for i, key := range []func(*http.Request) string{
		middleware.PathValue("b"), middleware.Header("X-User"), middleware.Query("user"), middleware.Cookie("user"), middleware.BearerToken,
	} {
		all = append(all, middleware.Layer{Name: fmt.Sprint("layer", i), Limit: perMinute(5000), Key: key, RequireKey: true, Routes: []string{"GET /a/{b}"}})
	}
	s := newService(t, middleware.Config{Layers: all}, func(http.ResponseWriter, *http.Request) {})
	w, r := httptest.NewRecorder(), request("GET /a/b?user=ann", "X-User: ann", "Cookie: user=ann", "Authorization: Bearer ann")
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		clear(w.Header())
		s.handler.ServeHTTP(w, r)
	}))
	assert.Equal(t, http.StatusOK, w.Code)
}

func TestLongHeadersAllocateNothingInProportion(t *testing.T) {
	for _, junk := range []string{"K", ",", ";", "id=\\;", "10.0.0.1,", "%41", "Bearer "} {
		s := newService(t, middleware.Config{
			ClientIP: clientip.Config{TrustedProxies: []string{"10.0.0.0/8"}},
			Layers: layers{
				{Name: "ip", Limit: perMinute(99), Routes: []string{"example.com/", "/"}},
				{Name: "joined", Limit: perMinute(99), Key: middleware.Join(user, user), Scope: user},
				{Name: "cookie", Limit: perMinute(99), Key: middleware.Cookie("id")},
				{Name: "token", Limit: perMinute(99), Key: middleware.BearerToken},
				{Name: "host", Limit: perMinute(99), Key: middleware.Header("Host")},
				{Name: "json", Limit: perMinute(99), Key: middleware.JSONField("email")},
				{Name: "form", Limit: perMinute(99), Key: middleware.FormField("email")},
			},
		}, nil)
		long := strings.Repeat(junk, 1<<20/len(junk))
		for _, contentType := range []string{long, "multipart/form-data; boundary=" + long, "application/x-www-form-urlencoded;" + long} {
			r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"email":"a"}`))
			r.RemoteAddr, r.Host = "10.0.0.1:1234", long
			r.Header.Set("Content-Type", contentType)
			for _, name := range []string{"X-User", "X-Forwarded-For", "Cookie", "Authorization"} {
				r.Header.Set(name, long)
			}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			assert.Equal(t, http.StatusOK, s.serve(r).Code)
			runtime.ReadMemStats(&after)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<10), "%q in %.40q", junk, contentType)
		}
	}
}
