package client

import "time"

const maxEntries = 1024

// A ledger lists when a quota's units were spent, the oldest first. The time is
// that of the answer, so it is never before the server counted them.
type ledger struct {
	entries []entry
	total   int
}

type entry struct {
	at    time.Time
	units int
}

func (l *ledger) add(at time.Time, units int) {
	if units <= 0 {
		return
	}
	l.total += units
	if len(l.entries) == maxEntries {
		l.entries[1].units += l.entries[0].units // to count a unit as later is safe
		l.entries = l.entries[1:]
	}
	l.entries = append(l.entries, entry{at, units})
}

func (l *ledger) dropBefore(t time.Time) {
	for len(l.entries) > 0 && l.entries[0].at.Before(t) {
		l.total -= l.entries[0].units
		l.entries = l.entries[1:]
	}
}

// downTo returns the time of the last entry that has to lapse for at most so
// many units to be left, or zero if none has to.
func (l *ledger) downTo(units int) (at time.Time) {
	total := l.total
	for i := 0; i < len(l.entries) && total > units; i++ {
		at, total = l.entries[i].at, total-l.entries[i].units
	}
	return at
}
