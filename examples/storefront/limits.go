package main

import (
	"net/http"
	"strings"
	"time"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/clientip"
)

func limits(store limiter.Store, trustedProxies []string) middleware.Config {
	const login = "POST /api/v1/auth/login"
	return middleware.Config{
		Store:    store,
		ClientIP: clientip.Config{TrustedProxies: trustedProxies},
		Headers:  headers.Config{Dialect: headers.None, MinRetryAfter: time.Minute},
		Refuse:   refuseWith("rate limit exceeded"),
		Layers: []middleware.Layer{
			{Name: "admin", Limit: bucket(1200), ChargeRefused: true, Routes: []string{"/api/v1/admin/"}},
			{Name: "login", Limit: bucket(5), ChargeRefused: true, Routes: []string{login}},
			{Name: "auth", Limit: bucket(10), ChargeRefused: true, Routes: []string{"/api/v1/auth/"}, Except: []string{login}},
			{Name: "seller", Limit: bucket(120), ChargeRefused: true, Routes: []string{"/api/v1/seller/"}},
			{Name: "store", Limit: bucket(300), ChargeRefused: true, Routes: []string{"/api/v1/store/"}},
			{Name: "locate", Limit: bucket(20), ChargeRefused: true, Routes: []string{"GET /api/v1/store/locate"}},
			// All of a shop's visitors share its key, so one visitor's refusals must not count.
			{Name: "storefront-key", Limit: bucket(100), Routes: []string{"/api/v1/store/"},
				Key: apiKey, When: hasStorefrontKey, LimitFor: keyLimit, Refuse: refuseWith("rate_limit_exceeded")},
		},
	}
}

func bucket(capacity int) limiter.Limit {
	return limiter.TokenBucket(capacity, time.Minute)
}

var (
	apiKey          = middleware.Header("X-API-Key")
	capacitiesByKey = map[string]int{"sfk_small": 3}
)

func hasStorefrontKey(r *http.Request) bool {
	return strings.HasPrefix(apiKey(r), "sfk_")
}

func keyLimit(r *http.Request) (limiter.Limit, bool) {
	capacity, ok := capacitiesByKey[apiKey(r)]
	return bucket(capacity), ok
}

func refuseWith(code string) middleware.RefuseFunc {
	return func(w http.ResponseWriter, _ *http.Request, d *middleware.Decision) {
		demo.Reply(w, d.Status, struct {
			Error  string `json:"error"`
			Detail string `json:"detail"`
		}{code, "too many requests, please try again later"})
	}
}
