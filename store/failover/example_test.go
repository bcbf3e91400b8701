package failover_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
)

// unreachable stands for a store of your own whose server is down.
type unreachable struct{ limiter.Store }

func (unreachable) Decide(context.Context, []limiter.Check, []limiter.Result) error {
	return errors.New("connection refused")
}

func ExampleNew() {
	store, err := failover.New(unreachable{}, failover.Config{Replicas: 4})
	if err != nil {
		log.Fatal(err)
	}
	sms, err := limiter.New(store, "sms", limiter.SlidingLog(100, time.Hour))
	if err != nil {
		log.Fatal(err)
	}

	res, err := sms.Allow(context.Background(), "+15550100")
	fmt.Println(res.Allowed, res.Degraded, res.Remaining, err)
	// Output: true true 24 <nil>
}
