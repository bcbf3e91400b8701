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
	round   round       // the latest

	// routes has the route of each waiter, and perhaps of some that have left. It
	// is good for as long as the atlas stays at routesAsOf.
	routes     map[*route]struct{}
	routesAsOf uint64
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
	round  uint64 // the last that considered it; its first checks its deadline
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
		l.pacer.send(c, now, false, t)
		return "", nil
	}

	w := l.join(ctx, c, now)
	for l.welcome(w); w.state != done; {
		if err := l.await(ctx, w); err != nil && w.state != done {
			w.state, w.err = done, err
			l.advance(w)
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
			l.advance(w)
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

// welcome considers a waiter that has just joined. One that joins at the back
// changes nothing for the others, so it is added to a round that is not yet over.
func (l *line) welcome(w *waiter) {
	r, last, now := &l.round, len(l.waiters)-1, time.Now()
	if last == 0 || l.waiters[last] != w || !r.next.IsZero() && !r.next.After(now) {
		l.advance(w)
		return
	}
	r.now = now
	if w.state != done {
		l.consider(w, r)
	}
	if w.state == done {
		l.waiters = slices.Delete(l.waiters, last, last+1)
	} else {
		l.routes[l.pacer.route(w.address)] = struct{}{}
	}
	l.setAlarm()
}

// advance lets go every waiter that can go, and sets the alarm for the rest. The
// round ends early once all that are left must wait behind others, but not before
// it has reached changed, which may be nil.
func (l *line) advance(changed *waiter) {
	defer l.setAlarm()
	if len(l.waiters) == 0 {
		return
	}
	l.round = round{moment: l.pacer.startRound(time.Now())}
	if changed != nil && l.routes != nil {
		l.routes[l.pacer.route(changed.address)] = struct{}{}
	}
	seen, current := 0, l.routes != nil && l.routesAsOf == l.pacer.edition
	for _, w := range l.waiters {
		if changed == nil && current && (l.round.paceIsBusy || l.pacer.awaitedRoutes == len(l.routes)) {
			break
		}
		if seen++; w.state != done {
			l.consider(w, &l.round)
		}
		if w == changed {
			changed = nil
		}
	}
	if seen == len(l.waiters) {
		defer l.listRoutes()
	}

	// Those that stay move back, so that the rest of the line need not move up.
	front := seen
	for _, w := range slices.Backward(l.waiters[:seen]) {
		if w.state != done {
			front--
			l.waiters[front] = w
		}
	}
	clear(l.waiters[:front])
	l.waiters = l.waiters[front:]
}

func (l *line) listRoutes() {
	if l.routes == nil {
		l.routes = make(map[*route]struct{})
	}
	clear(l.routes)
	l.routesAsOf = l.pacer.edition
	var last *route
	for i, w := range l.waiters {
		if r := l.pacer.route(w.address); i == 0 || r != last {
			l.routes[r], last = struct{}{}, r
		}
	}
}

func (l *line) setAlarm() {
	if l.alarm != nil {
		l.alarm.Stop()
	}
	if len(l.waiters) > 0 && !l.round.next.IsZero() {
		l.alarm = time.AfterFunc(l.round.next.Sub(l.round.now), func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.advance(nil)
		})
	}
}

func (l *line) consider(w *waiter, r *round) {
	route := l.pacer.route(w.address)
	before := w.round
	if w.round = l.pacer.round; before > 0 && w.state == waiting {
		if route != nil && route.awaited > before { // in this round, or one that ended early
			w.reason = ReasonQuota
		}
		if l.pacer.isAwaited(route) || r.paceIsBusy {
			return
		}
	}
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
		l.pacer.send(&w.claim, r.now, asks, &w.ticket)
		l.pacer.count(&w.ticket, route)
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
	l.advance(nil)
	return v
}
