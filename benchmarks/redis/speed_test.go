package redis

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	ululehttp "github.com/ulule/limiter/v3/drivers/middleware/stdlib"

	"github.com/ratelayer/ratelayer/benchmarks/internal/drive"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func BenchmarkStandalone(b *testing.B) { compare(b, standalone(b), contenders(), 64, 1) }

func BenchmarkCluster(b *testing.B) { compare(b, cluster(b), clusterContenders(), 64, 1) }

// BenchmarkNear has the server 1 ms away, as in another zone of one region.
func BenchmarkNear(b *testing.B) {
	compare(b, standalone(b).away(b, time.Millisecond), contenders(), 64)
}

// BenchmarkFar has the server 20 ms away, as in another region.
func BenchmarkFar(b *testing.B) {
	compare(b, standalone(b).away(b, 20*time.Millisecond), contenders(), 64, 1000)
}

// BenchmarkFarCluster has every master 20 ms away.
func BenchmarkFarCluster(b *testing.B) {
	compare(b, cluster(b).away(b, 20*time.Millisecond), clusterContenders(), 64)
}

func contenders() []library { return append(libraries(), baselines()...) }

func clusterContenders() []library {
	return append(contenders(), library{"unscoped", ours(limiter.TokenBucket(count, period), noScope)})
}

func compare(b *testing.B, d deployment, libraries []library, crowds ...int) {
	for _, callers := range crowds {
		d.connections = max(d.connections, callers)
		for _, layers := range []int{3, 1} {
			for _, l := range libraries {
				b.Run(fmt.Sprintf("callers=%d/layers=%d/%s", callers, layers, l.name), func(b *testing.B) {
					d.measure(b, callers, l.new(b, d, layers))
				})
			}
		}
	}
}

// BenchmarkFlood sends requests from one address that is over its limit,
// through each library's HTTP middleware.
func BenchmarkFlood(b *testing.B) {
	d := standalone(b)
	flood := func(b *testing.B, limit func(http.Handler) http.Handler) {
		handler, r := limit(http.HandlerFunc(drive.OK)), drive.Request(0, "/", nil)
		commands := func() float64 { return d.sum(b, "stats", "total_commands_processed") }
		d.flush()
		require.Equal(b, http.StatusOK, new(drive.Writer).Serve(handler, r))
		before := commands()
		d.time(b, 64, func() request {
			var w drive.Writer
			return func(int) bool { return w.Serve(handler, r) == http.StatusTooManyRequests }
		})
		b.ReportMetric((commands()-before)/float64(b.N), "redis-commands/op")
	}
	b.Run("ratelayer", func(b *testing.B) {
		mw, err := middleware.New(middleware.Config{
			Store:  newStore(b, d.client(b)),
			Layers: []middleware.Layer{{Name: "ip", Limit: limiter.TokenBucket(1, period)}},
		})
		require.NoError(b, err)
		flood(b, mw.Handler)
	})
	b.Run("ulule", func(b *testing.B) {
		flood(b, ululehttp.NewMiddleware(ululeLimiter(b, d.client(b), 1)).Handler)
	})
}

// BenchmarkBytesPerKey reports the growth of used_memory over 10,000 keys. One
// caller makes them, so that the buffers of connections stay out of the figure.
func BenchmarkBytesPerKey(b *testing.B) {
	for _, l := range libraries() {
		b.Run(l.name, func(b *testing.B) {
			d := standalone(b)
			newCaller := l.new(b, d, 1)
			for b.Loop() {
				load(b, 1, keyCount, newCaller)
				full := d.settledMemory(b)
				d.flush()
				b.ReportMetric((full-d.settledMemory(b))/keyCount, "B/key")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
