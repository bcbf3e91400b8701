package main

import (
	"context"
	"net/http"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/middleware"
)

type caller struct {
	tenant, id string
	user       bool // a person in the app, and not an integration
	perMinute  int  // what the tenant has set for an integration, if anything
}

var callersByToken = map[string]caller{
	"north-erp":  {tenant: "north", id: "erp"},
	"north-bi":   {tenant: "north", id: "bi", perMinute: 900},
	"north-cron": {tenant: "north", id: "cron", perMinute: 2},
	"north-app":  {tenant: "north", id: "app", user: true},
	"south-erp":  {tenant: "south", id: "erp"},
}

type callerKey struct{}

func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.URL.Path == "/api/v1/login" {
			next.ServeHTTP(w, r)
			return
		}
		c, ok := callersByToken[middleware.BearerToken(r)]
		if !ok {
			w.Header().Set("WWW-Authenticate", "Bearer")
			demo.Message(w, http.StatusUnauthorized, "Send a valid bearer token.")
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, c)))
	})
}

func callerOf(r *http.Request) caller {
	c, _ := r.Context().Value(callerKey{}).(caller)
	return c
}

func tenantID(r *http.Request) string    { return callerOf(r).tenant }
func callerID(r *http.Request) string    { return callerOf(r).id }
func isSignedIn(r *http.Request) bool    { return callerID(r) != "" }
func isUser(r *http.Request) bool        { return callerOf(r).user }
func isIntegration(r *http.Request) bool { return isSignedIn(r) && !isUser(r) }
