package metrics

import (
	"context"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// To read the clock twice costs more than all the rest of the metrics. So where
// decisions are closer than sampleGap, one in up to maxWeight is timed, and
// counts for as many.
const (
	sampleGap = time.Millisecond
	maxWeight = 256
)

// The latency buckets end at 1 µs, 2 µs, 4 µs and so on, to just over a second.
const latencyBuckets = 21

type timedStore struct {
	limiter.Store
	origin time.Time // time.Since reads one clock, and time.Now two
	calls  *counters
	weight atomic.Uint64 // of the next sample

	_         [64]byte                          // keeps what samples write off the cache line that every call reads
	buckets   [latencyBuckets + 1]atomic.Uint64 // the last is for all slower calls
	nanos     atomic.Uint64
	lastStart atomic.Int64 // of a sample, after origin
	errors    atomic.Uint64
}

func (s *timedStore) init(store limiter.Store) {
	s.Store, s.origin, s.calls = store, time.Now(), new(counters)
	s.weight.Store(1)
	s.lastStart.Store(-int64(sampleGap))
}

func (s *timedStore) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	weight := s.weight.Load()
	if len(checks) == 0 || !s.samples(stripeOf(&checks[0]), weight) {
		return s.count(ctx, s.Store.Decide(ctx, checks, results))
	}
	return s.count(ctx, s.timeDecide(ctx, checks, results, weight))
}

// samples is true for one call in weight, at uneven steps so that it cannot fall
// in with a rhythm of the traffic. It is cheaper than a random number.
func (s *timedStore) samples(stripe, weight uint64) bool {
	turn, _ := bits.Mul64(s.calls[stripe][0].Add(1)*golden+stripe<<(64-stripeBits), weight)
	return turn == 0
}

func (s *timedStore) timeDecide(ctx context.Context, checks []limiter.Check, results []limiter.Result, weight uint64) error {
	start := time.Since(s.origin)
	err := s.Store.Decide(ctx, checks, results)
	nanos := uint64(time.Since(s.origin) - start)
	s.buckets[min(bits.Len64((max(nanos, 1)-1)/1000), latencyBuckets)].Add(weight)
	s.nanos.Add(weight * nanos)

	// Samples can end out of order, which happens only when calls overlap.
	gap := max(int64(start)-s.lastStart.Swap(int64(start)), 1)
	if next := max(min(weight*uint64(sampleGap)/uint64(gap), 2*weight, maxWeight), 1); next != weight {
		s.weight.Store(next) // seldom, since every call reads it
	}
	return err
}

func (s *timedStore) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	return s.count(ctx, s.Store.Settle(ctx, checks, results))
}

func (s *timedStore) Reset(ctx context.Context, check limiter.Check) error {
	return s.count(ctx, s.Store.Reset(ctx, check))
}

func (s *timedStore) count(ctx context.Context, err error) error {
	if err != nil && !gaveUp(ctx, err) {
		s.errors.Add(1)
	}
	return err
}
