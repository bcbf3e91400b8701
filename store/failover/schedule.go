package failover

import (
	"context"
	"time"
	"weak"
)

// This file has the timers that empty the outbox with no request to prompt it. None runs
// while the outbox is empty.

// schedule sees to it that the entries for a server are sent. It needs the lock.
func (s *Store) schedule(sv *server) {
	if !sv.failing() {
		s.deliverWithin(reportEvery)
	} else if s.outbox.entries.Len() > 0 && !s.outbox.retrying.Swap(true) {
		retryLater(weak.Make(s), 0)
	}
}

// deliverWithin has a delivery start after at most d. It needs the lock.
func (s *Store) deliverWithin(d time.Duration) {
	o := &s.outbox
	if o.entries.Len() == 0 || o.due != 0 && d >= reportEvery {
		return
	}
	switch due := s.elapsed() + d + 1; {
	case o.timer == nil:
		o.timer, o.due = time.AfterFunc(d, s.deliver), due
	case o.due == 0 || due < o.due:
		o.timer.Reset(d)
		o.due = due
	}
}

// deliver sends the oldest entries that can go now.
func (s *Store) deliver() {
	o, sh := &s.outbox, &shipment{store: s}
	s.mu.Lock()
	elapsed := s.elapsed()
	o.due, o.backlog = 0, false
	for e := range o.after(o.lastHeld) {
		if o.backlog = o.sending >= maxSending; o.backlog {
			break
		}
		switch {
		case s.retire(e, elapsed):
		case e.ready():
			sh.take(e, elapsed)
		case !e.sending && e.server.failing():
			if s.schedule(e.server); e.element.Prev() == o.lastHeld {
				o.lastHeld = e.element
			}
		}
	}
	s.unlock()
	sh.send(context.Background(), s.deadlines.Next(), false)
}

// retryLater probes the failing servers for as long as they hold up entries that matter. The
// pauses grow, but a request prompts a probe sooner. The store is held weakly, so that
// an outage does not keep one alive that has been dropped.
func retryLater(store weak.Pointer[Store], waited time.Duration) {
	pause := probePause
	if waited >= 15*time.Minute {
		pause = waited / 100
	} else if waited >= 10*time.Second {
		pause = time.Second
	}
	time.AfterFunc(pause, func() {
		if s := store.Value(); s != nil && s.stillHeldUp() {
			s.probeAll(false)
			retryLater(store, waited+pause)
		}
	})
}

// stillHeldUp removes the entries that have lapsed, and reports whether a failing server holds up any other.
func (s *Store) stillHeldUp() (heldUp bool) {
	s.mu.Lock()
	defer s.unlock()
	elapsed := s.elapsed()
	for e := range s.outbox.after(nil) {
		heldUp = !s.retire(e, elapsed) && e.server.failing() || heldUp
	}
	if s.outbox.retrying.Store(heldUp); !heldUp {
		s.outbox.lastHeld = nil
		s.deliverWithin(0)
	}
	return heldUp
}
