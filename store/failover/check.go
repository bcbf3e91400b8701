package failover

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// trialCounters is enough to reach every shard of a small cluster.
const trialCounters = 32

// Check reports whether the remote store can do all that is needed of it, by charging,
// refunding and resetting a few counters of its own. It is meant for start-up, and waits
// until ctx ends or for 10 seconds, whatever the timeout of a request is.
func (s *Store) Check(ctx context.Context) error {
	deadline := remote.NewDeadline(time.Now().Add(remote.Patience))
	checks, results := make([]limiter.Check, trialCounters), make([]limiter.Result, trialCounters)
	for i := range checks {
		checks[i] = limiter.Check{
			Layer: "ratelayer.check", Key: rand.Text(), Limit: limiter.AnchoredWindow(10, 2*remote.Patience),
			Cost: 2, OnFailure: limiter.FailClosed,
		}
	}
	try := func(op remote.Op, wantUsed int) error {
		s.mu.Lock()
		c := s.newCall(op, checks)
		s.mu.Unlock()
		c.ignoresBreakers = true
		if err := c.do(ctx, deadline, checks, results); err != nil {
			return fmt.Errorf("failover: %w", err)
		}
		for i := range results {
			if results[i].Used < wantUsed {
				return errors.New("failover: the store forgot a count at once; is it evicting keys?")
			}
			checks[i].Cost = 1
		}
		return nil
	}
	for _, step := range []struct {
		op       remote.Op
		wantUsed int
	}{{remote.Decide, 2}, {remote.Settle, 1}, {remote.Decide, 2}, {remote.Reset, 0}} {
		if err := try(step.op, step.wantUsed); err != nil {
			return err
		}
	}
	return nil
}
