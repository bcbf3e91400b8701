package redisstore_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
)

// The model spreads its requests out. Here they all hit one counter at once,
// which brings the excess closest to its bound.
func TestToleranceBoundsTheExcess(t *testing.T) {
	t.Parallel()
	const count, tolerance, requests = 200, 20, 512
	s := singleSite(t)
	for _, crowd := range []struct{ processes, callers int }{{1, 1}, {4, 1}, {4, 64}} {
		s.run(fmt.Sprintf("%+v", crowd), func(t *testing.T, s *site) {
			var processes []*process
			for range crowd.processes {
				p := s.start(failover.Config{Timeout: unhurried})
				p.link.SetDelay(time.Millisecond)
				processes = append(processes, p)
			}
			for _, limit := range lasting(count) {
				c := checkOf("api", limit.WithTolerance(tolerance))
				passed := rush(processes, crowd.callers, requests/crowd.processes/crowd.callers, c)
				assert.GreaterOrEqual(t, passed, count, limit)
				assert.LessOrEqual(t, passed, count+crowd.processes*tolerance, limit)
				assert.Equal(t, passed, s.peek(c).Used, limit)
			}
		})
	}
}

// rush has each caller in each process make a request so many times, and returns
// how many passed once the processes have flushed.
func rush(processes []*process, callers, times int, c limiter.Check) int {
	var passed atomic.Int64
	var wg sync.WaitGroup
	for _, p := range processes {
		for range callers {
			wg.Go(func() {
				results := make([]limiter.Result, 1)
				for range times {
					err := p.Decide(p.t.Context(), []limiter.Check{c}, results)
					if assert.NoError(p.t, err) && assert.False(p.t, results[0].Degraded) && results[0].Allowed {
						passed.Add(1)
					}
				}
			})
		}
	}
	wg.Wait()
	for _, p := range processes {
		p.flush()
	}
	return int(passed.Load())
}

func TestToleranceSparesOnlySoManyRequestsTheRoundTrip(t *testing.T) {
	t.Parallel()
	s := singleSite(t)
	p, c := s.start(failover.Config{}), checkOf("api", limiter.Yearly(100, time.UTC).WithTolerance(20))

	p.link.HoldRequests()
	for n := range 20 {
		r := decide(t, p, c)[0]
		require.Equal(t, []any{true, false, 99 - n}, []any{r.Allowed, r.Degraded, r.Remaining})
	}
	assert.True(t, decide(t, p, c)[0].Degraded, "the next request needs Redis")
	p.link.Restore()
	s.await(unhurried, c, 21)
}
