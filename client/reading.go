package client

import (
	"slices"
	"time"
)

// memory is how long past its Reset a reading is kept, if answers no longer
// mention its quota.
const memory = time.Minute

// A reading is what one answer said about a quota.
type reading struct {
	remaining int
	reset     time.Time // by our clock; zero if unknown
	received  time.Time
	answer    uint64 // the number of the answer, in order of arrival
}

// soonestRefill returns the time before which a spent quota has nothing, however
// its Reset was rounded.
func (r *reading) soonestRefill() time.Time {
	if r.remaining > 0 || r.reset.IsZero() {
		return time.Time{}
	}
	return r.reset.Add(-time.Second - closeEnough)
}

// keep adds a reading, and drops those that it outdates.
func (q *quota) keep(r reading, t *ticket) {
	q.readings = slices.DeleteFunc(q.readings, func(old reading) bool {
		if old.answer <= t.answersBefore {
			return true
		}
		if old.remaining == r.remaining {
			r.reset = later(r.reset, old.reset)
		}
		return old.remaining >= r.remaining
	})
	q.readings = append(q.readings, r)
}

// lowerTo takes in a Remaining without the rest of its reading. The lowest
// reading then stands for that answer and all before it.
func (q *quota) lowerTo(remaining int, answer uint64) {
	q.readings = q.readings[:1]
	r := q.lowest()
	r.remaining, r.answer = min(r.remaining, remaining), answer
	q.mentioned = answer
	q.audit.start.answer, q.stopwatch.survey.open = 0, false // both need every answer
}

// A hiddenSpend is a request that may have spent a quota although its answer did
// not show it.
type hiddenSpend struct {
	units  int
	shown  int // the Remaining of the tighter quota that it did show, or -1
	answer uint64
}

// takeFrom counts the request against a reading. A server shows its tightest quota, so
// a reading that is no higher than the one shown was not spent from. The last unit is
// never taken, because only the server can say that none remain.
func (h hiddenSpend) takeFrom(r *reading) {
	if r.remaining > max(h.shown, 1) {
		r.remaining = max(r.remaining-h.units, 1)
	}
}

// maybeSpent counts a hidden spend against the readings, and keeps it for those on their way.
func (q *quota) maybeSpent(h hiddenSpend) {
	const remembered = 32
	for i := range q.readings {
		h.takeFrom(&q.readings[i])
	}
	q.hidden = append(q.hidden[max(len(q.hidden)+1-remembered, 0):], h)
}

// forgetIfStale is called for a request that passed without showing the quota.
// It drops readings that answers have long stopped renewing. It also drops those
// that the request disproves, if it went to ask about a quota of its own route.
func (q *quota) forgetIfStale(t *ticket, now time.Time, maxWait time.Duration, own bool) {
	r := q.lowest()
	disproved := own && r.remaining == 0 && r.answer <= t.answersBefore && r.reset.Sub(t.sent) > maxWait
	if disproved || now.Sub(later(r.reset, r.received.Add(q.window))) > memory {
		q.readings = nil
	}
}
