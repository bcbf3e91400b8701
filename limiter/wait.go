package limiter

import (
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
	// grace is the most that a waiter overstays because those ahead are late in passing.
	grace = 50 * time.Millisecond
)

// A waiter is a request that waits for room. It holds no charge meanwhile.
type waiter struct {
	tab     *Tab
	places  []place // one for each check
	arrival uint64  // its number among all the process's waiters
	nudges  chan struct{}

	began time.Time
	// timeLeft is what its context had left when it began.
	timeLeft time.Duration
	// answered is when the store gave the tab's results, and due when it was to be asked.
	answered, due time.Time
	hasWaited     bool
}

// A setback is the check that a request cannot pass in time, and its wait.
type setback struct {
	check int
	wait  time.Duration
}

// decideOrWait decides a request that may wait. It leaves a refusal in the
// results if the request cannot pass in time.
func (t *Tab) decideOrWait(ctx context.Context) error {
	fresh := !queues.inUse() // there is nobody to overtake, and mostly no need for a waiter
	if fresh {
		if err := t.try(ctx); err != nil || passes(t.Checks, t.Results) {
			return err
		}
	}
	w := t.newWaiter(ctx, fresh)
	defer w.leave()
	for ; ; fresh = false {
		switch {
		case fresh:
		case !w.isBehind():
			if err := t.try(ctx); err != nil {
				return err
			}
			if passes(t.Checks, t.Results) {
				w.pass()
				return nil
			}
			fresh, w.answered = true, time.Now()
		case !w.hasWaited && len(t.Checks) > 1: // another check may refuse it outright
			if err := t.look(ctx); err != nil {
				return err
			}
			fresh, w.answered = true, time.Now()
		}

		late := w.takePlaces(fresh)
		if late == nil {
			late = w.awaitTurn(ctx)
		}
		if late != nil {
			return w.giveUp(ctx, late)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

func (t *Tab) newWaiter(ctx context.Context, hasResults bool) *waiter {
	w := &waiter{tab: t, places: make([]place, len(t.Checks)), nudges: make(chan struct{}, 1), began: time.Now(), timeLeft: forever}
	w.answered = w.began
	if deadline, ok := ctx.Deadline(); ok {
		w.timeLeft = deadline.Sub(w.began) - 1 // at the deadline itself it is too late
	}
	for i := range t.Checks {
		w.places[i] = place{waiter: w, check: &t.Checks[i]}
		if !hasResults {
			t.Results[i] = Result{Allowed: true, Limit: t.Checks[i].Limit.Burst(), Receipt: Receipt{At: w.began.UnixMicro()}}
		}
	}
	queues.mu.Lock()
	defer queues.mu.Unlock()
	queues.arrivals++
	w.arrival = queues.arrivals
	return w
}

func (w *waiter) isBehind() bool {
	queues.mu.Lock()
	defer queues.mu.Unlock()
	for i := range w.places {
		if queues.ahead(&w.places[i]) != nil {
			return true
		}
	}
	return false
}

// takePlaces queues the waiter for the check that holds it up longest, unless that
// is too long. fresh says that the tab's results are the store's latest word.
func (w *waiter) takePlaces(fresh bool) *setback {
	queues.mu.Lock()
	defer queues.mu.Unlock()
	longest := setback{check: -1, wait: -1}
	needed := make([]bool, len(w.places))
	for i := range w.places {
		p, r := &w.places[i], &w.tab.Results[i]
		wait, holdsUp, inTime := p.expect(r, fresh && p.check.Refuses(r))
		if !inTime {
			return &setback{i, wait}
		}
		if needed[i] = holdsUp; holdsUp && p.check.Limit.HasSlots() {
			wait = forever // for all that anybody knows
		}
		if holdsUp && wait > longest.wait {
			longest = setback{i, wait}
		}
	}

	for i := range w.places {
		p, r := &w.places[i], &w.tab.Results[i]
		stays := i == longest.check || (needed[i] || p.queue != nil) && p.worthKeeping(r, longest.wait)
		if !stays {
			queues.remove(p)
			continue
		}
		queues.insert(p)
		if q := p.queue; q.head() == p && fresh && !r.Allowed && !q.woken {
			q.due = w.answered.Add(pauseAfter(p.check, r))
		}
	}
	w.hasWaited = true
	return nil
}

// expect says whether p's check holds the waiter up, for how long, and whether the
// waiter can afford that. refused says that the store has just refused it with r.
func (p *place) expect(r *Result, refused bool) (wait time.Duration, holdsUp, inTime bool) {
	c, q := p.check, queues.ahead(p)
	if !refused && q == nil {
		return 0, false, true
	}
	if refused && (r.Never || c.MaxDelay <= 0) {
		return r.RetryAfter, true, false
	}
	if refused && !c.Limit.HasSlots() { // whose RetryAfter is only a hint
		wait = r.RetryAfter
	}
	if q != nil && p.queue == nil {
		most := maxDelayed
		if c.MaxDelay == forever {
			most = maxWaiting
		}
		if wait = max(wait, q.waitFor(p)); q.places.Len() >= most {
			return wait, true, false
		}
	}
	return wait, true, max(wait, 1) <= p.patience()
}

// worthKeeping reports whether the waiter should keep this place while it waits so
// long for another counter. Without the place, two busy counters could send it to and
// fro for ever. With it, it holds up those behind, so the wait must be short by this
// counter's own pace: a user's minute does not hold up a tenant's ten a second.
func (p *place) worthKeeping(r *Result, wait time.Duration) bool {
	c := p.check
	pace := c.Limit.Period()
	switch {
	case c.MaxDelay <= 0 || c.never():
		return false
	case c.Limit.HasSlots():
		pace = slotPoll
	case c.Limit.family() == bucketFamily:
		pace = duration(mulDivUp(int64(c.Cost), c.Limit.period, c.Limit.count))
	}
	scarce := r.Remaining/2 < c.Cost
	return wait <= pace && (scarce || wait <= time.Second)
}

// patience returns how much longer the waiter may wait for this check.
func (p *place) patience() time.Duration {
	w, limit := p.waiter, p.check.MaxDelay
	if p.queue != nil && limit < forever-grace {
		limit += min(p.queue.lag-p.lag, grace)
	}
	return min(limit, w.timeLeft) - time.Since(w.began)
}

// awaitTurn sleeps until the waiter is due at the head of all its queues, or that
// will be too late, or ctx ends.
func (w *waiter) awaitTurn(ctx context.Context) *setback {
	for {
		sleep, late := w.untilTurn()
		if sleep == 0 || late != nil {
			return late
		}
		select {
		case <-time.After(sleep):
		case <-w.nudges:
		case <-ctx.Done():
			return nil
		}
	}
}

// untilTurn returns how long to sleep before looking again, or 0 if it is time to ask.
func (w *waiter) untilTurn() (sleep time.Duration, late *setback) {
	queues.mu.Lock()
	defer queues.mu.Unlock()
	w.due = time.Time{}
	for i := range w.places {
		p := &w.places[i]
		if p.queue == nil {
			continue
		}
		own, inTime := p.untilTurn()
		if !inTime {
			return 0, &setback{i, time.Until(p.queue.due)}
		}
		if own > 0 && (sleep == 0 || own < sleep) {
			sleep = own
		}
		if p.queue.due.After(w.due) {
			w.due = p.queue.due
		}
	}
	for i := 0; sleep == 0 && i < len(w.places); i++ {
		if q := w.places[i].queue; q != nil {
			q.woken = false
		}
	}
	return sleep, nil
}

func (p *place) untilTurn() (sleep time.Duration, inTime bool) {
	untilDue, left := max(time.Until(p.queue.due), 0), p.patience()
	switch {
	case p.queue.head() != p && untilDue == 0: // those ahead are passing at this moment
		left = min(left, forever-grace) + grace
		return left, left > 0
	case p.queue.head() != p:
		return left, left > 0
	case p.check.Limit.HasSlots(): // it has a last try when its time is up
		return max(min(untilDue, left), 0), true
	}
	return untilDue, untilDue <= max(left, 0)
}

// nudge has a sleeping waiter look at its places again.
func (w *waiter) nudge() {
	select {
	case w.nudges <- struct{}{}:
	default:
	}
}

func (w *waiter) pass() {
	queues.mu.Lock()
	defer queues.mu.Unlock()
	for i := range w.places {
		queues.passed(&w.places[i], &w.tab.Results[i], min(max(time.Since(w.due), 0), grace))
	}
}

func (w *waiter) leave() {
	queues.mu.Lock()
	defer queues.mu.Unlock()
	for i := range w.places {
		queues.remove(&w.places[i])
	}
}

// giveUp refuses the request in the name of one check, which may have room that
// belongs to those ahead.
func (w *waiter) giveUp(ctx context.Context, late *setback) error {
	t := w.tab
	w.leave()
	if t.refusalLeavesTrace() {
		if err := t.refuse(ctx); err != nil {
			return err
		}
	} else {
		for i := range t.Results {
			t.Results[i].age(time.Since(w.answered).Truncate(time.Microsecond))
		}
	}
	if r := &t.Results[late.check]; !r.Never {
		if r.Allowed {
			r.Allowed, r.Remaining = false, 0
		}
		if r.RetryAfter = max(r.RetryAfter, late.wait); r.RetryAfter == 0 {
			r.RetryAfter = inFlightHint
		}
	}
	return nil
}

// age makes r what it would say after d, as far as that can be known.
func (r *Result) age(d time.Duration) {
	r.Receipt.At += d.Microseconds()
	r.RetryAfter, r.ResetAfter = max(r.RetryAfter-d, 0), max(r.ResetAfter-d, 0)
	r.Allowed = r.Allowed || !r.Never && r.RetryAfter == 0
}
