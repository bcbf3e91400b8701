package remote

import (
	"context"
	"sync/atomic"
	"time"
)

// A Deadline is a moment, and a context that ends then.
type Deadline struct {
	context.Context
	At     time.Time
	cancel context.CancelFunc // never needed, as the context ends by itself
}

// NewDeadline starts a timer that runs until at.
func NewDeadline(at time.Time) *Deadline {
	d := &Deadline{At: at}
	d.Context, d.cancel = context.WithDeadline(context.Background(), at)
	return d
}

// Deadlines lets calls share their deadlines, because starting a timer for each wakes
// another thread. It is safe for concurrent use.
type Deadlines struct {
	After time.Duration
	last  atomic.Pointer[Deadline]
}

// Next returns a deadline that is After from now, or a moment less.
func (s *Deadlines) Next() *Deadline {
	if last := s.last.Load(); last != nil && time.Until(last.At) > s.After-s.After/64 {
		return last
	}
	d := NewDeadline(time.Now().Add(s.After))
	s.last.Store(d)
	return d
}
