package redisstore_test

import (
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
)

const burstSize = 4000

// A burst is many requests at once, each on a goroutine of its own.
type burst struct {
	sync.WaitGroup
	passed, degraded atomic.Int64
}

func (p *process) burst(request func(n int) []limiter.Check) *burst {
	b, start := new(burst), make(chan struct{})
	defer close(start)
	for n := range burstSize {
		b.Go(func() {
			checks := request(n)
			results := make([]limiter.Result, len(checks))
			<-start
			if assert.NoError(p.t, p.Decide(p.t.Context(), checks, results)) && admitted(checks, results) {
				b.passed.Add(1)
			}
			if slices.ContainsFunc(results, func(r limiter.Result) bool { return r.Degraded }) {
				b.degraded.Add(1)
			}
		})
	}
	return b
}

// stalledBurst holds Redis's replies back for 300 ms of a burst. On a busy machine
// it holds them longer, until a decision has had to do without.
func (p *process) stalledBurst(request func(n int) []limiter.Check) *burst {
	p.link.HoldReplies()
	b := p.burst(request)
	time.Sleep(300 * time.Millisecond)
	for start := time.Now(); b.degraded.Load() == 0 && time.Since(start) < 5*time.Second; {
		time.Sleep(10 * time.Millisecond)
	}
	p.link.Restore()
	b.Wait()
	return b
}

func TestBurstOpensNoLockedAccount(t *testing.T) {
	p := singleSite(t).start(failover.Config{Remember: -1}) // Every request then needs Redis.
	login, _ := p.prepare(6, loginCheck())
	quota, _ := p.prepare(5, checkOf("quota", limiter.Yearly(5, time.UTC)))
	login.Mode = limiter.Provisional
	p.link.SetDelay(20 * time.Millisecond)
	before := p.Stats().Late

	b := p.stalledBurst(func(n int) []limiter.Check {
		address := hourly("address", "", "", 100)
		address.IP = netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)})
		if n%10 == 0 {
			return []limiter.Check{address, quota}
		}
		return []limiter.Check{address, login}
	})
	assert.Zero(t, b.passed.Load())
	assert.Greater(t, p.Stats().Late, before)
	assert.LessOrEqual(t, p.Stats().Late-before, uint64(burstSize))
	assert.Equal(t, 1, p.logged(slog.LevelWarn, "missed the deadline"))
	assert.NotContains(t, p.log.String(), login.Key)
}

// The quota is charged for every request, and refunded when the address refuses it.
func TestBurstAcrossSlotsChargesOnlyWhatPassed(t *testing.T) {
	const allowed = 30
	s := clusterSite(t)
	layers := func(s *site) []limiter.Check {
		return []limiter.Check{s.checkOn(s.servers[0], "address", allowed), s.checkOn(s.servers[1], "quota", 100_000)}
	}

	s.run("healthy", func(t *testing.T, s *site) {
		p, checks := s.start(failover.Config{}), layers(s)
		p.link.SetDelay(20 * time.Millisecond)
		b := p.burst(func(int) []limiter.Check { return checks })
		b.Wait()
		p.flush()

		passed := int(b.passed.Load())
		s.await(unhurried, checks[1], passed) // A late reply can come after the flush.
		if b.degraded.Load() == 0 {
			assert.Equal(t, allowed, passed)
		} else { // The machine was too busy, and the bound is that of an outage.
			assert.LessOrEqual(t, passed, 2*allowed)
		}
	})

	s.run("with late replies", func(t *testing.T, s *site) {
		p, checks := s.start(failover.Config{Remember: -1}), layers(s)
		require.Equal(t, allowed, p.passes(allowed, checks...))
		b := p.stalledBurst(func(int) []limiter.Check { return checks })
		p.flush()

		assert.Zero(t, b.passed.Load())
		s.await(unhurried, checks[1], allowed)
	})
}
