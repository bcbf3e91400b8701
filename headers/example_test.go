package headers_test

import (
	"fmt"
	"net/http"
	"time"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
)

func ExampleConfig_Write() {
	checks := []limiter.Check{
		{Layer: "burst", Limit: limiter.TokenBucket(100, time.Minute)},
		{Layer: "day", Limit: limiter.Daily(1000, time.UTC)},
	}
	results := []limiter.Result{ // from a store's Decide
		{Allowed: true, Limit: 100, Remaining: 50, ResetAfter: 30 * time.Second},
		{Allowed: true, Limit: 1000, Remaining: 950, ResetAfter: 5 * time.Hour},
	}
	h := http.Header{}
	headers.Config{Dialect: headers.Draft8}.Write(h, checks, results)
	fmt.Println(h.Get("RateLimit-Policy"))
	fmt.Println(h.Get("RateLimit"))
	// Output:
	// "burst";q=100;w=60, "day";q=1000;w=86400
	// "burst";r=50;t=30
}
