package storetest

import (
	"testing"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// A trial is one rule being checked on one store.
type trial struct {
	*testing.T
	store   limiter.Store
	advance func(time.Duration)
}

func layer(name string, limit limiter.Limit) limiter.Check {
	return limiter.Check{Layer: name, Scope: "scope", Key: "key", Limit: limit, Cost: 1}
}

func costing(cost int, c limiter.Check) limiter.Check {
	c.Cost = cost
	return c
}

func withCount(count int, c limiter.Check) limiter.Check {
	c.Limit = c.Limit.WithCount(count)
	return c
}

func inMode(mode limiter.Mode, c limiter.Check) limiter.Check {
	c.Mode |= mode
	return c
}

func equal[T comparable](t *trial, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func (t *trial) ok(err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("the store failed: %v", err)
	}
}

func (t *trial) decide(checks ...limiter.Check) (passed bool, results []limiter.Result) {
	t.Helper()
	results = make([]limiter.Result, len(checks))
	t.ok(t.store.Decide(t.Context(), checks, results))
	return passes(checks, results), results
}

func passes(checks []limiter.Check, results []limiter.Result) bool {
	for i := range checks {
		if checks[i].Refuses(&results[i]) {
			return false
		}
	}
	return true
}

// allow makes n requests that must pass, and returns the last one's first result.
func (t *trial) allow(n int, checks ...limiter.Check) (last limiter.Result) {
	t.Helper()
	for i := range n {
		passed, results := t.decide(checks...)
		if !passed {
			t.Fatalf("request %d of %d was refused: %+v", i+1, n, results)
		}
		last = results[0]
	}
	return last
}

// refuse makes a request that must not pass, and returns its first result.
func (t *trial) refuse(checks ...limiter.Check) limiter.Result {
	t.Helper()
	passed, results := t.decide(checks...)
	if passed {
		t.Fatalf("the request passed: %+v", results)
	}
	return results[0]
}

func (t *trial) peek(c limiter.Check) limiter.Result {
	t.Helper()
	_, results := t.decide(inMode(limiter.Peek, c))
	return results[0]
}

func (t *trial) remaining(c limiter.Check, want int) {
	t.Helper()
	equal(t, c.Layer+"'s Remaining", t.peek(c).Remaining, want)
}

func (t *trial) settle(c limiter.Check, charge limiter.Result, cost int) limiter.Result {
	t.Helper()
	results := []limiter.Result{charge}
	t.ok(t.store.Settle(t.Context(), []limiter.Check{costing(cost, c)}, results))
	return results[0]
}

// waitOut checks that c passes after exactly wait, and leaves it unspent.
func (t *trial) waitOut(c limiter.Check, wait time.Duration) {
	t.Helper()
	t.advance(wait - time.Microsecond)
	equal(t, "Allowed, a microsecond early,", t.peek(c).Allowed, false)
	t.advance(time.Microsecond)
	equal(t, "Allowed, after the wait,", t.peek(c).Allowed, true)
}

func (t *trial) now() time.Time {
	t.Helper()
	result := t.peek(layer("clock", limiter.FixedWindow(1, time.Minute)))
	return result.Time()
}

// align moves the clock on to the start of a window.
func (t *trial) align(period time.Duration) {
	t.Helper()
	t.advance(period - time.Duration(t.now().UnixNano())%period)
}
