package client

import (
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

const (
	// longestUnasked is the longest survey that is made of a quota that has not run dry.
	longestUnasked = 2 * time.Second
	// A survey slows requests, and may never succeed: the answers may be too slow, or
	// another process may keep the quota from being whole. So it is given up after
	// mostTries that teach nothing. It is taken up again if the quota runs dry, but no
	// more often than surveyEvery.
	mostTries   = 4
	surveyEvery = 5 * time.Minute
)

// A survey finds out whether a quota's span is shorter than it seems. It risks no
// refusal, because it spends only units that are known to be there.
//
// It starts when an answer shows that the quota was whole. It spreads the other units
// evenly, so that the last one goes at a target time, and watches Remaining. For 5 a
// second with a Reset of 2, the target is 1 s, and the answers tell which quota it is:
//
//	at 0, ¼, ½, ¾ and 1 s
//	   4  3  2  1     1     a window of 1 s: the first unit is back on target
//	   4  3  2  1     0     a longer window: the span stays as it was
//	   4  4                 a bucket: a unit is back early
type survey struct {
	span    time.Duration
	finding finding
	wanted  bool // requests come fast enough for a survey to reach its end

	tries     int       // those that are left
	renewedAt time.Time // when running dry last earned it more tries

	// A window that is fixed to the clock may be whole just after a request, so one early
	// return proves nothing. But it is whole only once a span. gained adds up how much
	// sooner than that the quota has been whole. More than a span rules a fixed window out.
	gained time.Duration

	run
}

// A run is the requests since a quota was last whole.
type run struct {
	open          bool      // nothing has come back yet
	wholeAt       time.Time // a request's age counts from here
	nearlyWholeAt time.Time // when an answer last showed under half of the run's requests as spent
	answers       int
	mostUsed      int // the highest Limit − Remaining
	// overlapping counts the requests that were in flight at wholeAt. The server may have
	// counted them before or after, so each can hide a unit that has come back.
	overlapping int
	lasted      time.Duration // from wholeAt until the latest of them was sent
	// leastFill is how long a bucket would need to be whole, if it were as slow as this run.
	leastFill time.Duration
}

// A finding is how a survey has seen a quota refill.
type finding uint8

const (
	unsurveyed finding = iota
	isBucket           // units come back one after another
	isWindow           // each unit comes back one span after it was spent, or sooner
	isEither           // the quota is too small to tell the two apart
)

// restart takes the span back to what Reset allows.
func (v *survey) restart(span time.Duration) {
	v.span, v.gained = span, 0
	v.wanted = v.target() <= longestUnasked
	v.tries = mostTries
	if v.finding != isBucket {
		v.finding = unsurveyed
	}
}

// target returns the span to try next. Windows are nearly always whole seconds long.
func (v *survey) target() time.Duration {
	if v.span > time.Second {
		return v.span - time.Second
	}
	return v.span * 3 / 4
}

// due reports that a survey starts as soon as the quota is whole.
func (v *survey) due() bool {
	return v.wanted && v.tries > 0 && v.finding == unsurveyed && v.target() > closeEnough
}

func (v *survey) underWay() bool { return v.open && v.due() }

// turn returns when the next request of a survey goes. The limit is at least 2.
func (v *survey) turn(limit, inFlight int) time.Time {
	return v.wholeAt.Add(v.target()*time.Duration(min(v.mostUsed+inFlight, limit-1))/time.Duration(limit-1) + hair)
}

// observe takes in an answer that is no refusal. Longest is the longest Reset seen.
func (v *survey) observe(shown *headers.Quota, t *ticket, o *outcome, longest time.Duration) {
	if shown.Remaining == 0 {
		v.ranDry(o.received)
	}
	used, age := shown.Limit-shown.Remaining, t.sent.Sub(v.wholeAt)
	if age < 0 {
		v.overlapping++
		return
	}
	v.answers, v.mostUsed = v.answers+1, max(v.mostUsed, used)
	// Answers arrive in any order, but until a unit is back no two show the same count.
	refilled := v.open && v.answers > v.mostUsed
	// The answer that shows a whole quota may be late, or go to another process.
	nearlyWhole := 2*used < v.answers
	if nearlyWhole {
		v.nearlyWholeAt = o.received
	}
	whole := used == 1 || refilled && nearlyWhole
	gain := v.span - o.received.Sub(v.wholeAt)
	if whole {
		v.gained = max(v.gained+gain, 0)
	}

	switch {
	case !v.underWay():
		v.open = false
	case whole || refilled:
		v.open = false
		// A fixed window comes back all at once, and this answer may be from just before.
		inPart := !whole && t.sent.After(v.nearlyWholeAt)
		v.cameBack(age, o.received.Sub(t.sent), inPart || v.gained > v.span, shown.Limit, longest)
	default:
		v.nothingBack(age, used, shown.Limit, longest)
	}

	dryAgain := shown.Remaining == 0 && v.answers > shown.Limit // and not whole in between
	if v.due() && (whole && gain <= 0 || dryAgain) {
		v.tries--
	}
	if whole {
		v.run = run{open: true, wholeAt: o.received, answers: used, mostUsed: used}
	}
}

// ranDry takes in that the quota is spent, which makes a survey worth its time.
func (v *survey) ranDry(now time.Time) {
	v.wanted = true
	if now.Sub(v.renewedAt) > surveyEvery {
		v.tries, v.renewedAt = mostTries, now
	}
}

// nothingBack takes in a request of the given age that found no unit back yet.
func (v *survey) nothingBack(age time.Duration, used, limit int, longest time.Duration) {
	// A bucket would need about this long for each unit that is missing.
	step := age / time.Duration(1+v.overlapping)
	v.leastFill = max(v.leastFill, step*time.Duration(min(used, v.answers, limit-1)-1))
	v.lasted = max(v.lasted, age)
	if v.mostUsed == limit && v.lasted >= v.target() {
		v.conclude(longest)
	}
}

// cameBack ends a run in which a request of the given age found that a unit was back.
// That counts only if the quota has proved not to be a window fixed to the clock.
func (v *survey) cameBack(age, latency time.Duration, notFixed bool, limit int, longest time.Duration) {
	switch {
	case age > v.target()+closeEnough/2:
		v.wanted = v.mostUsed == limit // or else the requests came too slowly
	case !notFixed: // the next run may tell
	case age+latency < v.target()*3/4:
		v.finding = isBucket
	default:
		span := v.target()
		if span < time.Second {
			span += latency // it is no round figure, and the unit may have come back on the way
		}
		if span < v.span {
			v.span, v.gained = span, 0
			v.tries = mostTries
		}
		// A quota of two shows nothing before the target, so it has further surveys.
		if limit > 2 {
			v.conclude(longest)
		}
	}
}

// conclude ends the surveys. A quota is no bucket if Reset promises that it is whole
// sooner than a bucket could be.
func (v *survey) conclude(longest time.Duration) {
	v.finding = isEither
	if v.leastFill > longest {
		v.finding = isWindow
	}
}
