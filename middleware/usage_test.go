package middleware_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func newAccounts(t *testing.T) *service {
	return newService(t, middleware.Config{Layers: layers{
		{Name: "ip", Limit: perMinute(50)},
		{Name: "user", Limit: perMinute(5), Scope: tenant, Key: user, Routes: []string{"POST /orders"},
			LimitFor: func(*http.Request) (limiter.Limit, bool) { return perMinute(8), true }},
		{Name: "login", Limit: perMinute(5), Key: middleware.Header("X-Email"), PerIP: true, Routes: []string{"/login"}},
		{Name: "trial", Limit: perMinute(5), Shadow: true},
	}}, nil)
}

func TestPeekAndReset(t *testing.T) {
	s := newAccounts(t)
	s.passing(3, "POST /orders", "X-Tenant: north", "X-User: secret", "From: [2001:db8::1]")
	caller := middleware.Caller{Scope: "north", Key: "secret", Limit: perMinute(8)}
	assert.Equal(t, 5, s.remaining("user", caller))
	require.NoError(t, s.Reset(t.Context(), "user", caller))
	assert.Equal(t, 8, s.remaining("user", caller))
	assert.Equal(t, 47, s.remaining("ip", middleware.Caller{IP: netip.MustParseAddr("2001:db8::99")}))

	for _, wrong := range []struct {
		layer  string
		caller middleware.Caller
		cause  string
	}{
		{"nothing", caller, "no such layer"},
		{"ip", middleware.Caller{Key: "secret"}, "counts by address"},
		{"login", middleware.Caller{Key: "secret"}, "needs an IP"},
		{"login", caller, "has no Scope"},
		{"user", middleware.Caller{Key: "secret", Limit: perMinute(-1)}, "count -1"},
		{"user", middleware.Caller{Key: "secret", Limit: limiter.Unlimited()}, "unlimited"},
	} {
		err := s.Reset(t.Context(), wrong.layer, wrong.caller)
		require.ErrorContains(t, err, wrong.cause)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestUsage(t *testing.T) {
	s := newAccounts(t)
	s.passing(3, "POST /orders", "X-User: ann")
	for range 2 {
		usage, err := s.Usage(request("GET /rate_limit", "X-User: ann"))
		require.NoError(t, err)
		var lines []string
		for _, l := range usage {
			lines = append(lines, fmt.Sprintf("%s %d/%d", l.Name, l.Remaining, l.Limit))
		}
		assert.Equal(t, []string{"ip 47/50", "user 5/8"}, lines)
	}
}
