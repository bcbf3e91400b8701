package client

import (
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

const (
	// shortReset is the longest Reset beside which a second of rounding matters.
	shortReset = 10 * time.Second
	// clockTrials requests are timed to set the clock, and then the rest of
	// maxTrials to narrow the span, until it is known to within closeEnough.
	clockTrials, maxTrials = 4, 9
	closeEnough            = 100 * time.Millisecond
	// leastSpread is the smallest quota whose first requests can cover a second.
	leastSpread = 4
)

// A stopwatch measures a short quota more finely than Reset's whole seconds can.
//
// It measures the span: the time in which one unit comes back to a quota that
// was whole. Reset rounds the end of the span up to a second, so each such
// reading puts the span within a second. A request at 0.2 s with a Reset at 2 s
// shows a span of 0.8 to 1.8 s, and one at 4.9 s with a Reset at 6 s narrows
// that to 1.1 s at most. The transport goes by the upper bound, and stops using
// the stopwatch for good if readings disagree or the quota refuses a request.
type stopwatch struct {
	exact   bool // Reset is finer than seconds already
	stopped bool

	// The span is between these. If dated is set, they also include the difference
	// between the server's clock and ours, which becomes better known with time.
	above, atMost time.Duration
	dated         bool
	samples       int // the readings that the bounds come from
	readings      int
	trials        int // the readings of a spent quota, after each of which a request can be timed

	// A window that is fixed to the clock has no span. Its Resets are all a
	// multiple of its length apart, and none is further off than its length.
	lastReset     time.Time
	grid, longest time.Duration // the greatest common divisor of their distances, and the furthest off

	// A bucket gives its units back one after another, and a log or an anchored
	// window gives each back after the span, however many were spent.
	wholeAt     time.Time // when the last sample was answered
	sinceWhole  int       // the units that we have spent since, with that one
	independent bool
	surplus     time.Duration // by which the span has proved longer than the window
}

func (s *stopwatch) running() bool { return s.samples > 0 && !s.stopped && !s.exact }

func (s *stopwatch) observe(shown *headers.Quota, t *ticket, o *outcome, clock *serverClock) {
	if !shown.HasReset {
		return
	}
	s.exact = s.exact || shown.Reset%time.Second != 0 && !shown.Date.IsZero() || shown.Steady || shown.PerResource
	used, dated := shown.Limit-shown.Remaining, !shown.Date.IsZero()
	if o.Refused && shown.Remaining == 0 || shown.Reset > shortReset || shown.Reset%time.Second != 0 || s.samples > 0 && dated != s.dated {
		s.stopped = true
	}
	if s.stopped || s.exact || o.Refused {
		return
	}
	s.dated = dated
	s.readings++
	s.sinceWhole++
	if shown.Remaining == 0 {
		s.trials++
	}
	above, atMost := shown.Reset-time.Second, shown.Reset
	if dated {
		reset := shown.Date.Add(shown.Reset)
		above, atMost = reset.Sub(o.received)-time.Second, reset.Sub(t.sent)
		if !s.lastReset.IsZero() {
			s.grid = gcd(s.grid, reset.Sub(s.lastReset).Abs())
		}
		s.lastReset, s.longest = reset, max(s.longest, shown.Reset)
	}

	switch {
	case used == 1:
		if s.samples++; s.samples == 1 {
			s.above, s.atMost = above, atMost
		}
		s.above, s.atMost = max(s.above, above), min(s.atMost, atMost)
		s.stopped = s.above >= s.atMost
		// A bucket would have needed a span for each unit to become whole again.
		if spent := s.sinceWhole - 1; s.samples > 1 && spent > 1 {
			s.independent = s.independent || o.received.Sub(s.wholeAt)+closeEnough < time.Duration(spent)*(s.above-s.skew(clock)-closeEnough/2)
		}
		s.wholeAt, s.sinceWhole = o.received, 1
	case s.samples > 0 && used == s.sinceWhole && shown.Remaining > 0:
		// Nothing has come back since the quota was whole. A bucket that slow would
		// need at least as long again for each further unit.
		s.independent = s.independent || t.sent.Sub(s.wholeAt)*time.Duration(used-1) > atMost-s.skew(clock)
	}
}

func (s *stopwatch) skew(clock *serverClock) time.Duration {
	if s.dated {
		return clock.lead()
	}
	return 0
}

// span returns the upper bound of the span, or 0 if there may be none.
func (s *stopwatch) span(clock *serverClock) time.Duration {
	if !s.running() || s.dated && (s.grid == 0 || s.grid >= s.longest) {
		return 0
	}
	return max(s.atMost-s.skew(clock), 0)
}

// window returns the time after which every unit is back, or 0 if that is not
// known. Windows are taken to be whole seconds long.
func (s *stopwatch) window(clock *serverClock) time.Duration {
	if !s.independent {
		return 0
	}
	window := s.span(clock).Truncate(time.Second)
	if s.dated {
		// Reset is rounded up and Date down, which puts them one second further apart.
		return min(window, s.longest-time.Second)
	}
	return window - s.surplus
}

// lapsed takes in that a unit which was spent at the given time is back by now.
// A sliding window's span is a hair over its length, which a Reset in seconds
// from now rounds up to a whole second more. This finds that second. It leaves
// alone a quota that has just been whole, where all units lapse together.
func (s *stopwatch) lapsed(spent, now time.Time) {
	if !s.dated && s.atMost >= 2*time.Second && now.Sub(s.wholeAt) > s.atMost+time.Second/2 && now.Sub(spent).Round(time.Second) == s.atMost-time.Second {
		s.surplus = time.Second
	}
}

// sharpen returns when a spent quota has a unit again: at its Reset, or one span
// after the reading if that is sooner.
func (s *stopwatch) sharpen(r *reading, clock *serverClock) time.Time {
	if span := s.span(clock); span > 0 {
		return sooner(r.reset, later(r.received.Add(span), r.soonestRefill()))
	}
	return r.reset
}

// soonestRefill returns the time before which a spent quota has nothing, however
// its Reset was rounded.
func (r *reading) soonestRefill() time.Time {
	if r.remaining > 0 || r.reset.IsZero() {
		return time.Time{}
	}
	return r.reset.Add(-time.Second - closeEnough)
}

// spread returns the spacing for a quota's first requests. They cover a little
// over a second, and so show where the server's seconds begin.
func (s *stopwatch) spread(limit int) time.Duration {
	if !s.running() || s.readings >= limit || limit < leastSpread || s.dated && s.longest < 2*time.Second {
		return 0
	}
	return 1100 * time.Millisecond / time.Duration(limit-1)
}

// wantsBurst reports that a quota too small to spread keeps running dry although
// its requests are spaced. A few bursts then show whether it is a bucket at all.
func (s *stopwatch) wantsBurst(limit int) bool {
	return s.running() && limit < leastSpread && s.trials >= 3 && s.trials <= maxTrials+2 && s.keepsRunningDry(limit)
}

func (s *stopwatch) keepsRunningDry(limit int) bool { return s.readings <= limit*(s.trials+2) }

// nextTrial returns the moment from open on at which a request teaches the most.
// Requests that all went at Reset would all have the same rounding.
func (s *stopwatch) nextTrial(open time.Time, limit int, clock *serverClock) time.Time {
	trial := s.trials
	if limit >= leastSpread {
		trial += clockTrials // spreading has set the clock
	}
	switch {
	case !s.running() || !s.dated || trial > maxTrials || !s.keepsRunningDry(limit):
		return open
	case limit > 1 && s.longest < 2*time.Second: // it may be a fixed window of a second, whose Reset is exact
		return open
	case trial <= clockTrials:
		return open.Add(time.Second - time.Second>>trial) // each halves the clock's error
	case s.span(clock) == 0 && trial == clockTrials+1:
		return open.Add(time.Second + closeEnough) // a Reset that follows the request leaves the grid
	case s.span(clock) == 0 || s.atMost-s.above <= closeEnough:
		return open
	}
	// If the span were midway between its bounds, it would end on a whole second.
	end := open.Add((s.above + s.atMost) / 2)
	return open.Add(end.Truncate(time.Second).Add(time.Second).Sub(end))
}

func gcd(a, b time.Duration) time.Duration {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
