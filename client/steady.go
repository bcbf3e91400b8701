package client

import (
	"math"
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

// A steadiness checks a dialect's claim that a quota refills at an even rate,
// because other servers send the same fields for fixed windows. If the claim is
// true, Reset is always in proportion to what has been used.
type steadiness struct {
	claimed bool
	given   bool // the server's documentation gives the rate
	// All readings agree on a time for one unit between these, in seconds.
	leastStep, mostStep float64
	leastUsed, mostUsed int
}

func (s *steadiness) possible() bool { return s.claimed && s.leastStep <= s.mostStep }

// proven reports that readings far apart agree on the rate.
func (s *steadiness) proven() bool { return s.possible() && (s.given || s.mostUsed >= 2*s.leastUsed) }

// observe takes in a reading, and gives it a Reset if only the rate is known.
func (s *steadiness) observe(shown *headers.Quota, r *reading, latency time.Duration) {
	used := shown.Limit - r.remaining
	switch {
	case !shown.Steady || shown.Limit == 0 || used < 0 || !shown.HasReset && shown.Window == 0:
		*s = steadiness{}
		return
	case !shown.HasReset:
		*s = steadiness{claimed: true, given: true}
		r.reset = r.received.Add(time.Duration(float64(shown.Window) * float64(used) / float64(shown.Limit)))
		return
	case used == 0:
		return
	case !s.claimed || !s.possible() && shown.Reset < time.Second:
		// A quota that is next to whole starts afresh, so one odd reading is not for ever.
		*s = steadiness{claimed: true, mostStep: math.Inf(1), leastUsed: used}
	}
	// Both Reset and Remaining are rounded, and a slow answer's Date is late.
	const tolerance = 1.5
	slack := 2 + latency.Seconds()
	if shown.Date.IsZero() {
		slack = 0.1
	}
	rounding := 1
	if shown.Unit >= headers.Tokens {
		rounding = 1000
	}
	s.leastStep = max(s.leastStep, (shown.Reset.Seconds()-1-slack)/float64(used+rounding)/tolerance)
	s.mostStep = min(s.mostStep, (shown.Reset.Seconds()+slack)/float64(max(used-rounding, 1))*tolerance)
	s.leastUsed, s.mostUsed = min(s.leastUsed, used), max(s.mostUsed, used)
}

// refilledTo returns when a steady quota has so many units, by every reading.
func (q *quota) refilledTo(units int) (at time.Time) {
	for _, r := range q.readings {
		if r.remaining < units && r.reset.After(r.received) {
			share := float64(units-r.remaining) / float64(q.limit-r.remaining)
			at = later(at, r.received.Add(time.Duration(share*float64(r.reset.Sub(r.received)))))
		}
	}
	return at
}

// levelAt returns the least that a steady quota holds at a time, by every reading.
func (q *quota) levelAt(at time.Time) int {
	level := q.limit
	for _, r := range q.readings {
		if r.reset.After(at) {
			share := float64(at.Sub(r.received)) / float64(r.reset.Sub(r.received))
			level = min(level, r.remaining+int(share*float64(q.limit-r.remaining)))
		}
	}
	return level
}
