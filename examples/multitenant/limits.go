package main

import (
	"net/http"
	"time"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func limits(store limiter.Store) middleware.Config {
	heavyRoutes := []string{
		"GET /api/v1/search",
		"GET /api/v1/lookup",
		"GET /api/v1/documents/{id}/files/{file}/download",
		"POST /api/v1/documents",
		"/api/v1/uploads/",
	}
	for _, write := range []string{"POST", "PUT", "PATCH", "DELETE"} {
		heavyRoutes = append(heavyRoutes, write+" /api/v1/documents/{id}/files", write+" /api/v1/files/{file}/uploads")
	}

	return middleware.Config{
		Store:   store,
		Headers: headers.Config{Reset: headers.ResetUnixOnRefusal},
		Layers: []middleware.Layer{
			{Name: "integration", Limit: perMinute(120), Scope: tenantID, Key: callerID, When: isIntegration,
				LimitFor: integrationLimit, MinCount: 1, MaxCount: 600},
			{Name: "user", Limit: perMinute(60), Scope: tenantID, Key: callerID, When: isUser},
			{Name: "tenant", Limit: perMinute(600), Key: tenantID, When: isSignedIn},
			{Name: "heavy", Limit: perMinute(30), Scope: tenantID, Key: callerID, When: isSignedIn, Routes: heavyRoutes},
			// This guards one account. Against one address that tries many, put a layer
			// without a Key beside it, as the login example does.
			{Name: "login", Limit: perMinute(5), Key: middleware.JSONField("email"), PerIP: true,
				Routes: []string{"POST /api/v1/login"}},
		},
	}
}

func perMinute(count int) limiter.Limit {
	return limiter.AnchoredWindow(count, time.Minute)
}

func integrationLimit(r *http.Request) (limiter.Limit, bool) {
	own := callerOf(r).perMinute
	return perMinute(own), own != 0
}
