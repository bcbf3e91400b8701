package redis

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
)

// A feature is a layer that uses one thing more than a plain one.
type feature struct {
	name  string
	limit limiter.Limit
	mode  limiter.Mode
	// varies gives the requests costs from 1 to 20.
	varies bool
	// refunds makes a second call that gives the charge back.
	refunds bool
}

// BenchmarkFeatures runs each feature as the only layer of its requests.
func BenchmarkFeatures(b *testing.B) {
	zone, err := time.LoadLocation("Europe/Berlin")
	require.NoError(b, err)
	plain := limiter.FixedWindow(1_000_000, period)
	features := []feature{
		{name: "plain", limit: plain},
		{name: "cost", limit: plain, varies: true},
		{name: "lockout", limit: plain.WithLockout(time.Hour)},
		{name: "shadow", limit: plain, mode: limiter.Shadow},
		{name: "calendar", limit: limiter.Monthly(1_000_000, zone)},
		{name: "log", limit: limiter.SlidingLog(100, period)},
		{name: "refund", limit: plain, mode: limiter.Provisional, refunds: true},
		{name: "in-flight", limit: limiter.InFlight(100), mode: limiter.Provisional, refunds: true},
	}
	d := standalone(b)
	for _, callers := range []int{64, 1} {
		for _, f := range features {
			b.Run(fmt.Sprintf("callers=%d/%s", callers, f.name), func(b *testing.B) {
				d.measure(b, callers, f.newCaller(newStore(b, d.client(b)), keyNames("key")))
			})
		}
	}
}

func (f feature) newCaller(store limiter.Store, keys []string) func() request {
	return func() request {
		checks, results := make([]limiter.Check, 1), make([]limiter.Result, 1)
		return func(n int) bool {
			checks[0] = limiter.Check{Layer: "layer", Key: keys[n%len(keys)], Limit: f.limit, Cost: 1, Mode: f.mode}
			if f.varies {
				checks[0].Cost += n % 20
			}
			ok := store.Decide(context.Background(), checks, results) == nil && results[0].Allowed && !results[0].Degraded
			if ok && f.refunds {
				checks[0].Cost = 0
				return store.Settle(context.Background(), checks, results) == nil
			}
			return ok
		}
	}
}

// BenchmarkLogLength shows what a sliding log costs by the entries that it
// holds. Each request adds one to a log of that length and is then refunded, so
// it makes two calls.
func BenchmarkLogLength(b *testing.B) {
	d := standalone(b)
	for _, entries := range []int{10, 100, 1000, limiter.MaxLogCount - 1} {
		store, keys := newStore(b, d.client(b)), []string{fmt.Sprint(entries)}
		f := feature{limit: limiter.SlidingLog(limiter.MaxLogCount, period)}
		fill := sync.OnceFunc(func() { load(b, 1, entries, f.newCaller(store, keys)) })
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			fill()
			f := f
			f.refunds = true
			d.time(b, 1, f.newCaller(store, keys))
		})
	}
}
