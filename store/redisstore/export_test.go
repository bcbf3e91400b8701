package redisstore

import (
	"context"
	"time"

	"github.com/ratelayer/ratelayer/internal/testkit/timeline"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// MaxWaiting is the most single checks that wait for one server.
const MaxWaiting = maxQueued * maxBatchWeight

// SetClock replaces Redis's clock, before the store's first use.
func (s *Store) SetClock(micros func() int64) { s.router.clock = micros }

// KeyName returns the name of a check's key.
func (s *Store) KeyName(c limiter.Check) string {
	names := s.router.names
	return names.key(&c)
}

type receiverFunc func(*remote.Fault)

func (f receiverFunc) Receive(fault *remote.Fault) { f(fault) }

// Together sends the steps in one call, as if concurrent callers had queued
// them in this order. results[i] is the argument and the outcome of steps[i].
func (s *Store) Together(steps []timeline.Step, results [][]limiter.Result) (err error) {
	s.router.surveyed.Store(true)
	var parts []*remote.Part
	for i, st := range steps {
		p := &remote.Part{
			Op:       map[timeline.Op]remote.Op{timeline.Decide: remote.Decide, timeline.Settle: remote.Settle, timeline.Reset: remote.Reset}[st.Op],
			Deadline: &remote.Deadline{Context: context.Background(), At: time.Now().Add(s.Timeout())},
		}
		for j := range st.Checks {
			if p.Op != remote.Settle || results[i][j].Receipt.Open {
				p.Items = append(p.Items, remote.Item{Check: st.Checks[j], Result: results[i][j], Index: j})
			}
		}
		p.Receiver = receiverFunc(func(fault *remote.Fault) {
			if fault != nil {
				err = fault.Err
			}
			for _, it := range p.Items {
				results[i][it.Index] = it.Result
			}
		})
		if s.router.Locate(p.Items); len(p.Items) > 0 {
			parts = append(parts, p)
		}
	}
	s.router.shared.send(parts, nil)
	return err
}
