// Package lease keeps the slots of in-flight limits alive while their work runs.
package lease

import (
	"sync"
	"time"
)

const (
	// renewalsPerLease lets one renewal fail without the slot being lost.
	renewalsPerLease = 3
	// tick is short beside the shortest lease, which is a second.
	tick = 100 * time.Millisecond
)

// A Holder has slots.
type Holder interface {
	// Renewal returns the work of one renewal. It is called while the lease is
	// kept, but the work runs on a goroutine of its own, and can come after Drop.
	Renewal() func()
}

// A Lease is one request's place in a [Keeper].
type Lease struct {
	holder         Holder
	every          time.Duration
	due            time.Time
	previous, next *Lease
}

// A Keeper renews leases. Most work ends long before its first renewal, so they
// share one timer, which runs only while there are any. The zero value is ready
// to use.
type Keeper struct {
	mu      sync.Mutex
	first   *Lease
	ticking bool
}

// Keep has the holder renew a few times in each length, until Drop.
func (k *Keeper) Keep(l *Lease, holder Holder, length time.Duration) {
	l.holder, l.every = holder, length/renewalsPerLease
	k.mu.Lock()
	defer k.mu.Unlock()
	if l.next = k.first; l.next != nil {
		l.next.previous = l
	}
	k.first = l
	if !k.ticking {
		k.ticking = true
		time.AfterFunc(tick, k.renewDue)
	}
}

// Drop ends the renewals of l, and reports whether it was kept. It can then be
// kept again.
func (k *Keeper) Drop(l *Lease) bool {
	if l.holder == nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if l.next != nil {
		l.next.previous = l.previous
	}
	if l.previous != nil {
		l.previous.next = l.next
	} else {
		k.first = l.next
	}
	*l = Lease{}
	return true
}

func (k *Keeper) renewDue() {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	for l := k.first; l != nil; l = l.next {
		if l.due.IsZero() { // it began within the last tick; Keep is spared the clock
			l.due = now.Add(l.every - tick)
		} else if !now.Before(l.due) {
			l.due = now.Add(l.every - tick)
			go l.holder.Renewal()()
		}
	}
	if k.ticking = k.first != nil; k.ticking {
		time.AfterFunc(tick, k.renewDue)
	}
}
