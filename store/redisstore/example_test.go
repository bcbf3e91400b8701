package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

// Two replicas of a service share one limit.
func ExampleNew() {
	server, err := miniredis.Run() // stands in for Redis
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	for replica := range 2 {
		rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
		store, err := redisstore.New(rdb, redisstore.Config{Namespace: "docs-api"})
		if err != nil {
			fmt.Println(err)
			return
		}
		sms, _ := limiter.New(store, "sms", limiter.SlidingLog(3, time.Hour))
		res, _ := sms.Allow(context.Background(), "+15550100")
		fmt.Println("replica", replica, "has", res.Remaining, "left")
		rdb.Close()
	}
	// Output:
	// replica 0 has 2 left
	// replica 1 has 1 left
}
