package admin

import (
	"slices"
	"time"
)

const maxLatest = 1024

// A refusal is one caller's refusals for one cause in one minute. The time, the cost and
// the wait are those of the last of them.
type refusal struct {
	sighting
	cause
	cost  int
	wait  time.Duration
	count int
}

type cause struct {
	// reason is empty if the counter had no room.
	reason                   string
	shadow, locked, degraded bool
}

// latest is a layer's refusals in the last hour. When it is full, the minute that has the
// most gives up its newest. So a flood at 14:30 does not erase a refusal from 14:02.
type latest struct {
	minutes []refusalsIn // the oldest first
	size    int
	// lostAt is when a refusal was last skipped or dropped.
	lostAt time.Time
}

type refusalsIn struct {
	minute   int64
	refusals []*refusal
}

func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

// add records a refusal, and returns where it is kept. previous is the caller's last, or nil.
func (l *latest) add(previous *refusal, r refusal) *refusal {
	minute := minuteOf(r.at)
	if previous != nil && previous.cause == r.cause && previous.limit == r.limit && minuteOf(previous.at) == minute {
		r.count += previous.count
		*previous = r
		return previous
	}
	if len(l.minutes) == 0 || l.minutes[len(l.minutes)-1].minute < minute {
		l.minutes = append(l.minutes, refusalsIn{minute: minute})
	}
	kept, newest := new(r), &l.minutes[len(l.minutes)-1]
	newest.refusals = append(newest.refusals, kept)
	if l.size++; l.size > maxLatest {
		fullest := newest
		for i := range l.minutes {
			if len(l.minutes[i].refusals) > len(fullest.refusals) {
				fullest = &l.minutes[i]
			}
		}
		n := len(fullest.refusals)
		fullest.refusals, l.size, l.lostAt = slices.Delete(fullest.refusals, n-1, n), l.size-1, r.at
	}
	return kept
}

// expire frees the minutes that ended over an hour ago.
func (l *latest) expire(now time.Time) {
	for len(l.minutes) > 0 && l.minutes[0].minute < minuteOf(now.Add(-horizon)) {
		l.size -= len(l.minutes[0].refusals)
		l.minutes = slices.Delete(l.minutes, 0, 1)
	}
}

// since returns copies of the refusals after start. It includes each tally's last, so
// that the newest callers and the heaviest have a row even in a flood.
func (l *latest) since(start time.Time, tallies []*tally) (refusals []refusal) {
	copied := map[*refusal]bool{}
	keep := func(r *refusal) {
		if !copied[r] && r.at.After(start) {
			refusals, copied[r] = append(refusals, *r), true
		}
	}
	for _, m := range slices.Backward(l.minutes) {
		for _, r := range slices.Backward(m.refusals) {
			keep(r)
		}
	}
	for _, t := range tallies {
		keep(t.last)
	}
	return refusals
}
