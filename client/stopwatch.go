package client

import (
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

const (
	// shortReset is the longest Reset beside which a second of rounding matters.
	shortReset = 10 * time.Second
	// closeEnough is the error that a measurement is allowed.
	closeEnough = 100 * time.Millisecond
	// hair is added to a span, because a server may round a request's time up a little.
	// Mostly the round trip is margin enough, but not on loopback.
	hair = 200 * time.Microsecond
)

// A stopwatch measures a short quota more finely than Reset's whole seconds can.
//
// It measures the span, which is how long a spent quota takes to get a unit back.
// The span starts as the longest Reset seen, and a [survey] shortens it. A quota of
// one unit has none to spare for a survey, so it is timed by its [ticks].
type stopwatch struct {
	limit   int           // of the quota, or 0 if unknown
	longest time.Duration // of the Resets seen; 0 before the first
	dated   bool          // Reset is a point in time, and not seconds from now

	exact      bool // Reset is finer than seconds already
	roundsDown bool // the server has refused a request although Reset had come
	stopped    bool // Reset is long, or the quota keeps refusing requests
	refusedAt  time.Time

	survey survey
	ticks  ticks
}

func (s *stopwatch) running() bool { return s.longest > 0 && !s.stopped && !s.exact }

// observe takes in what an answer said about the quota, of which the request spent so
// many units.
func (s *stopwatch) observe(shown *headers.Quota, units int, t *ticket, o *outcome) {
	if shown.Limit != s.limit {
		*s = stopwatch{limit: shown.Limit, roundsDown: s.roundsDown} // what was measured no longer holds
	}
	if !shown.HasReset {
		return
	}
	dated, hasFraction := !shown.Date.IsZero(), shown.Reset%time.Second != 0
	s.exact = s.exact || hasFraction && dated || shown.Steady || shown.PerResource
	s.stopped = s.stopped || hasFraction || shown.Reset > shortReset
	switch {
	case s.exact: // there is nothing to measure
	case o.Refused && dated && shown.Reset == 0 && !s.roundsDown:
		// The request came at Reset and was too early, so every Reset so far was too short.
		*s = stopwatch{limit: s.limit, roundsDown: true}
	case s.stopped:
	case o.Refused && shown.Remaining == 0:
		// One refusal may be bad luck, so the quota is measured again. Two end the measuring.
		s.stopped, s.refusedAt = o.received.Sub(s.refusedAt) < commonWindow, o.received
		s.survey.restart(s.longest)
		s.ticks = ticks{}
	case !o.Refused:
		if shown.Reset > s.longest {
			s.longest, s.dated = shown.Reset, dated
			s.survey.restart(s.longest)
		}
		if s.limit > 1 && units == 1 {
			s.survey.observe(shown, t, o, s.longest)
		} else {
			s.survey.tries = 0 // a survey counts units off a known limit, one at a time
		}
		if s.limit == 1 && dated && !s.roundsDown {
			s.ticks.observe(shown, t, o)
		}
	}
}

// beatsReset reports that the span is a better guide than each answer's Reset. Reset
// is the better one for a bucket, and for a window that ends on the second it names.
func (s *stopwatch) beatsReset() bool {
	v := &s.survey
	if !s.running() || v.finding == isBucket {
		return false
	}
	return v.span < s.longest || v.finding != unsurveyed && (!s.dated || s.roundsDown)
}

// window returns the time after which every spent unit is back, or 0 if there may be none.
func (s *stopwatch) window() time.Duration {
	if s.survey.finding == isWindow && s.beatsReset() {
		return s.survey.span + hair
	}
	return 0
}

// nextUnit returns when the quota of a reading of 0 has a unit again, and when it is
// best to ask for it.
func (s *stopwatch) nextUnit(r *reading, clock *serverClock) (at, best time.Time) {
	if !s.running() {
		return r.reset, r.reset
	}
	span := s.survey.span
	if timed, ok := s.ticks.span(clock); ok {
		span = min(span, timed)
	}
	if span < s.longest {
		span += hair
	}
	back := later(r.received.Add(span), r.soonestRefill())
	at = sooner(r.reset, back)
	switch {
	case s.ticks.samples > 0:
		return at, s.ticks.nextTrial(at, clock)
	case s.roundsDown:
		return at, sooner(back, r.reset.Add(time.Second))
	case s.survey.due() || span < s.longest:
		// At Reset a window may have only one unit. After the span it has all of them,
		// which is quicker in the end, and is what a survey starts from.
		return at, back
	}
	return at, at
}
