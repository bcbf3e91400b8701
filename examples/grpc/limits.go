package main

import (
	"net/http"
	"time"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

var tenantsByToken = map[string]string{"north-erp": "north", "north-app": "north", "south-erp": "south"}

// tenantID is empty for a caller without a known token, who is then counted by
// address.
func tenantID(r *http.Request) string { return tenantsByToken[middleware.BearerToken(r)] }

func newLimits(store limiter.Store) (*middleware.Middleware, error) {
	return middleware.New(middleware.Config{
		Store: store,
		Layers: []middleware.Layer{
			// Calls that fail are free, and a list costs one unit for each entry.
			{Name: "tenant", Limit: limiter.AnchoredWindow(10, time.Minute), Key: tenantID,
				CountIf: func(status int) bool { return status < http.StatusBadRequest }, Settles: true},
			// A gRPC method's name is a path, so one layer can name both kinds of stream.
			{Name: "streams", Limit: limiter.InFlight(2), Key: tenantID,
				Routes: []string{healthpb.Health_Watch_FullMethodName, "GET /echo"}},
		},
		// Tools such as grpcurl ask what the server offers before each call.
		Exempt: middleware.Exempt{Routes: []string{"/grpc.reflection.v1.ServerReflection/"}},
	})
}
