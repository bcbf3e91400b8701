package redisstore_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
)

const north = "north"

func TestFaultOfOneServer(t *testing.T) {
	for name, fault := range map[string]struct {
		cause, cure func(*redistest.Server)
		dataLost    bool
	}{
		"stopped": {cause: (*redistest.Server).Pause, cure: (*redistest.Server).Resume},
		"killed":  {cause: (*redistest.Server).Kill, cure: (*redistest.Server).Restart, dataLost: true},
		"out of memory": {
			cause: func(s *redistest.Server) { s.Do("config", "set", "maxmemory", 1) },
			cure:  func(s *redistest.Server) { s.Do("config", "set", "maxmemory", 0) },
		},
		"made a replica": { // of itself, so that it never loads anything
			cause: func(s *redistest.Server) {
				host, port, _ := net.SplitHostPort(s.Addr)
				s.Do("replicaof", host, port)
			},
			cure: func(s *redistest.Server) { s.Do("replicaof", "no", "one") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Start(t)
			tr := newTraffic(t, server.Client()).start(north)
			tr.awaitShared(north)
			fault.cause(server)
			tr.awaitOutage(north)
			fault.cure(server)
			tr.requireResumes(north)
			tr.finish(server.Client(), expectation{outage: true, dataLost: fault.dataLost, spentBefore: true})
		})
	}
}

// Once as many dials have failed as its pool is large, go-redis tries only once a second.
func TestFaultDownAtStartUp(t *testing.T) {
	server := redistest.Start(t)
	server.Kill()
	client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 2})
	defer client.Close()
	tr := newTraffic(t, client).start(north)
	tr.awaitOutage(north)
	time.Sleep(time.Second)
	server.Restart()
	tr.requireResumes(north)
	tr.finish(server.Client(), expectation{outage: true})
}

func TestFaultQuickRestart(t *testing.T) {
	server := redistest.Start(t)
	tr := newTraffic(t, server.Client()).start(north)
	tr.awaitShared(north)
	server.Restart()
	tr.requireResumes(north)
	tr.finish(server.Client(), expectation{dataLost: true})
}

func TestFaultScriptFlushed(t *testing.T) {
	server := redistest.Start(t)
	tr := newTraffic(t, server.Client()).start(north)
	for range 5 {
		tr.awaitShared(north)
		server.Do("script", "flush")
	}
	assert.NotContains(t, tr.log.String(), "failing")
	assert.NotEmpty(t, server.Info("errorstats", "errorstat_NOSCRIPT"))
	tr.finish(server.Client(), expectation{})
}

// A lossyConn drops the reply to one script call in ten, after the script has run.
type lossyConn struct {
	net.Conn
	calls *atomic.Int64
	drop  bool
}

func (c *lossyConn) Write(p []byte) (int, error) {
	c.drop = bytes.Contains(p, []byte("evalsha")) && c.calls.Add(1)%10 == 0
	return c.Conn.Write(p)
}

func (c *lossyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.drop && err == nil {
		_ = c.Close()
		return 0, io.EOF
	}
	return n, err
}

func TestFaultReplyLost(t *testing.T) {
	var calls atomic.Int64
	dialer := func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &lossyConn{Conn: conn, calls: &calls}, nil
	}
	run := func(t *testing.T, lossy, sound redis.UniversalClient) {
		defer lossy.Close()
		tr := newTraffic(t, lossy).start(north, "south")
		tr.await(north, true, 30)
		tr.finish(sound, expectation{})
	}
	t.Run("standalone", func(t *testing.T) {
		server := redistest.Start(t)
		run(t, redis.NewClient(&redis.Options{Addr: server.Addr, Dialer: dialer}), server.Client())
	})
	t.Run("cluster", func(t *testing.T) {
		servers := redistest.StartCluster(t)
		run(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{servers.Masters[0].Addr}, Dialer: dialer}), servers.Client())
	})
}

