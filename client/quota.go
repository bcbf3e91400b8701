package client

import (
	"cmp"
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

// A quota is what the transport knows about one of a server's limits:
//
//	room = what the server last said remains
//	     + what must have come back since
//	     − what the requests in flight will spend
//
// A request goes when there is room for its cost. The first term is the lowest
// of the readings. The second is a [forecast]. It depends on how the quota refills,
// which is known in one of three ways:
//
//   - A steady quota refills at an even rate until Reset. See [steadiness].
//   - A quota with a window gets each unit back one window after it was spent.
//     See [ledger]. The server gives the window, or a [stopwatch] measures it.
//   - Of any other, all that is known is that something has come back at Reset.
//     One request goes then, and its answer is the next reading. See [courtesy].
type quota struct {
	id       quotaID
	limit    int // 0 if unknown
	capacity int // the most that was seen to remain, plus that request
	// period is the longest Reset seen.
	period time.Duration

	// Answers arrive in any order, so the newest reading may not be the last that
	// the server made. A reading is kept until a request that was sent after its
	// arrival has been answered, or until a lower one arrives. So the readings are
	// in order of arrival, and the first is the lowest.
	readings []reading
	hidden   []hiddenSpend // the most recent

	steadiness steadiness
	window     time.Duration // as the server gives it
	stopwatch  stopwatch
	ledger     ledger

	courtesy courtesy
	hold     hold
	usual    usualCost
	audit    audit
	guess    guess

	inFlight  int    // in units
	awaited   uint64 // the last round of the line in which a request waited for it
	mentioned uint64 // the number of the last answer that mentioned it
	families  int    // how many families of routes have mentioned it
}

func (q *quota) named() bool        { return q.id.name != 0 }
func (q *quota) countsTokens() bool { return q.id.unit >= headers.Tokens }
func (q *quota) lowest() *reading   { return &q.readings[0] }

// units returns what a request of the given cost spends, which is at least 1.
func (q *quota) units(cost Cost) int {
	units := cost.in(q.id.unit)
	switch {
	case units == 0:
		units = q.usual.allowance()
	case units > q.limit && q.limit > 0 && !q.countsTokens():
		return 1 // the cost must be meant for another quota, and this one counts requests
	}
	if q.limit > 0 {
		units = min(units, q.limit)
	}
	return max(units, 1)
}

// opening returns when the quota has room for a request of the given cost.
func (q *quota) opening(cost Cost, m *moment) (o opening) {
	q.hold.opening(&o, m)
	if len(q.readings) == 0 {
		return o
	}
	f := q.forecast(q.units(cost), m)
	if f.first.After(m.now) {
		o.closeUntil(f.first, q.hold.futile || m.tooFar(f.first), q.hold.lastSent)
	}
	if !m.tooFar(f.enough) {
		o.safe = later(o.safe, f.enough)
	}
	if f.blind && q.hold.requests > 0 {
		o.safe = later(o.safe, m.overdue(q.hold.lastSent))
	}
	o.best = f.best
	return o
}

// record takes in what an answer said about the quota. Others is how many of the
// group's requests are still in flight.
func (q *quota) record(shown *headers.Quota, r reading, t *ticket, o *outcome, others int) {
	q.limit = shown.Limit
	q.capacity = max(q.capacity, r.remaining+1)
	if q.countsTokens() && r.remaining%1000 == 0 && r.remaining < q.limit {
		r.remaining = max(r.remaining-500, 0) // Anthropic rounds to the nearest thousand
	}
	q.steadiness.observe(shown, &r, r.received.Sub(t.sent))
	if !shown.Steady && !shown.HasReset {
		q.window = shown.Window
	}
	q.stopwatch.observe(shown, q.units(t.cost), t, o)
	if o.Refused && o.RetryAfter > 0 && !q.steadiness.proven() {
		r.reset = time.Time{} // Retry-After takes precedence
	}
	q.period = max(q.period, r.reset.Sub(r.received))
	if len(q.readings) > 0 {
		q.courtesy.learn(q, &r, t)
	}
	if !o.Refused {
		q.learnCost(&r)
		q.enter(q.units(t.cost), r.received, q.knownWindow())
		if !q.named() {
			q.audit.check(q, &r, t)
		}
	}
	if q.knownWindow() > 0 {
		// Units that are missing but not in the ledger went to another process. It may
		// have spent them only just now.
		q.ledger.add(r.received, q.limit-r.remaining-q.ledger.total-others*q.units(t.cost))
	}
	for _, h := range q.hidden {
		if h.answer > t.answersBefore { // the server may have counted it after this reading
			h.takeFrom(&r)
		}
	}
	q.keep(r, t)
}

// countAlone takes in an answer for a quota that the server gives no Remaining of.
// Its reading grants nothing, which leaves all to the ledger.
func (q *quota) countAlone(shown *headers.Quota, t *ticket, o *outcome, answer uint64) {
	q.limit, q.capacity, q.window = shown.Limit, shown.Limit, shown.Window
	q.readings = append(q.readings[:0], reading{received: o.received, answer: answer})
	if !o.Refused {
		q.enter(q.units(t.cost), o.received, q.window)
	}
}

// enter puts spent units in the ledger, if the quota has or may have a window.
func (q *quota) enter(units int, at time.Time, window time.Duration) {
	if q.window > 0 || q.stopwatch.running() {
		// A unit stays for a little longer than its window, since the reading that
		// the ledger is checked against was made before it arrived.
		q.ledger.dropBefore(at.Add(-cmp.Or(window, shortReset) - time.Second/4))
		q.ledger.add(at, units)
	}
}
