package failover

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// maxEntries is the capacity of an outbox, which then takes about 70 MB.
const maxEntries = 100_000

// An outbox holds what the remote store has yet to hear.
type outbox struct {
	entries list.List // of *entry, in order of arrival
	// size is the sum of the entries' sizes.
	size, capacity int
	serial         uint64
	// dropped counts the entries given up, and logged those that the log knows of.
	dropped, logged uint64

	landings landings

	// lastHeld ends a run of the oldest entries whose servers are failing, which deliveries skip.
	lastHeld *list.Element
	// sending counts the entries on their way, and backlog says that more are ready.
	sending int
	backlog bool
	// timer starts the next delivery, at the time due if that is not 0.
	timer *time.Timer
	due   time.Duration
	// retrying says that entries are held up by a failing server, which is being probed.
	retrying atomic.Bool
}

func (o *outbox) oldest() *entry {
	if front := o.entries.Front(); front != nil {
		return front.Value.(*entry)
	}
	return nil
}

// after yields the entries that follow an element, or all if that is nil, oldest first.
// The loop may remove the one that it has been given.
func (o *outbox) after(element *list.Element) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		next := o.entries.Front()
		if element != nil {
			next = element.Next()
		}
		for next != nil {
			e := next.Value.(*entry)
			if next = next.Next(); !yield(e) {
				return
			}
		}
	}
}

func (s *Store) insert(e *entry) {
	o := &s.outbox
	o.serial++
	e.serial, e.element = o.serial, o.entries.PushBack(e)
	o.size += e.size()
	e.account.users++
	e.account.entries = append(e.account.entries, e)
}

// remove takes an entry out of the outbox, if it is still there.
func (s *Store) remove(e *entry) {
	if e.element == nil {
		return
	}
	a := e.account
	if s.outbox.lastHeld == e.element {
		s.outbox.lastHeld = e.element.Prev()
	}
	s.outbox.entries.Remove(e.element)
	s.outbox.size -= e.size()
	i := slices.Index(a.entries, e)
	a.entries = slices.Delete(a.entries, i, i+1)
	e.element, e.account = nil, nil
	e.notify()
	s.mirror.close(a)
}

// shorten has an entry keep the remote store's name for its counter, if there is one, in
// place of the key. A caller cannot then fill the outbox with long keys.
func (s *Store) shorten(e *entry, name string) {
	if name != "" && e.element != nil {
		s.outbox.size -= e.size() - 1
		e.name, e.check.Key, e.check.Scope = name, "", ""
	}
}

// drop gives up an entry that still matters. The mirror goes on counting it.
func (s *Store) drop(e *entry, now int64) {
	if e.element != nil {
		s.mirror.view(e.account, &e.check, now)
		s.remove(e)
		e.dropped = true
		s.outbox.dropped++
	}
}

// retire removes an entry that has lapsed, or whose mark the store may have forgotten.
// It reports whether it did.
func (s *Store) retire(e *entry, elapsed time.Duration) bool {
	switch now := s.mirror.timeAt(elapsed); {
	case e.result != nil:
	case e.until <= now:
		s.remove(e)
	case e.parcel != nil && elapsed-e.parcel.since > remote.MarkLife-time.Minute:
		s.drop(e, now)
	}
	return e.element == nil
}

// discardUnsent removes the entries of a counter that is being reset.
func (s *Store) discardUnsent(a *account) {
	for _, e := range slices.Clone(a.entries) {
		if !e.sending && e.result == nil {
			s.remove(e)
		}
	}
}

// unlock releases the lock after work that may have added or dropped entries. It brings
// the outbox back within its capacity, and tells the log of what has been dropped.
func (s *Store) unlock() {
	o := &s.outbox
	if o.size > o.capacity {
		s.shed()
	}
	total := o.dropped
	tell := total > o.logged && s.health.droppedLine.allows(s.elapsed())
	if tell {
		o.logged = total
	}
	s.mu.Unlock()
	if tell {
		s.health.log().Warn("ratelayer: the outbox has dropped entries, which the store may never hear of", "total", total)
	}
}

// shed drops what matters for the shortest time. It frees an eighth of the outbox, so
// that one pass pays for many new entries.
func (s *Store) shed() {
	type candidate struct {
		until int64
		entry *entry
	}
	o, elapsed := &s.outbox, s.elapsed()
	candidates := make([]candidate, 0, o.entries.Len())
	for e := range o.after(nil) {
		if !s.retire(e, elapsed) && !e.sending && e.result == nil {
			candidates = append(candidates, candidate{e.until / int64(e.size()), e}) // a long key goes before all others
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.until, b.until) })
	for _, c := range candidates {
		if o.size <= o.capacity-o.capacity/8 {
			return
		}
		s.drop(c.entry, s.mirror.timeAt(elapsed))
	}
}

// Flush waits until the remote store has all that the outbox holds now. Call it before
// the process exits, after the last request. While the store is down it waits until ctx
// ends, so give that a deadline. It is also an error if entries are dropped meanwhile.
// It does not wait for late replies, whose charges it would refund.
func (s *Store) Flush(ctx context.Context) error {
	s.mu.Lock()
	last, dropped := s.outbox.serial, s.outbox.dropped
	s.mu.Unlock()
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		s.mu.Lock()
		oldest, left, lost := s.outbox.oldest(), s.outbox.entries.Len(), s.outbox.dropped-dropped
		s.deliverWithin(0)
		s.mu.Unlock()
		switch {
		case oldest != nil && oldest.serial <= last:
		case lost > 0:
			return fmt.Errorf("failover: %d entries of the outbox were dropped, and may not have arrived", lost)
		default:
			return nil
		}

		s.probeAll(true)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("failover: %d entries are still in the outbox: %w", left, ctx.Err())
		}
	}
}
