package metrics

import (
	"context"
	"sync/atomic"

	"github.com/ratelayer/ratelayer/limiter"
)

// A timedStore times the decisions of a store, and counts the errors it returns.
type timedStore struct {
	limiter.Store
	latency *latency
	errors  atomic.Uint64
}

func (s *timedStore) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	weight, chosen := s.latency.choose()
	if !chosen {
		return s.count(ctx, s.Store.Decide(ctx, checks, results))
	}
	start := s.latency.now()
	err := s.Store.Decide(ctx, checks, results)
	s.latency.record(start, weight)
	return s.count(ctx, err)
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
