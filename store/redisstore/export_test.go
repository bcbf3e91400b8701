package redisstore

import (
	"time"

	"github.com/ratelayer/ratelayer/internal/testkit/timeline"
	"github.com/ratelayer/ratelayer/limiter"
)

// MaxWaiting is the most single checks that wait for one server.
const MaxWaiting = maxQueued * maxBatchWeight

// SetClock replaces Redis's clock, before the store's first use.
func (s *Store) SetClock(micros func() int64) { s.backend.router.clock = micros }

// KeyName returns the name of a check's key.
func (s *Store) KeyName(c limiter.Check) string {
	names := s.backend.names
	return names.key(&c)
}

// Together sends the steps in one call, as if concurrent callers had queued
// them in this order. results[i] is the argument and the outcome of steps[i].
func (s *Store) Together(steps []timeline.Step, results [][]limiter.Result) error {
	b := &batch{deadline: time.Now().Add(s.backend.router.health.Timeout())}
	outcomes := map[*part][]limiter.Result{}
	for i, st := range steps {
		q, kind := s.backend.newSettlement(st.Checks, results[i]), stepSettle
		if st.Op != timeline.Settle {
			kind = map[timeline.Op]step{timeline.Decide: stepCheck, timeline.Reset: stepReset}[st.Op]
			for j := range st.Checks {
				q.add(j, &st.Checks[j], limiter.Result{})
			}
		}
		if q.divide(kind, q.items, anyKeys); len(q.parts) > 0 {
			b.parts, outcomes[&q.parts[0]] = append(b.parts, &q.parts[0]), results[i]
		}
	}
	err := s.backend.router.shared.send(b)
	for p, outcome := range outcomes {
		for _, it := range p.items {
			outcome[it.index] = it.result
		}
	}
	return err
}
