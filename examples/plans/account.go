package main

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"time"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/limitcache"
)

const topUpTokens = 500

// upgrade applies at once on this replica, and on the others when they refresh the plan.
func upgrade(bills *billing, plans *limitcache.Cache[plan]) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if bills.upgrade(account(r)) != nil {
			demo.Message(w, http.StatusServiceUnavailable, "The plan cannot be changed now.")
			return
		}
		if plans.Refresh(r.Context(), account(r)) != nil {
			demo.Message(w, http.StatusAccepted, "The new plan will apply shortly.")
			return
		}
		demo.Message(w, http.StatusOK, "The new plan applies.")
	}
}

// topUp gives tokens away, where a real service would take a payment first.
func topUp(mw *middleware.Middleware, plans *limitcache.Cache[plan]) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		p, err := plans.Get(r.Context(), account(r))
		if err == nil && p.tokens == limiter.Unlimited() {
			demo.Message(w, http.StatusConflict, "This plan needs no top-up.")
			return
		}
		if err == nil {
			// The account's own limit says when its month ends, and the credit with it.
			err = mw.Grant(r.Context(), "tokens", middleware.Caller{Key: account(r), Limit: p.tokens}, topUpTokens)
		}
		if err != nil {
			demo.Message(w, http.StatusServiceUnavailable, "Tokens cannot be added now.")
			return
		}
		demo.Message(w, http.StatusOK, "The tokens were added.")
	}
}

// warnNearQuota returns a Config.Meter that warns an account which has used 80% of a
// month's quota. A limiter on the shared store lets one warning a day through, from
// whichever replica. Its key has the quota's size, so a larger quota gets a new warning.
func warnNearQuota(store limiter.Store, warn func(account, quota string)) (func(*http.Request, middleware.FinalCharge), error) {
	warnings, err := limiter.New(store, "warnings", limiter.AnchoredWindow(1, 24*time.Hour))
	if err != nil {
		return nil, err
	}
	return func(r *http.Request, c middleware.FinalCharge) {
		// A degraded result does not come from the account's real counter.
		if c.Name == "requests" || c.Degraded || c.Used < c.Limit-c.Limit/5 {
			return
		}
		res, err := warnings.Allow(context.WithoutCancel(r.Context()), fmt.Sprintf("%s %d %s", c.Name, c.Limit, account(r)))
		if err != nil {
			slog.Warn("a warning was not sent", "error", err)
		} else if res.Allowed {
			warn(account(r), c.Name)
		}
	}, nil
}

type quota struct {
	Limit     int `json:"limit"`
	Used      int `json:"used"`
	Remaining int `json:"remaining"`
	ResetIn   int `json:"reset_in"`
}

func usage(mw *middleware.Middleware) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		layers, err := mw.Usage(r)
		if err != nil {
			demo.Message(w, http.StatusServiceUnavailable, "Usage is not available now.")
			return
		}
		quotas := map[string]quota{}
		for _, l := range layers {
			quotas[l.Name] = quota{l.Limit, l.Used, l.Remaining, int(math.Ceil(l.ResetAfter.Seconds()))}
		}
		demo.Reply(w, http.StatusOK, quotas)
	}
}
