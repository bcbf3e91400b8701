package redisstore_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
)

// catchUp is how long Redis may go without what it missed, once it is back.
const catchUp = 2 * time.Second

// outages are the ways in which a process can lose Redis without losing a reply.
var outages = map[string]func(*redistest.Proxy){
	"refused":    (*redistest.Proxy).Cut,
	"black hole": (*redistest.Proxy).BlackHole,
	"paused":     (*redistest.Proxy).HoldRequests,
}

func TestOutage(t *testing.T) {
	onBothSites(t, func(s *site) {
		s.run("what is spent or locked stays refused", spentStaysRefused)
		s.run("the replicas divide what is left", replicasDivideWhatIsLeft)
		for name, begin := range outages {
			s.run("requests reach Redis unprompted/"+name, func(t *testing.T, s *site) { requestsArriveUnprompted(t, s, begin) })
		}
		s.run("a lockout reaches Redis", lockoutReachesRedis)
		s.run("slots released in a blip come free", releasedSlotsComeFree)
		s.run("a late renewal keeps its slot", lateRenewalKeepsItsSlot)
	})
}

func loginCheck() limiter.Check {
	return checkOf("login", limiter.AnchoredWindow(5, time.Hour).WithLockout(2*time.Hour))
}

func spentStaysRefused(t *testing.T, s *site) {
	p := s.start(failover.Config{Remember: -1}) // A remembered refusal would hide a mirror that forgets.
	quota, _ := p.prepare(5, checkOf("quota", limiter.Monthly(5, time.UTC)))
	login, _ := p.prepare(6, loginCheck())

	p.link.Cut()
	for range 5 {
		r := decide(t, p, quota)[0]
		require.False(t, r.Allowed, "the spent quota")
		assert.True(t, r.Degraded)
		assert.WithinDuration(t, time.Now().Add(s.peek(quota).ResetAfter), time.Now().Add(r.RetryAfter), time.Minute)

		r = decide(t, p, login)[0]
		require.False(t, r.Allowed, "the locked account")
		assert.True(t, r.Locked)
		assert.Greater(t, r.RetryAfter, time.Hour)
	}
}

func replicasDivideWhatIsLeft(t *testing.T, s *site) {
	p := s.start(failover.Config{Replicas: 4})
	var checks []limiter.Check
	for _, limit := range lasting(60) {
		c, _ := p.prepare(20, checkOf("quota", limit))
		checks = append(checks, c)
	}

	p.link.Cut()
	for _, c := range checks {
		assert.Equal(t, 10, p.passes(30, c), c.Limit)
	}
	p.link.Restore()
	p.flush()
	for _, c := range checks {
		assert.Equal(t, 30, s.peek(c).Used, c.Limit)
	}
}

func requestsArriveUnprompted(t *testing.T, s *site, begin func(*redistest.Proxy)) {
	p := s.start(failover.Config{})
	quota, _ := p.prepare(5, checkOf("quota", limiter.Yearly(100, time.UTC)))

	begin(p.link)
	require.Equal(t, 30, p.passes(30, quota))
	outbox := p.Stats().Outbox
	assert.Positive(t, outbox.Entries)
	assert.Positive(t, outbox.Age)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	require.Error(t, p.Flush(ctx), "nothing can have arrived")

	p.link.Restore()
	s.await(catchUp, quota, 35)
	p.flush()
	assert.Equal(t, 35, s.peek(quota).Used, "a repeat is dropped")
	assert.Zero(t, p.Stats().Outbox)
	s.keys()
}

func lockoutReachesRedis(t *testing.T, s *site) {
	p := s.start(failover.Config{})
	login, _ := p.prepare(3, loginCheck())

	p.link.Cut()
	require.Equal(t, 2, p.passes(4, login))
	p.link.Restore()
	p.flush()
	r := s.peek(login)
	assert.True(t, r.Locked)
	assert.InDelta(t, 2*time.Hour, r.RetryAfter, float64(time.Minute))
}

func slotCheck(count int) limiter.Check {
	c := checkOf("slots", limiter.InFlight(count))
	c.Mode = limiter.Provisional
	return c
}

func releasedSlotsComeFree(t *testing.T, s *site) {
	p := s.start(failover.Config{})
	slots, held := p.prepare(2, slotCheck(2))

	p.link.Cut()
	for _, charge := range held {
		p.settle(slots, charge, 0)
	}
	require.Equal(t, 2, s.peek(slots).Used)
	p.link.Restore()
	s.await(catchUp, slots, 0)
}

func lateRenewalKeepsItsSlot(t *testing.T, s *site) {
	const delay = 300 * time.Millisecond
	p := s.start(failover.Config{})
	slot, held := p.prepare(1, slotCheck(1))

	p.link.DelayReplies(delay)
	renewal := slot
	renewal.Mode |= limiter.Renew
	_ = p.Settle(t.Context(), []limiter.Check{renewal}, held) // The holder works on, whatever this returns.
	p.link.Restore()
	time.Sleep(delay) // The reply comes, and with it any attempt to undo the renewal.
	p.flush()

	assert.False(t, decide(t, s.witness, slot)[0].Allowed, "in another process")
	assert.Zero(t, p.passes(1, slot), "in the same process")
}
