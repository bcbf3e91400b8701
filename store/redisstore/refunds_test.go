package redisstore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
)

// A charge that a process made by itself reaches Redis out of turn. A refund must
// find its own units all the same.
func TestRefundsAroundABackdatedCharge(t *testing.T) {
	t.Parallel()
	s := singleSite(t)
	for _, limit := range lasting(5000) {
		exactly := checkOf("tokens", limit)
		exactly.Mode, exactly.Cost = limiter.Provisional, 3
		tolerantly := exactly
		tolerantly.Limit, tolerantly.Cost = limit.WithTolerance(10), 1

		s.run("of a later charge/"+limit.String(), func(t *testing.T, s *site) {
			p := s.start(failover.Config{Timeout: unhurried})
			decide(t, p, tolerantly)
			p.flush()
			p.settle(exactly, decide(t, p, exactly)[0], 0)
			p.flush()
			assert.Equal(t, 1, s.peek(exactly).Used)
		})

		s.run("of that charge, which another overtook/"+limit.String(), func(t *testing.T, s *site) {
			p := s.start(failover.Config{Timeout: unhurried})
			p.link.HoldRequests()
			charge := decide(t, p, tolerantly)[0]
			time.Sleep(5 * time.Millisecond) // The process knows Redis's time only roughly.
			decide(t, s.witness, exactly)
			p.link.Restore()
			p.flush()
			p.settle(tolerantly, charge, 0)
			p.flush()
			assert.InDelta(t, 3, s.peek(exactly).Used, float64(roundingOf(limit)))
		})
	}
}
