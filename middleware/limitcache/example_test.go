package limitcache_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/limitcache"
)

func ExampleLimitFor() {
	lookup := func(_ context.Context, token string) (limiter.Limit, error) {
		if token == "paying" {
			return limiter.Monthly(200, time.UTC), nil
		}
		return limiter.Limit{}, limitcache.ErrNoLimit
	}
	mw, err := middleware.New(middleware.Config{Layers: []middleware.Layer{{
		Name: "month", Limit: limiter.Monthly(20, time.UTC), Key: middleware.BearerToken,
		LimitFor: limitcache.LimitFor(middleware.BearerToken, lookup),
	}}})
	if err != nil {
		log.Fatal(err)
	}
	for _, token := range []string{"paying", "other"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Authorization", "Bearer "+token)
		mw.Handler(http.NotFoundHandler()).ServeHTTP(w, r)
		fmt.Println(token, w.Header().Get("X-RateLimit-Limit"))
	}
	// Output:
	// paying 200
	// other 20
}
