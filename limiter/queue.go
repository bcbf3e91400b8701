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
	id      queueID
	waiters list.List // of *waiter
	units   int64     // the sum of their costs
	due     time.Time // when the head asks next
	// woken reports that units have come back since the head last began to ask.
	woken bool
}

func (q *queue) head() *waiter { return q.waiters.Front().Value.(*waiter) }

// waitFor estimates how long a newcomer would wait. It errs on the short side, so
// that nobody is turned away who could have passed in time.
func (q *queue) waitFor(c *Check) time.Duration {
	l, units := &c.Limit, q.units+int64(c.Cost)
	var after int64
	switch {
	case l.HasSlots(): // nobody knows when one will come free
		return 0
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
		q.head().nudge()
	}
}

// insert gives w its place on the counter of c, behind those who arrived before it.
func (s *queueSet) insert(w *waiter, c *Check, id queueID) {
	q := s.byID[id]
	if q == nil {
		q = &queue{id: id}
		s.byID[id] = q
		s.count.Add(1)
	}
	before := q.waiters.Back()
	for before != nil && before.Value.(*waiter).arrival > w.arrival {
		before = before.Prev()
	}
	if before == nil {
		w.place = q.waiters.PushFront(w)
	} else {
		w.place = q.waiters.InsertAfter(w, before)
	}
	w.queue, w.check = q, c
	q.units += int64(c.Cost)
}

// remove takes w out of its queue, if it has one. If w was the head, the next
// waiter asks the store after pause, or at once if it might fare better than w.
func (s *queueSet) remove(w *waiter, pause time.Duration) {
	q := w.queue
	if q == nil {
		return
	}
	wasHead := q.head() == w
	q.waiters.Remove(w.place)
	q.units -= int64(w.check.Cost)
	w.queue = nil
	switch {
	case q.waiters.Len() == 0:
		delete(s.byID, q.id)
		if s.count.Add(-1) == 0 {
			s.byID = map[queueID]*queue{} // a map never shrinks
		}
	case wasHead:
		next := q.head()
		if q.woken || next.check.Cost < w.check.Cost || next.check.Limit != w.check.Limit {
			pause = 0
		}
		q.due = time.Now().Add(pause)
		next.nudge()
	}
}
