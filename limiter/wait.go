package limiter

import (
	"container/list"
	"context"
	"math"
	"time"
)

const (
	// forever is the MaxDelay of Wait.
	forever = time.Duration(math.MaxInt64)
	// maxDelayed is the most waiters on one counter that a request with a MaxDelay
	// joins. Anybody can send those, and each holds a connection.
	maxDelayed = 10_000
	// maxWaiting is the same for Wait, whose goroutines are the program's own.
	maxWaiting = 100_000
	// slotPoll is how often the head asks for a slot. One that this process frees
	// wakes it sooner, but another process's cannot.
	slotPoll = 100 * time.Millisecond
	// turnGrace is how long a waiter whose time is up still waits for those ahead,
	// if they are passing at that very moment.
	turnGrace = 50 * time.Millisecond
)

// A waiter is a request that waits for room. It holds no charge meanwhile.
type waiter struct {
	tab     *Tab
	arrival uint64 // its number among all the process's waiters
	began   time.Time
	// timeLeft is what its context had left when it began.
	timeLeft time.Duration
	nudges   chan struct{}
	// asked reports that the store has seen the request before.
	asked bool

	queue *queue // nil while it is in none
	place *list.Element
	check *Check // the one that it waits for
}

// An attempt is a way for a waiter to ask the store.
type attempt uint8

const (
	// try passes if there is room. A refusal leaves no trace.
	try attempt = iota
	// look only finds out where the checks stand.
	look
	// giveUp is refused, with the charges and lockouts that a refusal brings.
	giveUp
)

