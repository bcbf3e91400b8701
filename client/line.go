package client

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

// A line is where a group's requests wait for their pacer. The first in line
// watches the time, and each wakes the next as it leaves.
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
func (l *line) enter(ctx context.Context, c claim, now time.Time, pace *pace) (ticket, Reason, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	open := l.pacer.atEase() || !l.pacer.opening().best.After(now)
	if open && len(l.waiters) == 0 && !c.alone && (pace == nil || pace.limiter.AllowN(now, 1)) {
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

// await blocks until it is w's turn and both the pacer and the pace let it go.
// The caller holds the lock, which is released while it sleeps.
func (l *line) await(ctx context.Context, w *waiter, joined time.Time, pace *pace) error {
	deadline, hasDeadline := ctx.Deadline()
	for paced := false; ctx.Err() == nil; {
		first := l.waiters[0] == w
		if w.alone && first {
			l.pacer.singleFile()
		}
		now, o := time.Now(), l.pacer.opening()
		// Until the server has answered it may have no limit at all, and that is no
		// reason to time out behind others.
		overtakes := !first && hasDeadline && l.pacer.answers == 0
		if hasDeadline {
			if o.earliest.After(deadline) {
				return deadlineError{o.earliest.Sub(now)}
			}
			// Courtesy takes at most half of the time that the request has left.
			from := later(o.safe, joined)
			if latest := from.Add(max(deadline.Sub(from), 0) / 2); overtakes || latest.Before(o.best) {
				o.best = latest
			}
		}
		early := o.best.After(now)
		if first {
			l.stalled = early
		}
		// A turn of the pace is used at once or lost, or it would come close to the next.
		switch paced = paced && !early; {
		case paced:
			return nil
		case !first && !overtakes:
			l.sleep(ctx, w, nil)
		case early:
			if first {
				l.stalls++
			}
			l.sleep(ctx, w, time.After(o.best.Sub(now)))
		case pace == nil:
			return nil
		default:
			if err := l.awaitPace(ctx, pace); err != nil {
				return err
			}
			paced = true
		}
	}
	return context.Cause(ctx)
}

func (l *line) awaitPace(ctx context.Context, pace *pace) error {
	l.mu.Unlock()
	defer l.mu.Lock()
	return pace.wait(ctx)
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
