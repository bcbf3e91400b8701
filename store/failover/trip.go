package failover

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// A trip is one sending of a part. Whoever it is for, its answer goes into the
// mirror and its outcome to the breaker.
type trip struct {
	remote.Part
	store  *Store
	server *server
	// owner is nil for a probe.
	owner owner
	// accounts are open for as long as the trip lasts. An item's Index is its account's.
	accounts []*account

	sent      time.Duration
	judged    atomic.Bool
	stopWatch func() bool
	probes    bool
}

// An owner is told, with the store's lock held, what became of its trips.
type owner interface {
	// answered comes before the answer goes into the mirror.
	answered(t *trip)
	// ended comes once for each trip, and last.
	ended(t *trip, fault *remote.Fault)
	// overdue comes at the deadline of a watched trip. It can race with the others.
	overdue(t *trip)
}

func (t *trip) send(deadline *remote.Deadline) {
	t.Deadline, t.Receiver, t.sent = deadline, t, t.store.elapsed()
	t.store.remote.Send(&t.Part)
}

// sendWatched sends a trip that nobody waits for until its deadline.
func (t *trip) sendWatched(deadline *remote.Deadline) {
	t.Deadline, t.Receiver, t.sent = deadline, t, t.store.elapsed()
	t.stopWatch = context.AfterFunc(deadline.Context, t.expire)
	t.store.remote.Send(&t.Part)
}

// suspend ends a trip that must not be sent.
func (t *trip) suspend() {
	t.judged.Store(true)
	t.Receive(suspended)
}

func (t *trip) expire() {
	s := t.store
	if s.judge(t, remote.Unanswered); !t.probes {
		s.mu.Lock()
		t.owner.overdue(t)
		s.mu.Unlock()
	}
}

// Receive implements [remote.Receiver].
func (t *trip) Receive(fault *remote.Fault) {
	s := t.store
	if t.stopWatch != nil {
		t.stopWatch()
	}
	if s.judge(t, fault); t.probes {
		if fault == nil && t.Mark != "" {
			s.remote.Unmark(t.Mark)
		}
		return
	}
	s.mu.Lock()
	defer s.unlock()
	if fault == nil {
		t.owner.answered(t)
		heard := s.elapsed()
		for i := range t.Items {
			it := &t.Items[i]
			if a := t.accounts[it.Index]; s.mirror.absorb(a, it, t.sent, heard) {
				s.refusals.note(a.id, t.Op, it, t.sent)
			}
			it.State = nil
		}
	}
	t.owner.ended(t, fault)
}

// byGroup sorts located items, and yields those of each group.
func byGroup(items []remote.Item) func(yield func([]remote.Item) bool) {
	return func(yield func([]remote.Item) bool) {
		for i := range items {
			if items[i].Group != items[0].Group {
				slices.SortStableFunc(items, func(a, b remote.Item) int { return strings.Compare(a.Group, b.Group) })
				break
			}
		}
		for len(items) > 0 {
			n := 1
			for n < len(items) && items[n].Group == items[0].Group {
				n++
			}
			if !yield(items[:n]) {
				return
			}
			items = items[n:]
		}
	}
}
