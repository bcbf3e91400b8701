package limiter_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/memstore"
)

func Example() {
	sms, err := limiter.New(memstore.New(memstore.Config{}), "sms", limiter.SlidingLog(2, time.Hour))
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		res, err := sms.Allow(context.Background(), "+1 555 0100")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(res.Allowed, res.Remaining, res.RetryAfter.Round(time.Minute))
	}
	// Output:
	// true 1 0s
	// true 0 1h0m0s
	// false 0 1h0m0s
}

func ExampleLimiter_Wait() {
	calls, err := limiter.New(memstore.New(memstore.Config{}), "geocoder", limiter.TokenBucket(1, time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	for range 2 {
		fmt.Println("may call:", calls.Wait(ctx, "our-account") == nil)
	}
	// Output:
	// may call: true
	// may call: false
}

func ExampleLimiter_Reserve() {
	ctx := context.Background()
	tokens, err := limiter.New(memstore.New(memstore.Config{}), "tokens", limiter.AnchoredWindow(10_000, time.Hour))
	if err != nil {
		log.Fatal(err)
	}
	estimate, err := tokens.Reserve(ctx, "tenant", 4000)
	if err != nil || !estimate.Allowed {
		log.Fatal("not now")
	}
	if err := estimate.Settle(ctx, 750); err != nil {
		log.Fatal(err)
	}
	res, err := tokens.Peek(ctx, "tenant")
	fmt.Println(res.Remaining, err)
	// Output: 9250 <nil>
}
