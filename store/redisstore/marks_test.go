package redisstore_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
)

func TestMarks(t *testing.T) {
	t.Parallel()
	onBothSites(t, func(s *site) {
		s.run("a settlement whose reply is lost counts once", lostSettlementCountsOnce)
		s.run("they are gone soon after an answer", marksGoAfterAnAnswer)
	})
}

func lostSettlementCountsOnce(t *testing.T, s *site) {
	p := s.start(failover.Config{Timeout: unhurried})
	for _, limit := range lasting(100) {
		c := checkOf("tokens", limit)
		c.Mode, c.Cost = limiter.Provisional, 10
		for _, final := range []int{0, 15} {
			// The other two charges are there for a second refund to take.
			c, charges := p.prepare(3, c)
			lost := p.link.Lost()
			p.link.LoseReplies(1)
			p.settle(c, charges[2], final)
			p.flush()
			require.Equal(t, lost+1, p.link.Lost())
			assert.Equal(t, 20+final, s.peek(c).Used, "%v, settled at %d", limit, final)
		}
	}
	s.keys()
}

// A store's first calls find out what Redis can do, and a lost reply must not mislead it.
func TestMarksSurviveAReplyLostAtStartUp(t *testing.T) {
	t.Parallel()
	s := singleSite(t)
	for answered := range 4 {
		s.run(fmt.Sprint("call ", answered+1), func(t *testing.T, s *site) {
			link := redistest.StartProxy(t, s.servers...)
			link.LoseReplyAfter(answered)
			p := s.startWith(link, link.Client(), failover.Config{Timeout: unhurried})
			for range 4 {
				decide(t, p, hourly("tenant", "", "north", 1000), hourly("user", "", "ann", 1000))
			}
			require.Equal(t, 1, link.Lost())
			p.flush()

			slots, held := p.prepare(1, slotCheck(1))
			link.LoseReplies(1)
			p.settle(slots, held[0], 0)
			p.flush()
			assert.Zero(t, s.peek(slots).Used)
			assert.Zero(t, p.Stats().Outbox.Dropped)
		})
	}
}

// A mark for each settlement, kept for long, would fill a busy service's Redis.
func marksGoAfterAnAnswer(t *testing.T, s *site) {
	p := s.start(failover.Config{Timeout: unhurried})
	c := checkOf("tokens", limiter.Yearly(1000, time.UTC))
	c.Mode, c.Cost = limiter.Provisional, 10
	c, charges := p.prepare(50, c)
	for _, charge := range charges {
		p.settle(c, charge, 1)
	}
	require.Equal(t, 50, s.peek(c).Used)

	counters := 1 + len(s.servers) // The process has greeted each server.
	eventually(t, 10*time.Second, func() error {
		if keys := s.keys(); len(keys) != counters {
			return fmt.Errorf("there are %d keys for %d counters: %q", len(keys), counters, keys)
		}
		return nil
	})
}
