package redisstore_test

import (
	"crypto/rand"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

func TestTheBreakerOfAReplacedMasterCloses(t *testing.T) {
	servers := redistest.StartCluster(t)
	replica := servers.AddReplica(servers.Masters[1])
	s := (&site{servers: servers.Masters, cluster: servers}).afresh(t)
	store := newStore(t, servers.Client(), redisstore.Config{Namespace: s.namespace, Failover: failover.Config{Logger: exact().Failover.Logger}})
	c := s.checkOn(servers.Masters[1], "api", 1e6)
	c.OnFailure = limiter.FailOpen
	shared := func() error {
		if decide(t, store, c)[0].Degraded {
			return assert.AnError
		}
		return nil
	}
	eventually(t, unhurried, shared)
	eventually(t, unhurried, shared)
	servers.Masters[1].Kill()
	for range 5 {
		decide(t, store, c)
	}
	require.True(t, store.Stats().Degraded)
	servers.AwaitPromotion(replica)
	eventually(t, unhurried, shared)
	assert.Eventually(t, func() bool { return shared() == nil && !store.Stats().Degraded }, unhurried, 10*time.Millisecond)
	fast := checkOf("fast", limiter.FixedWindow(100, time.Hour).WithTolerance(10))
	assert.True(t, decide(t, store, fast)[0].Receipt.Local, "the tolerance is in use")
}

func TestALockoutFromABlipStandsAfterIt(t *testing.T) {
	s := singleSite(t)
	for _, rtt := range []time.Duration{0, 20 * time.Millisecond} {
		p := s.start(failover.Config{})
		p.link.SetDelay(rtt)
		burst := func(n int, c limiter.Check) (int32, int32) {
			var passed, locked atomic.Int32
			var wg sync.WaitGroup
			for range n {
				wg.Go(func() {
					if r := decide(t, p, c)[0]; r.Allowed {
						passed.Add(1)
					} else if r.Locked {
						locked.Add(1)
					}
				})
			}
			wg.Wait()
			return passed.Load(), locked.Load()
		}
		burst(50, checkOf("warm", limiter.FixedWindow(1e6, time.Hour)))
		login := loginCheck()
		login.Key = rand.Text()
		p.link.HoldRequests()
		first, locked := burst(20, login)
		p.link.Restore()
		second, _ := burst(20, login)
		assert.Equal(t, []int32{5, 15}, []int32{first, locked})
		assert.Zero(t, second)
	}
}

func TestACheckIsSentAtMostTwice(t *testing.T) {
	s := singleSite(t)
	p := s.start(failover.Config{})
	c, _ := p.prepare(1, checkOf("quota", limiter.Yearly(1000, time.UTC)))
	c.OnFailure = limiter.FailClosed
	p.link.LoseReplies(4)
	_ = p.Decide(t.Context(), []limiter.Check{c}, make([]limiter.Result, 1)) // it may fail closed
	assert.LessOrEqual(t, s.peek(c).Used, 3)
}

func TestUnsettledLocalChargesStartNoLockoutInRedis(t *testing.T) {
	s := singleSite(t)
	p := s.start(failover.Config{})
	c := loginCheck()
	c.Mode = limiter.Provisional
	p.link.Cut()
	var held []limiter.Result
	for range 5 {
		held = append(held, decide(t, p, c)[0])
	}
	require.False(t, decide(t, p, c)[0].Locked)
	p.link.Restore()
	p.flush()
	decide(t, p, c)
	for _, h := range held {
		p.settle(c, h, 0)
	}
	p.flush()
	assert.False(t, s.peek(c).Locked, "%+v", s.peek(c))
}
