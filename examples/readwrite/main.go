// Readwrite is a sales API on net/http that counts each key's reads and writes
// apart, in windows that restart with the clock's minute.
package main

import (
	"net/http"
	"time"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func main() {
	demo.Main("readwrite", `curl -i "URL/api/v1/leads?apiKey=demo-a"`,
		func(store limiter.Store) (http.Handler, error) { return newHandler(limits(store)) })
}

var apiKey = middleware.Query("apiKey")

func limits(store limiter.Store) middleware.Config {
	writes := []string{"POST", "PUT", "PATCH", "DELETE"}
	return middleware.Config{
		Store:   store,
		Headers: headers.Config{Reset: headers.ResetSeconds},
		Layers: []middleware.Layer{
			{Name: "read", Limit: limiter.FixedWindow(200, time.Minute), Key: apiKey, ExceptMethods: writes},
			{Name: "write", Limit: limiter.FixedWindow(100, time.Minute), Key: apiKey, Methods: writes},
		},
	}
}

func newHandler(limits middleware.Config) (http.Handler, error) {
	mw, err := middleware.New(limits)
	if err != nil {
		return nil, err
	}
	router := http.NewServeMux()
	router.HandleFunc("/api/v1/leads", demo.OK)
	return authenticate(mw.Handler(router)), nil
}

func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key := apiKey(r); key != "demo-a" && key != "demo-b" {
			demo.Message(w, http.StatusUnauthorized, "Send a valid apiKey.")
			return
		}
		next.ServeHTTP(w, r)
	})
}
