// Plans is a metered API. An account's plan sets its requests a minute and its
// rows a month, the rows are charged once the handler knows them, and an account
// runs two exports at a time. GET /rate_limit shows where the caller stands.
//
// The demo tokens are free, pro, enterprise (unlimited) and flaky, whose plan
// cannot be looked up.
package main

import (
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func main() {
	demo.Main("plans", `curl -i -H "Authorization: Bearer free" "URL/export?rows=995"`,
		func(store limiter.Store) (http.Handler, error) { return newHandler(store, newPlanCache(askBilling)) })
}

func newHandler(store limiter.Store, plans *planCache) (http.Handler, error) {
	account := middleware.BearerToken
	// When the lookup fails, the layer's own limit applies: the free plan's.
	limitFor := func(pick func(plan) limiter.Limit) func(*http.Request) (limiter.Limit, bool) {
		return func(r *http.Request) (limiter.Limit, bool) {
			p, err := plans.get(account(r))
			return pick(p), err == nil
		}
	}
	exports := []string{"GET /export"}
	mw, err := middleware.New(middleware.Config{
		Store:  store,
		Exempt: middleware.Exempt{Routes: []string{"GET /rate_limit"}},
		Layers: []middleware.Layer{
			{Name: "requests", Limit: free.requests, Key: account,
				LimitFor: limitFor(func(p plan) limiter.Limit { return p.requests })},
			{Name: "rows", Limit: free.rows, Key: account, Routes: exports, Settles: true,
				LimitFor: limitFor(func(p plan) limiter.Limit { return p.rows })},
			{Name: "exports", Limit: limiter.InFlight(2), Key: account, Routes: exports},
		},
	})
	if err != nil {
		return nil, err
	}
	router := http.NewServeMux()
	router.HandleFunc("GET /items", demo.OK)
	router.HandleFunc("GET /export", export)
	router.Handle("GET /rate_limit", usage(mw))
	return authenticate(mw.Handler(router)), nil
}

func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch middleware.BearerToken(r) {
		case "free", "pro", "enterprise", "flaky":
			next.ServeHTTP(w, r)
		default:
			demo.Message(w, http.StatusUnauthorized, "Send a valid bearer token.")
		}
	})
}

// export pretends that a slow query found as many rows as ?rows= says.
func export(w http.ResponseWriter, r *http.Request) {
	rows, err := strconv.ParseUint(r.URL.Query().Get("rows"), 10, 20)
	if err != nil {
		demo.Message(w, http.StatusBadRequest, "Give rows, a number up to a million.")
		return
	}
	time.Sleep(200 * time.Millisecond)
	if err := middleware.Settle(r.Context(), "rows", int(rows)); err != nil {
		slog.Warn("the rows were not charged", "error", err)
	}
	demo.Reply(w, http.StatusOK, map[string]uint64{"rows": rows})
}

func usage(mw *middleware.Middleware) http.HandlerFunc {
	type quota struct {
		Limit     int `json:"limit"`
		Remaining int `json:"remaining"`
		ResetIn   int `json:"reset_in"`
	}
	return func(w http.ResponseWriter, r *http.Request) {
		layers, err := mw.Usage(r)
		if err != nil {
			demo.Message(w, http.StatusServiceUnavailable, "Usage is not available now.")
			return
		}
		quotas := map[string]quota{}
		for _, l := range layers {
			quotas[l.Name] = quota{l.Limit, l.Remaining, int(math.Ceil(l.ResetAfter.Seconds()))}
		}
		demo.Reply(w, http.StatusOK, quotas)
	}
}
