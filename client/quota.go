package client

import (
	"cmp"
	"slices"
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
// of the readings. The second depends on how the quota refills, which is known
// in one of three ways:
//
//   - A steady quota refills at an even rate until Reset. See [steadiness].
//   - A quota with a window gets each unit back one window after it was spent.
//     See [ledger]. The server gives the window, or a [stopwatch] measures it.
//   - Of any other, all that is known is that something has come back at Reset.
//     One request goes then, and its answer is the next reading.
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

	inFlight  int    // in units
	awaited   uint64 // the last round of the line in which a request waited for it
	mentioned uint64 // the number of the last answer that did
	families  int    // how many have mentioned it
	// A guess is a request that goes while the quota is spent for long, because its
	// route is only presumed to spend it. lastGuess is zero if the last one passed.
	lastGuess time.Time
	guessing  bool // one is in flight
}

// A reading is what one answer said about a quota.
type reading struct {
	remaining int
	reset     time.Time // by our clock; zero if unknown
	received  time.Time
	answer    uint64 // the number of the answer, in order of arrival
}

// memory is how long past its Reset a reading is kept, if answers no longer
// mention its quota.
const memory = time.Minute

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
	r, units := q.lowest(), q.units(cost)
	needed := q.inFlight + units
	var first, enough time.Time // when there is one unit, and when there are as many as needed
	predicted := needed <= q.limit
	switch window := q.knownWindow(m.clock); {
	case q.steadiness.proven():
		first, enough = q.refilledTo(1), q.refilledTo(min(needed, q.limit))
	case window > 0 && q.limit > 0:
		if r.remaining < needed {
			enough = later(q.ledger.downTo(q.limit-needed).Add(window), r.soonestRefill())
		}
		if r.remaining == 0 && m.tooFar(enough) {
			first = enough
		}
		o.best = q.hold.lastSent.Add(q.evenPace(window, units))
	default:
		predicted = r.remaining >= needed
		if r.remaining == 0 {
			first = q.stopwatch.sharpen(r, m.clock)
			o.best = later(first.Add(q.courtesy.lateness(q)), q.stopwatch.nextTrial(first, q.limit, m.clock))
			enough = first
		} else if !predicted && !m.failing {
			enough = r.reset
		}
		o.best = later(o.best, q.hold.lastSent.Add(q.spacing(r.remaining-q.inFlight, units, m.clock)))
	}

	if first.After(m.now) {
		o.closeUntil(first, q.hold.futile || m.tooFar(first), q.hold.lastSent)
	}
	if !m.tooFar(enough) {
		o.safe = later(o.safe, enough)
	}
	// Where room cannot be predicted, one request at a time finds out.
	if !predicted && q.hold.requests > 0 {
		o.safe = later(o.safe, m.overdue(q.hold.lastSent))
	}
	return o
}

// knownWindow returns the time after which a spent unit is back, or 0.
func (q *quota) knownWindow(clock *serverClock) time.Duration {
	if q.window > 0 {
		return q.window
	}
	return q.stopwatch.window(clock)
}

// evenPace returns the time to leave between requests that keep a measured window
// full. It may be a sliding window, which takes requests to be evenly spaced.
func (q *quota) evenPace(window time.Duration, units int) time.Duration {
	if q.window > 0 || q.ledger.total+q.inFlight < q.limit/2 {
		return 0
	}
	return (window + closeEnough/2) / time.Duration(q.limit) * time.Duration(units)
}

// spacing returns the time to leave after the last request, when so many units are left.
func (q *quota) spacing(left, units int, clock *serverClock) time.Duration {
	if q.stopwatch.exact || left < units || q.stopwatch.wantsBurst(q.limit) {
		return 0
	}
	if spread := q.stopwatch.spread(q.limit); spread > 0 {
		return spread
	}
	return q.courtesy.spacing(q, left/units, q.stopwatch.span(clock))
}

// record takes in what an answer said about the quota. Others is how many of the
// group's requests are still in flight.
func (q *quota) record(shown *headers.Quota, r reading, t *ticket, o *outcome, clock *serverClock, others int) {
	q.limit = shown.Limit
	q.capacity = max(q.capacity, r.remaining+1)
	if q.countsTokens() && r.remaining%1000 == 0 && r.remaining < q.limit {
		r.remaining = max(r.remaining-500, 0) // Anthropic rounds to the nearest thousand
	}
	q.steadiness.observe(shown, &r, r.received.Sub(t.sent))
	if !shown.Steady && !shown.HasReset {
		q.window = shown.Window
	}
	q.stopwatch.observe(shown, t, o, clock)
	if o.Refused && o.RetryAfter > 0 && !q.steadiness.proven() {
		r.reset = time.Time{} // Retry-After takes precedence
	}
	q.period = max(q.period, r.reset.Sub(r.received))
	if len(q.readings) > 0 {
		q.courtesy.learn(q, &r, t)
	}
	if !o.Refused {
		q.learnCost(&r)
		q.enter(q.units(t.cost), r.received, q.knownWindow(clock))
		if !q.named() {
			q.audit.check(q, &r, t)
		}
	}
	if q.knownWindow(clock) > 0 {
		q.stopwatch.lapsed(q.ledger.downTo(q.limit-r.remaining), r.received)
		// What we did not spend, someone else did, and perhaps only just now.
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

// enter puts spent units in the ledger, if the quota has or may have a window.
func (q *quota) enter(units int, at time.Time, window time.Duration) {
	if q.window > 0 || q.stopwatch.running() {
		// A unit stays for a little longer than its window, since the reading that
		// the ledger is checked against was made before it arrived.
		q.ledger.dropBefore(at.Add(-cmp.Or(window, shortReset) - time.Second/4))
		q.ledger.add(at, units)
	}
}

// learnCost works out from a new reading what requests take from a token quota.
func (q *quota) learnCost(r *reading) {
	if !q.countsTokens() {
		return
	}
	if len(q.readings) == 0 {
		// Others may have spent most of what is missing, so this guess stops no request.
		q.usual = usualCost{mean: float64(min(q.limit-r.remaining, r.remaining/4))}
		return
	}
	if !q.lowest().reset.IsZero() && !r.received.Before(q.lowest().reset) {
		return // there is no telling what came back meanwhile
	}
	before := q.lowest().remaining
	if q.steadiness.possible() {
		before = q.levelAt(r.received)
	}
	q.usual.add(max(before-r.remaining, 0))
}

// lowerTo takes in a Remaining without the rest of its reading. The lowest
// reading then stands for that answer and all before it.
func (q *quota) lowerTo(remaining int, answer uint64) {
	q.readings = q.readings[:1]
	r := q.lowest()
	r.remaining, r.answer = min(r.remaining, remaining), answer
	q.mentioned, q.audit.start.answer = answer, 0
}

// A hiddenSpend is a request that may have spent a quota although its answer did
// not show it.
type hiddenSpend struct {
	units  int
	shown  int // the Remaining of the tighter quota that it did show, or -1
	answer uint64
}

// takeFrom counts the request against a reading, which cannot have been below the
// quota that was shown. It never takes the last unit: only the server can say
// that none remain.
func (h hiddenSpend) takeFrom(r *reading) {
	if r.remaining > max(h.shown, 1) {
		r.remaining = max(r.remaining-h.units, 1)
	}
}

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
