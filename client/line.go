package client

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelayer/ratelayer/headers"
)

// A line is where a group's requests wait for their pacer. Only the first in
// line watches the time; each wakes the next as it leaves.
type line struct {
	hash uint64

	mu      sync.Mutex
	pacer   pacer
	waiters []*waiter // the oldest request first, so that a retry is not starved
	stalls  uint64    // how often the pacer has made the first in line wait
	stalled bool      // whether it is doing so now
}

// A claim is a request's standing in line.
type claim struct {
	started time.Time // of its first attempt
	alone   bool      // no other request may race it to the server
}

type waiter struct {
	claim
	wake chan struct{}
}

// enter returns when a request may be sent, or cannot be. The reason is empty
// if it did not wait. Pace may be nil.
func (l *line) enter(ctx context.Context, c claim, now time.Time, pace *rate.Limiter) (ticket, Reason, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	open := l.pacer.atEase() || !l.pacer.opening().best.After(now)
	if open && len(l.waiters) == 0 && !c.alone && (pace == nil || pace.AllowN(now, 1)) {
		return l.pacer.send(now), "", nil
	}

	w := l.join(c)
	defer l.leave(w)
	stalled, stalls := l.stalled, l.stalls
	err := l.await(ctx, w, now, pace)
	reason := ReasonPace
	if stalled || l.stalls != stalls || pace == nil {
		reason = ReasonQuota
	}
	if err != nil {
		return ticket{}, reason, err
	}
	return l.pacer.send(time.Now()), reason, nil
}

// await blocks until w is first in line and both the pacer and the pace let it
// go. The caller holds the lock, which is released while it sleeps.
func (l *line) await(ctx context.Context, w *waiter, joined time.Time, pace *rate.Limiter) error {
	deadline, hasDeadline := ctx.Deadline()
	var turn time.Time // reserved from the pace
	for ctx.Err() == nil {
		if w.alone && l.waiters[0] == w {
			l.pacer.singleFile()
		}
		now, o := time.Now(), l.pacer.opening()
		if hasDeadline {
			if o.earliest.After(deadline) {
				return deadlineError{o.earliest.Sub(now)}
			}
			// Courtesy takes at most half of the time that the request has left.
			from := later(o.safe, joined)
			if latest := from.Add(max(deadline.Sub(from), 0) / 2); latest.Before(o.best) {
				o.best = latest
			}
		}
		if l.waiters[0] != w {
			l.sleep(ctx, w, nil)
			continue
		}
		if l.stalled = o.best.After(now); l.stalled {
			l.stalls++
			turn = time.Time{} // or it would go late, close to the next one
			l.sleep(ctx, w, time.After(o.best.Sub(now)))
			continue
		}
		if pace != nil && turn.IsZero() {
			reservation := pace.ReserveN(now, 1)
			if turn = now.Add(reservation.DelayFrom(now)); hasDeadline && turn.After(deadline) {
				reservation.CancelAt(now)
				return deadlineError{turn.Sub(now)}
			}
		}
		if !turn.After(now) {
			return nil
		}
		l.sleep(ctx, w, time.After(turn.Sub(now)))
	}
	return context.Cause(ctx)
}

// A deadlineError is the timeout that waiting would have come to.
type deadlineError struct{ wait time.Duration }

func (e deadlineError) Error() string {
	return fmt.Sprintf("client: not sent: the rate limit calls for a wait of %v, past the request's deadline", e.wait.Round(time.Millisecond))
}

func (deadlineError) Timeout() bool { return true }
func (deadlineError) Unwrap() error { return context.DeadlineExceeded }

func (l *line) sleep(ctx context.Context, w *waiter, alarm <-chan time.Time) {
	l.mu.Unlock()
	defer l.mu.Lock()
	select {
	case <-w.wake:
	case <-alarm:
	case <-ctx.Done():
	}
}

func (l *line) join(c claim) *waiter {
	w := &waiter{claim: c, wake: make(chan struct{}, 1)}
	i := len(l.waiters)
	for i > 0 && l.waiters[i-1].started.After(c.started) {
		i--
	}
	l.waiters = slices.Insert(l.waiters, i, w)
	return w
}

func (l *line) leave(w *waiter) {
	i := slices.Index(l.waiters, w)
	if i > 0 {
		l.waiters = slices.Delete(l.waiters, i, i+1)
		return
	}
	l.waiters[0] = nil
	l.waiters, l.stalled = l.waiters[1:], false
	l.wakeFirst()
}

func (l *line) wakeFirst() {
	if len(l.waiters) == 0 {
		return
	}
	select {
	case l.waiters[0].wake <- struct{}{}:
	default:
	}
}

// finishAtEase hands in the ticket of a success, if its counts are enough.
func (l *line) finishAtEase(t ticket, counts headers.Quota) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wakeFirst()
	return l.pacer.finishAtEase(t, &counts)
}

// finish hands in a ticket, and returns the time before which the server has
// said that nothing passes.
func (l *line) finish(t ticket, o *outcome, maxWait time.Duration) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pacer.finish(t, o, maxWait)
	l.wakeFirst()
	return l.pacer.opening().earliest
}
