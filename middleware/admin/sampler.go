package admin

import (
	"math/rand/v2"
	"sync/atomic"
)

const (
	// exactPerSecond is how many of a layer's refusals in one second are all recorded.
	exactPerSecond = 1000
	// After those, one in sampleOneIn is recorded.
	sampleOneIn = 64
)

// A sampler picks the refusals to record, so that a flood seldom takes the record's lock.
// Once the second's budget is spent, most calls only read it.
type sampler struct {
	spent atomic.Int32
	// lastHeard has, for each caller's hash, the last second in which they were recorded
	// over the budget. Each gets one such refusal a second, so a flood does not hide a quiet caller.
	lastHeard [1024]atomic.Uint32
}

// weight returns how many refusals this one stands for, or 0 if it is to be skipped.
func (s *sampler) weight(hash uint64, second int64) int {
	if !s.isSpent() {
		s.spent.Add(1)
		return 1
	}
	if heard := &s.lastHeard[hash%uint64(len(s.lastHeard))]; heard.Load() != uint32(second) {
		heard.Store(uint32(second))
		return 1
	}
	if rand.Uint32()%sampleOneIn == 0 {
		return sampleOneIn
	}
	return 0
}

func (s *sampler) isSpent() bool { return s.spent.Load() >= exactPerSecond }

// renew starts a new second's budget.
func (s *sampler) renew() { s.spent.Store(0) }
