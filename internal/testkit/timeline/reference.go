package timeline

import (
	"context"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// A Reference is the plainest [limiter.Store]: a map, and a clock that is set
// by hand. It is for one goroutine.
type Reference struct {
	now    int64
	states map[string]*limiter.State
}

// NewReference returns an empty store whose clock shows start.
func NewReference(start time.Time) *Reference {
	return &Reference{now: start.UnixMicro(), states: map[string]*limiter.State{}}
}

// Advance moves the clock, backwards too.
func (s *Reference) Advance(d time.Duration) { s.now += d.Microseconds() }

// Clone returns a copy on which to try out a future.
func (s *Reference) Clone() *Reference {
	clone := NewReference(time.UnixMicro(s.now))
	for id, state := range s.states {
		copied := *state
		copied.Counter.Log, copied.Pending.Log = slices.Clone(state.Counter.Log), slices.Clone(state.Pending.Log)
		clone.states[id] = &copied
	}
	return clone
}

// State returns the check's state.
func (s *Reference) State(c *limiter.Check) *limiter.State {
	id := string(c.AppendIdentity(nil))
	if s.states[id] == nil {
		s.states[id] = new(limiter.State)
	}
	return s.states[id]
}

// Decide implements [limiter.Store].
func (s *Reference) Decide(_ context.Context, checks []limiter.Check, results []limiter.Result) error {
	blocked := false
	for i := range checks {
		blocked = blocked || s.State(&checks[i]).Blocks(&checks[i], s.now)
	}
	for i := range checks {
		s.State(&checks[i]).Decide(&checks[i], s.now, blocked, &results[i])
	}
	return nil
}

// Settle implements [limiter.Store].
func (s *Reference) Settle(_ context.Context, checks []limiter.Check, results []limiter.Result) error {
	for i := range checks {
		s.State(&checks[i]).Settle(&checks[i], s.now, &results[i])
	}
	return nil
}

// Reset implements [limiter.Store].
func (s *Reference) Reset(_ context.Context, check limiter.Check) error {
	*s.State(&check) = limiter.State{}
	return nil
}