// decideOrWait decides a request that may wait. It leaves a refusal in the
// results if the request cannot pass in time.
func (t *Tab) decideOrWait(ctx context.Context) error {
	tried := !queues.inUse() // there is nobody to overtake
	if tried {
		if err := t.attempt(ctx, try, false); err != nil || passes(t.Checks, t.Results) {
			return err
		}
	}
	w := &waiter{tab: t, began: time.Now(), timeLeft: forever, nudges: make(chan struct{}, 1), asked: tried}
	if deadline, ok := ctx.Deadline(); ok {
		w.timeLeft = deadline.Sub(w.began) - 1 // at the deadline itself it is too late
	}
	defer w.leave(0)

	for ahead := w.queueAhead(); ; ahead, tried = w.queueAhead(), false {
		if !tried {
			if passed, err := w.ask(ctx, ahead); passed || err != nil {
				return err
			}
		}
		i, inTime := w.choose(ahead)
		if !inTime && (tried || ahead < 0) && !t.refusalLeavesTrace() {
			return nil // the store's refusal stands
		}
		wait := t.Results[i].RetryAfter
		if inTime {
			wait, inTime = w.join(i)
		}
		if inTime {
			wait, inTime = w.awaitTurn(ctx)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if !inTime {
			return w.giveUp(ctx, i, wait)
		}
	}
}

// queueAhead returns the index of a check on whose counter an earlier waiter
// waits, or -1. Of several, it is the one with the longest wait.
func (w *waiter) queueAhead() int {
	queues.mu.Lock()
	defer queues.mu.Unlock()
	if w.arrival == 0 {
		queues.arrivals++
		w.arrival = queues.arrivals
	}
	ahead, longest := -1, time.Duration(-1)
	for i := range w.tab.Checks {
		c := &w.tab.Checks[i]
		if c.MaxDelay <= 0 || !c.enforced() || c.never() {
			continue
		}
		if q := queues.byID[w.tab.group.queueID(c)]; q != nil && q.head().arrival < w.arrival {
			if wait := q.waitFor(c); wait > longest {
				ahead, longest = i, wait
			}
		}
	}
	return ahead
}

// ask brings the results up to date. It lets the request pass only if nobody is ahead.
func (w *waiter) ask(ctx context.Context, ahead int) (passed bool, err error) {
	t, again := w.tab, w.asked
	if ahead >= 0 && len(t.Checks) == 1 {
		t.Results[0] = Result{Allowed: true} // the queue knows all that the store could tell
		return false, nil
	}
	if ahead >= 0 {
		return false, t.attempt(ctx, look, again) // another check may refuse outright
	}
	w.asked = true
	if err := t.attempt(ctx, try, again); err != nil || !passes(t.Checks, t.Results) {
		return false, err
	}
	for i := range t.Checks {
		if c := &t.Checks[i]; c == w.check {
			w.leave(pauseAfter(c, &t.Results[i]))
		}
	}
	return true, nil
}

// choose returns the check to wait for: the one that refuses for longest, or else
// the one with a queue ahead. It reports false if a refusal will outlast the waiter.
func (w *waiter) choose(ahead int) (chosen int, inTime bool) {
	t := w.tab
	chosen, longest := ahead, time.Duration(-1)
	for i := range t.Checks {
		c, r := &t.Checks[i], &t.Results[i]
		if !c.Refuses(r) {
			continue
		}
		left, wait := w.patience(c), r.RetryAfter
		if c.Limit.HasSlots() {
			wait = 1 // its RetryAfter is only a hint
		}
		if r.Never || c.MaxDelay <= 0 || wait > left {
			return i, false
		}
		if wait > longest {
			chosen, longest = i, wait
		}
	}
	return chosen, true
}

// patience returns how much longer the waiter may wait for c.
func (w *waiter) patience(c *Check) time.Duration {
	return min(c.MaxDelay, w.timeLeft) - time.Since(w.began)
}

// join moves the waiter to the queue of check i, unless that is full or too slow.
// It returns the wait that it expects.
func (w *waiter) join(i int) (wait time.Duration, ok bool) {
	c, r := &w.tab.Checks[i], &w.tab.Results[i]
	id := w.tab.group.queueID(c)
	queues.mu.Lock()
	defer queues.mu.Unlock()
	if q := queues.byID[id]; q == nil || q != w.queue {
		queues.remove(w, 0)
		// One who comes from another queue was judged on arrival.
		if q != nil && w.check == nil {
			most := maxDelayed
			if c.MaxDelay == forever {
				most = maxWaiting
			}
			if wait = q.waitFor(c); wait > w.patience(c) || q.waiters.Len() >= most {
				return wait, false
			}
		}
		queues.insert(w, c, id)
	}
	if q := w.queue; q.head() == w {
		if q.due = time.Now(); !r.Allowed && !q.woken {
			q.due = q.due.Add(min(pauseAfter(c, r), w.patience(c)))
		}
	}
	return wait, true
}

// pauseAfter returns the time from a result until the store is worth asking again.
func pauseAfter(c *Check, r *Result) time.Duration {
	if c.Limit.HasSlots() {
		return min(r.RetryAfter, slotPoll)
	}
	return r.RetryAfter
}

// awaitTurn sleeps until the waiter is the head and is due to ask. It reports
// false if that will be too late, with the wait that is left, or if ctx ends.
func (w *waiter) awaitTurn(ctx context.Context) (wait time.Duration, ok bool) {
	for {
		queues.mu.Lock()
		q := w.queue
		isHead, untilDue := q.head() == w, time.Until(q.due)
		if isHead && untilDue <= 0 {
			q.woken = false
		}
		queues.mu.Unlock()

		sleep := w.patience(w.check)
		switch {
		case isHead && untilDue <= 0:
			return 0, true
		case isHead && w.check.Limit.HasSlots() && sleep <= 0:
			return 0, true // for a last try
		case isHead && untilDue > sleep && !w.check.Limit.HasSlots():
			return untilDue, false
		case isHead:
			sleep = min(sleep, untilDue)
		case sleep > 0:
		case untilDue <= 0 && sleep > -turnGrace:
			sleep += turnGrace
		default:
			return untilDue, false
		}
		select {
		case <-time.After(sleep):
		case <-w.nudges:
		case <-ctx.Done():
			return 0, false
		}
	}
}

// nudge has a sleeping waiter look at its place again.
func (w *waiter) nudge() {
	select {
	case w.nudges <- struct{}{}:
	default:
	}
}

func (w *waiter) leave(pause time.Duration) {
	queues.mu.Lock()
	defer queues.mu.Unlock()
	queues.remove(w, pause)
}

// giveUp refuses the request in the name of check i, which may have room that
// belongs to those ahead.
func (w *waiter) giveUp(ctx context.Context, i int, wait time.Duration) error {
	w.leave(0)
	if err := w.tab.attempt(ctx, giveUp, w.asked); err != nil {
		return err
	}
	if r := &w.tab.Results[i]; !r.Never {
		if r.Allowed {
			r.Allowed, r.Remaining = false, 0
		}
		r.RetryAfter = max(r.RetryAfter, wait, MinPeriod)
	}
	return nil
}

// attempt asks the store on behalf of a request that may wait. again says that it
// is not the first time, so that a shadow check has been counted already.
func (t *Tab) attempt(ctx context.Context, how attempt, again bool) error {
	if how == try && !t.refusalLeavesTrace() {
		return t.ask(ctx, t.Checks, t.Results)
	}
	b := &t.batch
	defer b.empty()
	for i := range t.Checks {
		switch c := b.add(t, i); {
		case how == look:
			c.Mode = Peek
		case c.enforced() && how == try, !c.enforced() && again:
			c.Mode = c.Mode&^ChargeRefused | NoLockout
		}
	}
	if how == giveUp {
		// A check that never passes makes the store refuse. It has no layer, so it is
		// nobody's counter, and the first check's keys, so it goes to the same shard.
		c := b.add(t, 0)
		*c = Check{Scope: c.Scope, Key: c.Key, IP: c.IP, Limit: FixedWindow(0, MinPeriod)}
	}
	err := t.ask(ctx, b.checks, b.results)
	copy(t.Results, b.results)
	return err
}

// refusalLeavesTrace reports whether a refusal could be charged, or start a lockout.
func (t *Tab) refusalLeavesTrace() bool {
	for i := range t.Checks {
		if c := &t.Checks[i]; c.Mode&ChargeRefused != 0 || c.startsLockouts() {
			return true
		}
	}
	return false
}
