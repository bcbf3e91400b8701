package limiter

import (
	"container/list"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// queues has a queue for each counter on which a request of this process waits.
// It is the process's and not a Limiter's, because any number of limiters,
// groups and middlewares can share a counter.
var queues = queueSet{byID: map[queueID]*queue{}}

type queueSet struct {
	count atomic.Int32 // of queues, so that a process in which nobody waits takes no lock

	mu       sync.Mutex // guards all the rest, the queues, and the waiters' places
	byID     map[queueID]*queue
	arrivals uint64
}

// A queueID names a counter and its store.
type queueID struct {
	store             any
	layer, scope, key string
	ip                netip.Addr
	algorithm         Algorithm
	period            int64
}

func (g *Group) queueID(c *Check) queueID {
	return queueID{g.storeID, c.Layer, c.Scope, c.Key, c.IP, c.Limit.algorithm, c.Limit.period}
}

// A queue is the waiters on one counter, in order of arrival. Only its head, the
// first of them, asks the store.
type queue struct {
	id     queueID
	places list.List // of *place
	units  int64     // the sum of their costs
	due    time.Time // when the head asks next
	// woken reports that units have come back since the head last began to ask.
	woken bool
	// lag sums how late its waiters have passed, through timers and the store's latency.
	lag time.Duration
}

// A place is one check of a waiter, and its position in that counter's queue.
type place struct {
	waiter *waiter
	check  *Check

	queue   *queue // nil while it is in none
	element *list.Element
	lag     time.Duration // the queue's, when it joined
}

func (q *queue) head() *place { return q.places.Front().Value.(*place) }

// waitFor estimates how long p would wait in q. It errs on the short side, so that
// nobody is turned away who could have passed in time.
func (q *queue) waitFor(p *place) time.Duration {
	l, units := &p.check.Limit, q.units+int64(p.check.Cost)
	var after int64
	switch {
	case l.HasSlots(): // nobody knows when one will come free
		return 0
	case q.places.Back().Value.(*place).waiter.arrival >= p.waiter.arrival && p.waiter.hasWaited: // it is not the last
	case l.family() == bucketFamily:
		after, _ = mulDiv(units-int64(q.head().check.Cost), l.period, l.count)
	default: // a whole count can pass at once, and then none for a period
		after, _ = mulDiv(max(units-1, 0)/l.count, l.period, 1)
	}
	const centuries = 1 << 52 // microseconds, which a Duration can still hold
	return max(time.Until(q.due), 0) + duration(min(after, centuries))
}

func (s *queueSet) inUse() bool { return s.count.Load() != 0 }

// wake has the head of a counter's queue ask again now, as units have come back.
func (s *queueSet) wake(id queueID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if q := s.byID[id]; q != nil {
		q.due, q.woken = time.Now(), true
		q.head().waiter.nudge()
	}
}

// ahead returns the queue of p's counter, if p has to yield to its head.
func (s *queueSet) ahead(p *place) *queue {
	c := p.check
	if c.MaxDelay <= 0 || c.Cost == 0 || !c.enforced() || c.never() {
		return nil
	}
	q := s.byID[p.waiter.tab.group.queueID(c)]
	if q == nil || q.head().waiter.arrival >= p.waiter.arrival {
		return nil
	}
	if c.Limit.count > q.head().check.Limit.count { // after an upgrade, there may be room for it alone
		return nil
	}
	return q
}

// insert puts p in its counter's queue, behind those who arrived before it.
func (s *queueSet) insert(p *place) {
	if p.queue != nil {
		return
	}
	id := p.waiter.tab.group.queueID(p.check)
	q := s.byID[id]
	if q == nil {
		q = &queue{id: id, due: time.Now()}
		s.byID[id] = q
		s.count.Add(1)
	}
	before := q.places.Back()
	for before != nil && before.Value.(*place).waiter.arrival > p.waiter.arrival {
		before = before.Prev()
	}
	if before == nil {
		p.element = q.places.PushFront(p)
	} else {
		p.element = q.places.InsertAfter(p, before)
	}
	p.queue, p.lag = q, q.lag
	q.units += int64(p.check.Cost)
}

// remove takes p out of its queue, if it is in one. A new head asks at once.
func (s *queueSet) remove(p *place) {
	q := p.queue
	if q == nil {
		return
	}
	wasHead := q.head() == p
	q.places.Remove(p.element)
	q.units -= int64(p.check.Cost)
	p.queue = nil
	switch {
	case q.places.Len() == 0:
		delete(s.byID, q.id)
		if s.count.Add(-1) == 0 {
			s.byID = map[queueID]*queue{} // a map never shrinks
		}
	case wasHead:
		q.due = time.Now()
		q.head().waiter.nudge()
	}
}

// passed removes p, whose request has passed with the result r, and moves its
// queue on by what r says.
func (s *queueSet) passed(p *place, r *Result, late time.Duration) {
	q := p.queue
	if s.remove(p); q == nil || q.places.Len() == 0 {
		return
	}
	q.lag += late
	if next := q.head().check; !q.woken && next.Cost >= p.check.Cost && next.Limit == p.check.Limit {
		q.due = time.Now().Add(pauseAfter(p.check, r)) // it would fare no better before then
	}
	if p.waiter.tab.group.instant {
		return
	}
	// One at a time, a queue would pass one request for each round trip, however
	// much room there is. So all who fit ask together, and the last stays the head.
	room := r.Remaining - q.head().check.Cost
	for q.places.Len() > 1 {
		if room -= q.places.Front().Next().Value.(*place).check.Cost; room < 0 {
			return
		}
		released := q.head()
		s.remove(released)
		released.waiter.nudge()
	}
}

// pauseAfter returns the time from a result until the store is worth asking again.
func pauseAfter(c *Check, r *Result) time.Duration {
	if c.Limit.HasSlots() {
		return min(r.RetryAfter, slotPoll)
	}
	return r.RetryAfter
}
