package redisstore_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/store/failover"
)

const (
	modelProcesses = 4
	modelMaxCost   = 3
	// A run makes about modelRequests, spread over modelLength.
	modelRequests = 2048
	modelLength   = 800 * time.Millisecond
)

// A model is four processes that make random requests while their links fail.
// The seed fixes the limits, the requests and the faults, but not how they interleave.
type model struct {
	seed      uint64
	callers   int // in each process
	tolerance int
	// healthy leaves only pauses that end before any deadline.
	healthy bool
}

func TestModel(t *testing.T) {
	t.Parallel()
	onBothSites(t, func(s *site) {
		for _, m := range []model{
			{seed: 1, callers: 1},
			{seed: 2, callers: 4},
			{seed: 3, callers: 16},
			{seed: 4, callers: 1, tolerance: 10, healthy: true},
			{seed: 5, callers: 64, tolerance: 10, healthy: true},
			{seed: 6, callers: 4, tolerance: 10},
		} {
			s.run(fmt.Sprintf("%+v", m), m.run)
		}
	})
}

func (m model) run(t *testing.T, s *site) {
	cfg := failover.Config{Timeout: 100 * time.Millisecond, Replicas: modelProcesses}
	if m.healthy {
		cfg.Timeout = unhurried
	}
	streams := uint64(0)
	newRandom := func() *rand.Rand { streams++; return rand.New(rand.NewPCG(m.seed, streams)) }
	accounts := newLedger(newRandom(), m.tolerance)
	var victims []*victim
	for range modelProcesses {
		victims = append(victims, &victim{process: s.start(cfg)})
	}

	var wg sync.WaitGroup
	start := time.Now()
	for _, v := range victims {
		faults := newRandom()
		wg.Go(func() { v.suffer(faults, m.healthy) })
		for range m.callers {
			random, requests := newRandom(), modelRequests/modelProcesses/m.callers
			wg.Go(func() {
				for n := range requests {
					time.Sleep(time.Until(start.Add(modelLength * time.Duration(n) / time.Duration(requests))))
					v.request(random, accounts.pick(random))
				}
			})
		}
	}
	wg.Wait()
	for _, v := range victims {
		v.flush()
		assert.Zero(t, v.Stats().Outbox.Dropped)
		if m.healthy {
			assert.Zero(t, v.degraded.Load(), "degraded decisions")
		}
	}

	for _, a := range accounts {
		a.audit(t, s.peek(a.check).Used, m.bound(a.check.Limit.Count()))
	}
	s.keys()
}

// bound returns the most units that may pass a limit of count.
func (m model) bound(count int) int {
	each := m.tolerance
	if !m.healthy {
		each += (count+modelProcesses-1)/modelProcesses + modelMaxCost - 1
	}
	return count + modelProcesses*each
}
