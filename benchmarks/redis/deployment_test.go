package redis

import (
	"context"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
)

// A deployment is the servers of one benchmark, and the way to them.
type deployment struct {
	servers []*redistest.Server
	// connections is enough for every caller, so that no library waits for one.
	connections int
	// link is nil on loopback. It runs in this process, and so takes some of its CPU.
	link  *redistest.Proxy
	delay time.Duration
}

func standalone(tb testing.TB) deployment {
	return deployment{servers: []*redistest.Server{redistest.Start(tb)}, connections: 64}
}

func cluster(tb testing.TB) deployment {
	return deployment{servers: redistest.StartCluster(tb).Masters, connections: 64}
}

// away returns the same servers at the end of a link with this round trip.
func (d deployment) away(tb testing.TB, delay time.Duration) deployment {
	d.link, d.delay = redistest.StartProxy(tb, d.servers...), delay
	return d
}

// dialer returns nil on loopback, which leaves each client its own.
func (d deployment) dialer() func(ctx context.Context, network, addr string) (net.Conn, error) {
	if d.link == nil {
		return nil
	}
	return d.link.Dial
}

func (d deployment) client(tb testing.TB) goredis.UniversalClient {
	client := goredis.NewUniversalClient(&goredis.UniversalOptions{
		Addrs: []string{d.servers[0].Addr}, IsClusterMode: len(d.servers) > 1, PoolSize: d.connections, Dialer: d.dialer(),
	})
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

// roundTrip measures the link, which is a little longer than its delay: the
// median time of a PING while nothing else runs.
func (d deployment) roundTrip(tb testing.TB) time.Duration {
	client := goredis.NewClient(&goredis.Options{Addr: d.servers[0].Addr, Dialer: d.dialer()})
	defer client.Close()
	times := make([]time.Duration, 15)
	for i := range times {
		start := time.Now()
		require.NoError(tb, client.Ping(tb.Context()).Err())
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[len(times)/2]
}

func (d deployment) flush() {
	for _, server := range d.servers {
		server.Do("flushall")
	}
}

// sum adds up fields of INFO over the servers.
func (d deployment) sum(tb testing.TB, section string, fields ...string) (total float64) {
	for _, server := range d.servers {
		for _, field := range fields {
			value, err := strconv.ParseFloat(server.Info(section, field), 64)
			require.NoError(tb, err)
			total += value
		}
	}
	return total
}

// settledMemory gives Redis time to finish growing its tables.
func (d deployment) settledMemory(tb testing.TB) float64 {
	time.Sleep(500 * time.Millisecond)
	return d.sum(tb, "memory", "used_memory") - d.sum(tb, "memory", "mem_clients_normal")
}
