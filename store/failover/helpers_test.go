package failover_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/memstore"
)

// A flaky store can be slow or down, and ignores its context.
type flaky struct {
	counters *memstore.Store
	down     atomic.Bool
	// delay comes before the work, and replyDelay after it.
	delay, replyDelay atomic.Int64
	calls             atomic.Int64
}

func (f *flaky) do(work func() error) error {
	f.calls.Add(1)
	time.Sleep(time.Duration(f.delay.Load()))
	if f.down.Load() {
		return errors.New("connection refused")
	}
	defer time.Sleep(time.Duration(f.replyDelay.Load()))
	return work()
}

func (f *flaky) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	return f.do(func() error { return f.counters.Decide(ctx, checks, results) })
}

func (f *flaky) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	return f.do(func() error { return f.counters.Settle(ctx, checks, results) })
}

func (f *flaky) Reset(ctx context.Context, check limiter.Check) error {
	return f.do(func() error { return f.counters.Reset(ctx, check) })
}

// A rig is a store around a flaky one, on fake time.
type rig struct {
	*testing.T
	store  *failover.Store
	remote *flaky
	log    strings.Builder
}

func run(t *testing.T, cfg failover.Config, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, remote: &flaky{counters: memstore.New(memstore.Config{})}}
		cfg.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
		var err error
		r.store, err = failover.New(r.remote, cfg)
		require.NoError(t, err)
		test(r)
		r.remote.delay.Store(0)
		time.Sleep(time.Hour) // lets the calls that were left behind end
	})
}

func (r *rig) try(checks ...limiter.Check) ([]limiter.Result, error) {
	results := make([]limiter.Result, len(checks))
	return results, r.store.Decide(r.Context(), checks, results)
}

func (r *rig) decide(checks ...limiter.Check) []limiter.Result {
	r.Helper()
	results, err := r.try(checks...)
	require.NoError(r, err)
	return results
}

// passes returns how many of n requests the check allows.
func (r *rig) passes(n int, c limiter.Check) (passed int) {
	r.Helper()
	for range n {
		if r.decide(c)[0].Allowed {
			passed++
		}
	}
	return passed
}

// together makes n requests at the same moment.
func (r *rig) together(n int, c limiter.Check) {
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() { r.decide(c) })
	}
	wg.Wait()
}

// outage takes the remote store down, and has the breaker notice.
func (r *rig) outage() {
	r.remote.down.Store(true)
	c := hourly("canary", 1)
	c.OnFailure = limiter.FailOpen
	r.passes(3, c)
}

// heal brings the remote store back, and lets two seconds pass without a request.
func (r *rig) heal() {
	r.remote.down.Store(false)
	time.Sleep(2 * time.Second)
	synctest.Wait()
}

func (r *rig) flush() {
	r.Helper()
	require.NoError(r, r.store.Flush(r.Context()))
}

// elsewhere makes n requests as another process would.
func (r *rig) elsewhere(n int, c limiter.Check) (last limiter.Result) {
	r.Helper()
	results := make([]limiter.Result, 1)
	for range n {
		require.NoError(r, r.remote.counters.Decide(r.Context(), []limiter.Check{c}, results))
	}
	return results[0]
}

func (r *rig) remoteUsed(c limiter.Check) int {
	r.Helper()
	c.Mode = limiter.Peek
	return r.elsewhere(1, c).Used
}

func (r *rig) refund(c limiter.Check, results []limiter.Result) error {
	c.Cost = 0
	return r.store.Settle(r.Context(), []limiter.Check{c}, results)
}

func check(layer string, limit limiter.Limit) limiter.Check {
	return limiter.Check{Layer: layer, Key: "ann@example.com", Limit: limit, Cost: 1}
}

func hourly(layer string, count int) limiter.Check {
	return check(layer, limiter.FixedWindow(count, time.Hour))
}
