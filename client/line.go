package client

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

// A line is where a group's requests wait for their pacer. Whenever something
// changes it goes through them in a round, the oldest first. A request overtakes
// an older one only if it does not need the quota that the older is waiting for.
type line struct {
	hash uint64
	pace *pace // nil without PerSecond

	mu      sync.Mutex
	pacer   pacer
	waiters []*waiter   // the oldest request first, so that a retry is not starved
	alarm   *time.Timer // starts the next round
}

// A claim is what a request asks of its line.
type claim struct {
	address address
	cost    Cost
	started time.Time // of its first attempt
	aloneAt *hold     // if set, no other request may race it past this hold
}

type waiter struct {
	claim
	joined, deadline time.Time
	wake             chan struct{}

	state  waiterState
	reason Reason // empty until it has had to wait
	judged bool   // its deadline has been checked once
	ticket ticket
	err    error
}

type waiterState uint8

const (
	waiting waiterState = iota
	pacing              // it may go once it has a turn of the fixed pace
	paced               // it has that turn
	done                // it has a ticket or an error
)

// enter returns when a request may be sent, with its ticket in t, or cannot be.
// The reason is empty if it did not wait.
func (l *line) enter(ctx context.Context, c *claim, now time.Time, t *ticket) (Reason, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.pacer.route(c.address); len(l.waiters) == 0 && l.pacer.atEase(c, r) && (l.pace == nil || l.pace.limiter.AllowN(now, 1)) {
		l.pacer.send(c, now, t)
		return "", nil
	}

	w := l.join(ctx, c, now)
	for l.advance(); w.state != done; {
		if err := l.await(ctx, w); err != nil && w.state != done {
			w.state, w.err = done, err
			l.advance()
		}
	}
	*t = w.ticket
	return w.reason, w.err
}

func (l *line) join(ctx context.Context, c *claim, now time.Time) *waiter {
	w := &waiter{claim: *c, joined: now, wake: make(chan struct{}, 1)}
	w.deadline, _ = ctx.Deadline()
	if ctx.Err() != nil {
		w.state, w.err = done, context.Cause(ctx)
	}
	i := len(l.waiters)
	for i > 0 && l.waiters[i-1].started.After(c.started) {
		i--
	}
	l.waiters = slices.Insert(l.waiters, i, w)
	return w
}

// await blocks until w's state may have changed. The caller holds the lock,
// which is released meanwhile.
func (l *line) await(ctx context.Context, w *waiter) error {
	if w.state == pacing {
		l.mu.Unlock()
		err := l.pace.wait(ctx)
		l.mu.Lock()
		if err == nil && w.state == pacing {
			w.state = paced
			l.advance()
		}
		return err
	}
	l.mu.Unlock()
	defer l.mu.Lock()
	select {
	case <-w.wake:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// A round is one pass through the waiters.
type round struct {
	moment
	next       time.Time // when the next round is due; zero if only an event can help
	paceIsBusy bool
}

// advance lets go every waiter that can go, and sets the alarm for the rest.
func (l *line) advance() {
	if l.alarm != nil {
		l.alarm.Stop()
	}
	if len(l.waiters) == 0 {
		return
	}
	r := round{moment: l.pacer.startRound(time.Now())}
	l.waiters = slices.DeleteFunc(l.waiters, func(w *waiter) bool {
		if w.state != done {
			l.consider(w, &r)
		}
		return w.state == done
	})
	if !r.next.IsZero() {
		l.alarm = time.AfterFunc(r.next.Sub(r.now), func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.advance()
		})
	}
}

func (l *line) consider(w *waiter, r *round) {
	route := l.pacer.route(w.address)
	if w.judged && w.state == waiting {
		if l.pacer.isAwaited(route) {
			w.reason = ReasonQuota
			return
		}
		if r.paceIsBusy {
			return
		}
	}
	w.judged = true
	o := l.pacer.opening(&w.claim, route, &r.moment)
	asks := o.hopeless
	switch {
	case o.hopeless && o.askAt.After(r.now):
		w.settle(done, &SpentError{Until: o.earliest})
		return
	case o.hopeless:
		o = opening{}
	case w.deadline.IsZero():
	case o.earliest.After(w.deadline):
		w.settle(done, deadlineError{o.earliest.Sub(r.now)})
		return
	default:
		// Courtesy takes at most half of the time that the request has left.
		from := later(o.safe, w.joined)
		o.best = sooner(o.best, from.Add(max(w.deadline.Sub(from), 0)/2))
	}

	switch early := o.best.After(r.now); {
	case early || o.queued:
		// A turn of the pace is used at once or lost, or it would come close to the next.
		w.state, w.reason = waiting, ReasonQuota
		l.pacer.await(route)
		if early && (r.next.IsZero() || o.best.Before(r.next)) {
			r.next = o.best
		}
	case l.pace == nil || w.state == paced || w.state == waiting && !r.paceIsBusy && l.pace.limiter.AllowN(r.now, 1):
		l.pacer.send(&w.claim, r.now, &w.ticket)
		l.pacer.count(&w.ticket, route)
		w.ticket.asks = asks
		w.settle(done, nil)
	default:
		if !r.paceIsBusy {
			w.settle(pacing, nil)
		}
		r.paceIsBusy, w.reason = true, cmp.Or(w.reason, ReasonPace)
	}
}

func (w *waiter) settle(state waiterState, err error) {
	w.state, w.err = state, err
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// finishAtEase hands in the ticket of a success, if its counts are enough.
func (l *line) finishAtEase(t *ticket, counts *headers.Quota) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiters) == 0 && l.pacer.finishAtEase(t, counts)
}

// finish hands in a ticket.
func (l *line) finish(t *ticket, o *outcome) verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := l.pacer.finish(t, o)
	l.advance()
	return v
}