func TestFaultSentinelFailover(t *testing.T) {
	servers := redistest.StartSentinel(t)
	tr := newTraffic(t, servers.Client()).start(north)
	tr.awaitShared(north)
	servers.Master.Kill()
	servers.AwaitPromotion()
	tr.requireResumes(north)
	tr.finish(servers.Replica.Client(), expectation{outage: true, dataLost: true})
}

// tenantOn returns a tenant whose keys are on master.
func tenantOn(tr *traffic, servers *redistest.Cluster, master *redistest.Server) string {
	for i := 0; ; i++ {
		if tenant := "tenant" + strconv.Itoa(i); servers.Master(tr.store.KeyName(tenantCheck(tenant))) == master {
			return tenant
		}
	}
}

func TestFaultOfOneShard(t *testing.T) {
	run := func(t *testing.T, servers *redistest.Cluster, fault func(tr *traffic, hurt, spared string), want expectation) {
		tr := newTraffic(t, servers.Client())
		hurt, spared := tenantOn(tr, servers, servers.Masters[1]), tenantOn(tr, servers, servers.Masters[2])
		tr.start(hurt, spared).awaitShared(hurt)
		fault(tr, hurt, spared)
		tr.requireResumes(hurt)
		// A stall of the whole machine can time a call out, but nothing else may.
		assert.Zero(t, tr.count(func(a answer) bool {
			return a.tenant == spared && a.degraded && tr.length(a.span) == a.to.Sub(a.from)
		}), "the other shards go on")
		tr.finish(servers.Client(), want)
	}

	t.Run("killed, with a replica", func(t *testing.T) {
		servers := redistest.StartCluster(t)
		replica := servers.AddReplica(servers.Masters[1])
		run(t, servers, func(*traffic, string, string) {
			servers.Masters[1].Kill()
			servers.AwaitPromotion(replica)
		}, expectation{outage: true, dataLost: true})
	})

	t.Run("stopped", func(t *testing.T) {
		servers := redistest.StartCluster(t)
		run(t, servers, func(tr *traffic, hurt, spared string) {
			servers.Masters[1].Pause()
			tr.awaitOutage(hurt)

			// A request on both shards is still counted in Redis where it can be.
			here, there := hourly("here", spared, "", 5), hourly("there", hurt, "", 1)
			for _, want := range []bool{true, false} {
				results := decide(t, tr.store, here, there)
				assert.Equal(t, []bool{false, true, want}, []bool{results[0].Degraded, results[1].Degraded, results[1].Allowed})
			}
			awaitUsed(t, tr.store, here, 1)

			servers.Masters[1].Resume()
			servers.AwaitServing()
		}, expectation{outage: true})
	})
}

// go-redis may ask the hung node for the new topology, and waits its ReadTimeout for that.
func TestFaultHungMasterIsReplaced(t *testing.T) {
	servers := redistest.StartCluster(t)
	replica := servers.AddReplica(servers.Masters[1])
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{servers.Masters[0].Addr}, ReadTimeout: 500 * time.Millisecond})
	defer client.Close()
	tr := newTraffic(t, client)
	tenant := tenantOn(tr, servers, servers.Masters[1])
	tr.start(tenant).awaitShared(tenant)
	servers.Masters[1].Pause()
	servers.AwaitPromotion(replica)
	tr.requireResumes(tenant)
	servers.Masters[1].Kill()
	tr.finish(servers.Client(), expectation{outage: true, dataLost: true})
}

func TestFaultClusterDownAtStartUp(t *testing.T) {
	servers := redistest.StartCluster(t)
	for _, master := range servers.Masters {
		master.Pause()
	}
	tr := newTraffic(t, servers.Client()).start(north)
	tr.awaitOutage(north)
	for _, master := range servers.Masters {
		master.Resume()
	}
	servers.AwaitServing()
	tr.requireResumes(north)
	tr.finish(servers.Client(), expectation{})
}

