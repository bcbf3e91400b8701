// Storefront is a shop platform on gorilla/mux, with a token bucket per client
// address for each group of routes. The limits are in limits.go.
package main

import (
	"flag"
	"net/http"
	"strings"

	"github.com/gorilla/mux"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func main() {
	proxies := flag.String("trusted-proxies", "", "comma-separated `CIDRs` of the proxies whose X-Forwarded-For is believed")
	demo.Main("storefront", `curl -i -H "X-API-Key: sfk_small" URL/api/v1/store/products`,
		func(store limiter.Store) (http.Handler, error) {
			return newHandler(limits(store, strings.FieldsFunc(*proxies, func(r rune) bool { return r == ',' })))
		})
}

func newHandler(limits middleware.Config) (http.Handler, error) {
	mw, err := middleware.New(limits)
	if err != nil {
		return nil, err
	}
	router := mux.NewRouter()
	for _, group := range []string{"admin", "auth", "seller", "store"} {
		router.PathPrefix("/api/v1/" + group + "/").HandlerFunc(demo.OK)
	}
	router.HandleFunc("/graphql", demo.OK)
	// Not router.Use, which would skip the limits on a 404 or 405.
	return mw.Handler(router), nil
}
