package redisstore_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

// unhurried is for what has no promised time, so that only a hang runs out of it.
const unhurried = 20 * time.Second

// A site is real servers and a namespace, which several processes can share.
type site struct {
	t         *testing.T
	servers   []*redistest.Server
	cluster   *redistest.Cluster // nil for a single server
	namespace string
	// witness is a store that no fault comes near.
	witness *redisstore.Store
}

func singleSite(t *testing.T) *site {
	return (&site{servers: []*redistest.Server{redistest.Start(t)}}).afresh(t)
}

func clusterSite(t *testing.T) *site {
	servers := redistest.StartCluster(t)
	return (&site{servers: servers.Masters, cluster: servers}).afresh(t)
}

// onBothSites runs test on a single server and on a cluster, side by side.
func onBothSites(t *testing.T, test func(s *site)) {
	for name, start := range map[string]func(*testing.T) *site{"standalone": singleSite, "cluster": clusterSite} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(start(t))
		})
	}
}

// run runs a subtest on the same servers, since a cluster takes seconds to start.
func (s *site) run(name string, test func(t *testing.T, s *site)) {
	s.t.Run(name, func(t *testing.T) { test(t, s.afresh(t)) })
}

func (s *site) afresh(t *testing.T) *site {
	cfg := exact()
	fresh := &site{t: t, servers: s.servers, cluster: s.cluster, namespace: cfg.Namespace}
	if s.cluster != nil {
		fresh.witness = newStore(t, s.cluster.Client(), cfg)
	} else {
		fresh.witness = newStore(t, s.servers[0].Client(), cfg)
	}
	return fresh
}

// peek returns a check's counter as Redis has it.
func (s *site) peek(c limiter.Check) limiter.Result {
	s.t.Helper()
	c.Mode, c.OnFailure, c.Limit = limiter.Peek, limiter.FailClosed, c.Limit.WithTolerance(0)
	return decide(s.t, s.witness, c)[0]
}

// await fails the test unless Redis comes to hold just so many units in time.
func (s *site) await(within time.Duration, c limiter.Check, units int) {
	s.t.Helper()
	eventually(s.t, within, func() error {
		if got := s.peek(c).Used; got != units {
			return fmt.Errorf("after %v, Redis holds %d units of layer %s and not %d", within, got, c.Layer, units)
		}
		return nil
	})
}

// keys returns the namespace's keys, and fails the test if one would never expire.
func (s *site) keys() (all []string) {
	s.t.Helper()
	for _, server := range s.servers {
		keys, err := server.Do("keys", s.namespace+":*").StringSlice()
		require.NoError(s.t, err)
		for _, key := range keys {
			assert.NotEqual(s.t, int64(-1), server.Do("pttl", key).Val(), "%s has no TTL", key)
		}
		all = append(all, keys...)
	}
	return all
}

// A process is one replica of a service: a store with its own client, link and log.
type process struct {
	*redisstore.Store
	t    *testing.T
	link *redistest.Proxy
	log  syncBuffer
}

// start returns a process that has reached every server once.
func (s *site) start(cfg failover.Config) *process {
	s.t.Helper()
	link := redistest.StartProxy(s.t, s.servers...)
	p := s.startWith(link, s.clientVia(link), cfg)
	for _, server := range s.servers {
		p.awaitShared(unhurried, s.checkOn(server, "hello", 1_000_000))
	}
	return p
}

func (s *site) startWith(link *redistest.Proxy, client redis.UniversalClient, cfg failover.Config) *process {
	s.t.Helper()
	p := &process{t: s.t, link: link}
	cfg.Logger = slog.New(slog.NewTextHandler(&p.log, nil))
	p.Store = newStore(s.t, client, redisstore.Config{Namespace: s.namespace, Failover: cfg})
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Logf("a process ended with %+v, and logged:\n%s", p.Stats(), p.log.String())
		}
	})
	return p
}

func (s *site) clientVia(link *redistest.Proxy) redis.UniversalClient {
	if s.cluster != nil {
		return link.ClusterClient()
	}
	return link.Client()
}

// checkOn returns an hourly check whose counter is on server.
func (s *site) checkOn(server *redistest.Server, layer string, count int) limiter.Check {
	for {
		if c := hourly(layer, "", rand.Text(), count); s.cluster == nil || s.cluster.Master(s.witness.KeyName(c)) == server {
			return c
		}
	}
}

// awaitShared makes a request until Redis decides it.
func (p *process) awaitShared(within time.Duration, c limiter.Check) {
	p.t.Helper()
	eventually(p.t, within, func() error {
		if decide(p.t, p, c)[0].Degraded {
			return errors.New("the process still decides without Redis")
		}
		return nil
	})
}

// prepare makes n requests on a new key, and returns its check and their results.
// Redis has decided them all: if a busy machine makes one late, it starts again.
func (p *process) prepare(n int, c limiter.Check) (limiter.Check, []limiter.Result) {
	p.t.Helper()
	var results []limiter.Result
	eventually(p.t, unhurried, func() error {
		c.Key, results = rand.Text(), nil
		for range n {
			if results = append(results, decide(p.t, p, c)...); results[len(results)-1].Degraded {
				return errors.New("the process decides without Redis")
			}
		}
		return nil
	})
	return c, results
}

// passes makes a request n times, and returns how many passed.
func (p *process) passes(n int, checks ...limiter.Check) (passed int) {
	p.t.Helper()
	for range n {
		if admitted(checks, decide(p.t, p, checks...)) {
			passed++
		}
	}
	return passed
}

// settle gives a charge its final cost.
func (p *process) settle(c limiter.Check, charge limiter.Result, cost int) {
	p.t.Helper()
	c.Cost = cost
	require.NoError(p.t, p.Settle(p.t.Context(), []limiter.Check{c}, []limiter.Result{charge}))
}

func (p *process) flush() {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), unhurried)
	defer cancel()
	require.NoError(p.t, p.Flush(ctx))
}

// logged returns how many lines of the log are at level and hold text.
func (p *process) logged(level slog.Level, text string) (lines int) {
	for line := range strings.Lines(p.log.String()) {
		if strings.Contains(line, " level="+level.String()+" ") && strings.Contains(line, text) {
			lines++
		}
	}
	return lines
}

// lasting returns a limit of each algorithm that counts, under which no unit
// lapses during a test.
func lasting(count int) []limiter.Limit {
	const year = limiter.MaxPeriod
	return []limiter.Limit{
		limiter.FixedWindow(count, year), limiter.AnchoredWindow(count, year), limiter.Yearly(count, time.UTC),
		limiter.SlidingWindow(count, year), limiter.TokenBucket(count, year), limiter.SlidingLog(count, year),
	}
}

func checkOf(layer string, limit limiter.Limit) limiter.Check {
	return limiter.Check{Layer: layer, Key: "key", Limit: limit, Cost: 1}
}

// roundingOf returns by how many units Used can be too high after a refund. A bucket
// does not give back what has refilled since the charge. If the charge reached Redis
// some milliseconds late, that leaves a sliver of a unit, which is rounded up.
func roundingOf(limit limiter.Limit) int {
	if limit.Algorithm() == limiter.AlgorithmTokenBucket {
		return 1
	}
	return 0
}
