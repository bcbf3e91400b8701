package admin

import "time"

const maxLatest = 256

// A refusal is one caller's refusals for one cause in one minute. The time and the wait
// are those of the last of them.
type refusal struct {
	sighting
	cause
	wait  time.Duration
	count int
}

type cause struct {
	cost int
	// reason is empty if the counter had no room.
	reason                   string
	shadow, locked, degraded bool
}

// latest is a ring of a layer's refusals. Repeats share a place, so one caller who
// keeps trying does not push out the others.
type latest struct {
	ring [maxLatest]*refusal
	next int
}

// add records a refusal, and returns where it is kept. previous is the caller's last, or nil.
func (l *latest) add(previous *refusal, r refusal) *refusal {
	if previous != nil && previous.cause == r.cause && previous.limit == r.limit && previous.at.Unix()/60 == r.at.Unix()/60 {
		r.count += previous.count
		*previous = r
		return previous
	}
	kept := new(r)
	l.ring[l.next], l.next = kept, (l.next+1)%maxLatest
	return kept
}

// since returns copies of the refusals after start, the last to be added first. It includes each
// tally's last, so that a caller who is refused often keeps a row through a flood of new keys.
func (l *latest) since(start time.Time, tallies []*tally) (refusals []refusal) {
	copied := map[*refusal]bool{}
	keep := func(r *refusal) {
		if r != nil && !copied[r] && r.at.After(start) {
			refusals, copied[r] = append(refusals, *r), true
		}
	}
	for age := range maxLatest {
		keep(l.ring[(l.next+maxLatest-1-age)%maxLatest])
	}
	for _, t := range tallies {
		keep(t.last)
	}
	return refusals
}
