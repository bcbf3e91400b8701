package client

import (
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

// longestUnasked is the longest survey that is made of a quota that has not run dry.
const longestUnasked = 2 * time.Second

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

	// A window that is fixed to the clock can come back whole at any time after a
	// request, but only once a span. gained is how far the quota has got ahead of that.
	gained time.Duration

	run
}

// A run is the requests since a quota was last whole.
type run struct {
	open     bool // nothing has come back yet
	wholeAt  time.Time
	answers  int
	mostUsed int
	lasted   time.Duration // from wholeAt until the latest of them was sent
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

func (v *survey) due() bool { return v.wanted && v.finding == unsurveyed && v.target() > closeEnough }

func (v *survey) underWay() bool { return v.open && v.due() }

// turn returns when the next request of a survey goes.
func (v *survey) turn(limit, inFlight int) time.Time {
	return v.wholeAt.Add(v.target() * time.Duration(min(v.mostUsed+inFlight, limit-1)) / time.Duration(limit-1))
}

// observe takes in an answer that is no refusal. Longest is the longest Reset seen.
func (v *survey) observe(shown *headers.Quota, t *ticket, o *outcome, longest time.Duration) {
	v.wanted = v.wanted || shown.Remaining == 0
	used, age := shown.Limit-shown.Remaining, t.sent.Sub(v.wholeAt)
	if age < 0 {
		return // the server may have counted it before the quota was whole
	}
	// Answers arrive in any order, but until a unit is back no two show the same count.
	v.answers, v.mostUsed = v.answers+1, max(v.mostUsed, used)
	refilled := v.open && v.answers > v.mostUsed
	whole := used == 1 || refilled && 2*used < v.answers
	if whole {
		v.gained = max(v.gained+v.span-o.received.Sub(v.wholeAt), 0)
	}
	switch {
	case !v.underWay():
		v.open = false
	case whole || refilled:
		v.open = false
		v.cameBack(age, o.received.Sub(t.sent), !whole || v.gained > v.span, shown.Limit, longest)
	default:
		v.lasted = max(v.lasted, age)
		v.leastFill = max(v.leastFill, age*time.Duration(min(used, v.answers, shown.Limit-1)-1))
		if v.mostUsed == shown.Limit && v.lasted >= v.target() {
			v.conclude(longest)
		}
	}
	if whole {
		v.run = run{open: true, wholeAt: o.received, answers: used, mostUsed: used}
	}
}

// cameBack ends a run in which a request of the given age found that a unit was back.
// That counts only if the quota has proved not to be a window fixed to the clock.
func (v *survey) cameBack(age, latency time.Duration, notFixed bool, limit int, longest time.Duration) {
	switch {
	case age > v.target()+closeEnough/2:
		v.wanted = v.mostUsed == limit // or else the requests came too slowly
	case !notFixed:
	case age < v.target()*3/4:
		v.finding = isBucket
	default:
		if v.span, v.gained = v.target(), 0; v.span < time.Second {
			v.span += latency // it is no round figure, and the unit may have come back on the way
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
