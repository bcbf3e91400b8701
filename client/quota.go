package client

import (
	"math"
	"slices"
	"time"
)

const (
	// longestStep caps the time that one unit is taken to need to come back, so
	// that an hourly quota does not hold up its last requests for minutes.
	longestStep = 2 * time.Second
	// longWait is the wait beside which a few seconds of lateness matter little.
	longWait = 20 * time.Second
	// few is the number of units from which requests are spaced out.
	few = 8
)

// A reading is what one response said about a quota.
type reading struct {
	remaining int
	reset     time.Time // zero if unknown
	received  time.Time
	answer    uint64 // the number of the response, in order of arrival
}

// A refill is what the Reset of a spent quota was seen to mean. A later kind
// overrules an earlier one.
type refill uint8

const (
	refillUnknown refill = iota
	refillAtOnce         // the end of a window, when all of it comes back
	refillGradual        // the end of a window, when little has come back
	refillNext           // not the end of a window, but when the next request passes
)

// A quota is what is known about one of a server's limits.
type quota struct {
	limit int // tells the server's limits apart

	// Responses arrive in any order, so a reading is out of date only once a
	// request sent after its arrival has been answered. These are the others, less
	// those that a later arrival undercuts. The first is the lowest, and the one
	// to go by.
	readings []reading

	capacity int           // the most that was seen to remain, plus that request
	period   time.Duration // the longest Reset seen
	refill   refill
	haste    float64 // the share of the spacing that has proved needless
}

func (q *quota) lowest() *reading { return &q.readings[0] }

// record adds the reading from a request that was sent when answersBefore
// responses had arrived.
func (q *quota) record(r reading, answersBefore uint64) {
	q.capacity = max(q.capacity, min(r.remaining, math.MaxInt-1)+1)
	q.period = max(q.period, r.reset.Sub(r.received))
	if len(q.readings) > 0 {
		q.learn(q.lowest(), &r, answersBefore)
	}
	q.readings = slices.DeleteFunc(q.readings, func(old reading) bool {
		if old.answer <= answersBefore {
			return true
		}
		if old.remaining == r.remaining {
			r.reset = later(r.reset, old.reset)
		}
		return old.remaining >= r.remaining
	})
	q.readings = append(q.readings, r)
}

// learn draws what it can from the change between two readings.
func (q *quota) learn(old, r *reading, answersBefore uint64) {
	switch {
	case r.startsLongWait() && old.reset.Sub(r.reset) > time.Second:
		q.refill = refillNext
	case !old.startsLongWait() || old.answer > answersBefore:
	case r.remaining < q.capacity/2:
		q.refill = max(q.refill, refillGradual)
	default:
		q.refill = max(q.refill, refillAtOnce)
	}

	// Rounding swamps the Reset of a small, fast bucket. Its pace is found by
	// trial: faster while it is full, and slower once it has run dry.
	switch {
	case r.remaining == 0:
		q.haste = max(1-(1-q.haste)*1.25, 0)
	case r.remaining == q.capacity-1 && q.capacity <= few:
		q.haste = min(1-(1-q.haste)*0.97, 0.99)
	}
}

// lowerTo takes in a Remaining without the rest of its reading. The lowest
// reading then stands for that response and all before it.
func (q *quota) lowerTo(remaining int, answer uint64) {
	q.readings = q.readings[:1]
	r := q.lowest()
	r.remaining, r.answer = min(r.remaining, remaining), answer
}

// maybeSpent takes a unit from each reading that is above the given count, but
// never the last unit: only the server can say that none remain.
func (q *quota) maybeSpent(ifAbove int) {
	for i := range q.readings {
		if r := &q.readings[i]; r.remaining > max(ifAbove, 1) {
			r.remaining--
		}
	}
}

// step estimates the time in which one unit comes back.
func (q *quota) step() time.Duration {
	return min(q.period/time.Duration(q.capacity), longestStep)
}

// spacing returns the time to leave before spending one of the last few units.
// The very last waits for more than a step, so a quota that refills steadily
// never runs out, and its pace is found more finely than Reset could tell it.
func (q *quota) spacing(left int) time.Duration {
	if left < 1 || left > few {
		return 0
	}
	return time.Duration(float64(q.step()) * 1.25 * (1 - q.haste) / float64(left*left*left))
}

// lateness returns how long after the Reset of a spent quota it is best to come
// back. Some servers round Reset down. Some give the end of a sliding window,
// when next to nothing has come back; a request then would be told to wait for a
// whole window more.
func (q *quota) lateness() time.Duration {
	switch {
	case !q.lowest().startsLongWait() || q.refill == refillNext:
		return 0
	case q.refill == refillAtOnce:
		return time.Second
	}
	return time.Second + q.step()*3/2
}

func (r *reading) startsLongWait() bool {
	return r.remaining == 0 && r.reset.Sub(r.received) >= longWait
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