func TestFaultSlotMigrating(t *testing.T) {
	servers := redistest.StartCluster(t)
	tr := newTraffic(t, servers.Client())
	from, to := servers.Masters[1], servers.Masters[2]
	tenant := tenantOn(tr, servers, from)
	slot := servers.Slot(tr.store.KeyName(tenantCheck(tenant)))
	tr.start(tenant).awaitShared(tenant)

	to.Do("cluster", "setslot", slot, "importing", from.NodeID())
	from.Do("cluster", "setslot", slot, "migrating", to.NodeID())
	host, port, err := net.SplitHostPort(to.Addr)
	require.NoError(t, err)
	for {
		tr.awaitShared(tenant) // with the slot's keys on both sides
		keys, err := from.Do("cluster", "getkeysinslot", slot, 30).Slice()
		require.NoError(t, err)
		if len(keys) == 0 {
			break
		}
		from.Do(append([]any{"migrate", host, port, "", 0, 5000, "keys"}, keys...)...)
	}
	for _, master := range []*redistest.Server{to, from, servers.Masters[0]} {
		master.Do("cluster", "setslot", slot, "node", to.NodeID())
	}
	tr.requireResumes(tenant)

	assert.NotEmpty(t, from.Info("errorstats", "errorstat_TRYAGAIN")+to.Info("errorstats", "errorstat_TRYAGAIN"))
	assert.NotContains(t, tr.log.String(), "failing")
	tr.finish(servers.Client(), expectation{})
}

func TestFaultThroughLimiter(t *testing.T) {
	server := redistest.Start(t)
	cfg := exact()
	cfg.Failover.Timeout = 0
	l, err := limiter.New(newStore(t, server.Client(), cfg), "sms", limiter.SlidingLog(1, time.Hour))
	require.NoError(t, err)
	server.Kill()

	for _, want := range []bool{true, false} {
		r, err := l.Allow(t.Context(), "+15550100")
		require.NoError(t, err)
		assert.Equal(t, []bool{want, true}, []bool{r.Allowed, r.Degraded})
	}
	r, err := l.WithFailurePolicy(limiter.FailOpen).Allow(t.Context(), "+15550100")
	require.NoError(t, err)
	assert.True(t, r.Allowed)
	_, err = l.WithFailurePolicy(limiter.FailClosed).Allow(t.Context(), "+15550100")
	require.ErrorIs(t, err, limiter.ErrUnavailable)
	require.NotErrorIs(t, err, context.DeadlineExceeded)
}

// Were a call that writes nothing to count as a sign of health, the breaker would flap.
func TestFaultOfWritesFailsOtherCallsToo(t *testing.T) {
	server := redistest.Start(t)
	spent, closed, peek := hourly("spent", "", "", 1), hourly("closed", "", "", 0), hourly("peek", "", "", 1)
	peek.Mode = limiter.Peek
	for _, c := range []limiter.Check{spent, closed, peek} {
		store := newStore(t, server.Client(), exact())
		decide(t, store, spent)
		server.Do("config", "set", "maxmemory", 1)
		require.False(t, decide(t, store, c)[0].Degraded, c.Layer)
		require.True(t, decide(t, store, hourly("other", "", "", 1))[0].Degraded)
		assert.True(t, decide(t, store, c)[0].Degraded, c.Layer)

		server.Do("config", "set", "maxmemory", 0)
		assert.False(t, decide(t, store, c)[0].Degraded, c.Layer)
		assert.Equal(t, []int{1, 0}, []int{used(t, store, spent), used(t, store, peek)})
	}
}

func TestSlotIsReleasedWhileTheBreakerIsOpen(t *testing.T) {
	server := redistest.Start(t)
	store, slot := newStore(t, server.Client(), exact()), limiter.Check{Layer: "slot", Limit: limiter.InFlight(1), Cost: 1}
	held := decide(t, store, slot)
	server.Do("config", "set", "maxmemory", 1)
	for i := range 3 {
		decide(t, store, hourly("other", "", strconv.Itoa(i), 5))
	}
	require.True(t, store.Stats().Degraded)
	server.Do("config", "set", "maxmemory", 0)

	require.NoError(t, store.Settle(t.Context(), withCost([]limiter.Check{slot}, 0), held))
	require.NoError(t, store.Flush(t.Context()))
	assert.Zero(t, used(t, store, slot))
}
