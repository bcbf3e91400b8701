package client

import "time"

const (
	// few is the number of requests from which the last of a quota are spaced out.
	few = 8
	// longestStep caps the time that one unit is taken to need to come back, so
	// that an hourly quota does not hold up its last requests for minutes.
	longestStep = 2 * time.Second
	// longWait is the wait beside which a few seconds of lateness matter little.
	longWait = 20 * time.Second
)

// A courtesy is the waiting that a quota's figures do not demand, but that
// avoids refusals where it is not known how the quota refills.
type courtesy struct {
	reset resetMeaning
	haste float64 // the share of the spacing that has proved needless
}

// A resetMeaning is what the Reset of a spent quota was seen to mean. A later
// constant overrules an earlier one.
type resetMeaning uint8

const (
	resetUnknown    resetMeaning = iota
	resetAllBack                 // the end of a window, when all of the quota comes back
	resetLittleBack              // the end of a window, when little has come back
	resetNextPasses              // not the end of a window, but when the next request passes
)

// learn draws what it can from the change between q's lowest reading and a new one.
func (c *courtesy) learn(q *quota, r *reading, t *ticket) {
	switch old := q.lowest(); {
	case r.startsLongWait() && old.reset.Sub(r.reset) > time.Second:
		c.reset = resetNextPasses
	case !old.startsLongWait() || old.answer > t.answersBefore:
	case r.remaining < q.capacity/2:
		c.reset = max(c.reset, resetLittleBack)
	default:
		c.reset = max(c.reset, resetAllBack)
	}

	// Rounding swamps the Reset of a small, fast bucket. Its pace is found by
	// trial: faster while it is full, and slower once it has run dry.
	switch {
	case r.remaining == 0:
		c.haste = max(1-(1-c.haste)*1.08, 0)
	case r.remaining == q.capacity-1 && q.capacity <= few:
		c.haste = min(1-(1-c.haste)*0.97, 0.99)
	}
}

// step estimates the time in which one unit comes back.
func (q *quota) step() time.Duration {
	return min(q.period/time.Duration(q.capacity), longestStep)
}

// spacing returns the time to leave before one of the last few requests. The
// very last waits for more than a step, so a quota that refills steadily never
// runs out.
func (c *courtesy) spacing(q *quota, left int) time.Duration {
	if left > few {
		return 0
	}
	last := time.Duration(float64(q.step()) * 1.25 * (1 - c.haste))
	return last / time.Duration(left*left*left)
}

// lateness returns how long after the Reset of a spent quota it is best to come
// back. Some servers round Reset down. Some give the end of a sliding window,
// when next to nothing has come back; a request then would be told to wait for a
// whole window more.
func (c *courtesy) lateness(q *quota) time.Duration {
	switch {
	case !q.lowest().startsLongWait() || c.reset == resetNextPasses:
		return 0
	case c.reset == resetAllBack:
		return time.Second
	}
	return time.Second + q.step()*3/2
}

func (r *reading) startsLongWait() bool {
	return r.remaining == 0 && r.reset.Sub(r.received) >= longWait
}
