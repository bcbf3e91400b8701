// Plans is a metered API. An account's plan sets its requests a minute, and its rows
// and tokens in a month that runs from its own anniversary. An account runs two
// exports at a time, and is warned when it has used 80% of a month's quota.
//
//	GET  /export?rows=N      is charged once the handler knows the rows
//	GET  /generate?tokens=N  is charged as it streams, and stops when the budget is spent
//	POST /upgrade            moves to the pro plan, and keeps what was used
//	POST /top-up             adds 500 tokens until the month ends
//	GET  /rate_limit         shows where the caller stands
//
// The demo tokens are free, startup (free, and renews on the 15th), pro, enterprise
// (unlimited) and flaky, whose plan cannot be looked up. An admin page is served on
// -admin-addr.
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"net/http"
	"os"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/examples/internal/oncall"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/limitcache"
)

func main() {
	var adminAddr string
	oncall.AddrFlag(flag.CommandLine, &adminAddr)
	demo.Main("plans", `curl -i -H "Authorization: Bearer startup" "URL/generate?tokens=5000"`,
		func(store limiter.Store) (http.Handler, error) {
			s, err := newHandler(store, newBilling(), limitcache.Config{}, func(_, quota string) {
				slog.Info("an account would be told that it has used 80% of a quota", "quota", quota)
			})
			if err != nil || adminAddr == "" {
				return s, err
			}
			page, err := s.adminPage()
			if err != nil {
				return nil, err
			}
			go func() { log.Fatal(page.Serve(context.Background(), adminAddr, os.Stdout)) }()
			return s, nil
		})
}

// account names the caller. A real service would use the ID that authentication found.
var account = middleware.BearerToken

// A service is the API, with what its admin page needs.
type service struct {
	http.Handler
	limits *middleware.Middleware
	plans  *limitcache.Cache[plan]
}

func newHandler(store limiter.Store, bills *billing, caching limitcache.Config, warn func(account, quota string)) (*service, error) {
	plans, err := limitcache.New(bills.planOf, caching)
	if err != nil {
		return nil, err
	}
	meter, err := warnNearQuota(store, warn)
	if err != nil {
		return nil, err
	}
	// The layers' own limits, the free plan's, apply until an account's plan is known.
	exports := []string{"GET /export"}
	mw, err := middleware.New(middleware.Config{
		Store: store,
		Meter: meter,
		// An account that has run out must still be able to look, and to pay.
		Exempt: middleware.Exempt{Routes: []string{"GET /rate_limit", "POST /upgrade", "POST /top-up"}},
		Layers: []middleware.Layer{
			{Name: "requests", Limit: free.requests, Key: account,
				LimitFor: plans.LimitFor(account, func(p plan) limiter.Limit { return p.requests })},
			{Name: "rows", Limit: free.rows, Key: account, Routes: exports, Settles: true,
				LimitFor: plans.LimitFor(account, func(p plan) limiter.Limit { return p.rows })},
			{Name: "tokens", Limit: free.tokens, Key: account, Routes: []string{"GET /generate"}, Settles: true,
				Cost:     func(*http.Request) int { return promptTokens },
				LimitFor: plans.LimitFor(account, func(p plan) limiter.Limit { return p.tokens })},
			{Name: "exports", Limit: limiter.InFlight(2), Key: account, Routes: exports},
		},
	})
	if err != nil {
		return nil, err
	}
	router := http.NewServeMux()
	router.HandleFunc("GET /items", demo.OK)
	router.HandleFunc("GET /export", export)
	router.HandleFunc("GET /generate", generate)
	router.Handle("POST /upgrade", upgrade(bills, plans))
	router.Handle("POST /top-up", topUp(mw, plans))
	router.Handle("GET /rate_limit", usage(mw))
	return &service{authenticate(mw.Handler(router)), mw, plans}, nil
}

func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch account(r) {
		case "free", "startup", "pro", "enterprise", "flaky":
			next.ServeHTTP(w, r)
		default:
			demo.Message(w, http.StatusUnauthorized, "Send a valid bearer token.")
		}
	})
}
