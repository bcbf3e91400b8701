package middleware_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func ExampleByIP() {
	limit := middleware.ByIP(limiter.TokenBucket(2, time.Minute))
	handler := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

func ExampleNew() {
	// A real service takes these from its authentication.
	tenantID, userID := middleware.Query("tenant"), middleware.Query("user")
	mw, err := middleware.New(middleware.Config{Layers: []middleware.Layer{
		{Name: "tenant", Limit: limiter.FixedWindow(600, time.Minute), Key: tenantID},
		{Name: "user", Limit: limiter.SlidingWindow(60, time.Minute), Scope: tenantID, Key: userID},
		{Name: "search", Limit: limiter.TokenBucket(1, time.Minute), Scope: tenantID, Key: userID, Routes: []string{"GET /search"}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	handler := mw.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for _, path := range []string{"/search", "/search", "/documents"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path+"?tenant=north&user=ann", nil))
		fmt.Println(path, w.Code, w.Header().Get("X-RateLimit-Remaining"), "of", w.Header().Get("X-RateLimit-Limit"))
	}
	// Output:
	// /search 200 0 of 1
	// /search 429 0 of 1
	// /documents 200 58 of 60
}

func ExampleSettle() {
	mw, err := middleware.New(middleware.Config{Layers: []middleware.Layer{
		{Name: "rows", Limit: limiter.Monthly(10_000, time.UTC), Settles: true},
	}})
	if err != nil {
		log.Fatal(err)
	}
	handler := mw.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := middleware.Settle(r.Context(), "rows", 250); err != nil {
			log.Print(err)
		}
	}))

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/export", nil))
	fmt.Println(w.Header().Get("X-RateLimit-Remaining"))
	// Output: 9750
}
