package client

import (
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

// The first clockTrials requests are timed to set the clock, and the rest of
// maxTrials to narrow the span.
const clockTrials, maxTrials = 3, 11

// ticks measures the span of a quota of one unit by the seconds on which its Resets fall.
//
// Reset rounds the end of the span up to a second, so each answer puts the span within
// a second. A request at 0.2 s with a Reset at 2 s shows a span of 0.8 to 1.8 s. One at
// 4.9 s with a Reset at 6 s narrows that to 1.1 s at most.
type ticks struct {
	samples int
	// These are the bounds of the span. They also include the difference between the
	// server's clock and ours, which becomes better known with time.
	above, atMost time.Duration

	// A window that is fixed to the clock has no span. Its Resets are all a multiple of
	// its length apart, and none is further off than its length. So a grid that is finer
	// than the furthest Reset rules such a window out.
	lastReset time.Time
	grid      time.Duration // the greatest common divisor of the Resets' distances
	furthest  time.Duration // the longest Reset
}

func (k *ticks) observe(shown *headers.Quota, t *ticket, o *outcome) {
	reset := shown.Date.Add(shown.Reset)
	above, atMost := reset.Sub(o.received)-time.Second, reset.Sub(t.sent)
	if k.samples++; k.samples == 1 {
		k.above, k.atMost, k.lastReset = above, atMost, reset
	}
	k.above, k.atMost = max(k.above, above), min(k.atMost, atMost)
	k.grid = gcd(k.grid, reset.Sub(k.lastReset).Abs())
	k.lastReset, k.furthest = reset, max(k.furthest, shown.Reset)
}

func (k *ticks) agree() bool { return k.above < k.atMost }

// span returns the upper bound of the span, unless the quota may have none.
func (k *ticks) span(clock *serverClock) (span time.Duration, ok bool) {
	span = k.atMost - clock.lead()
	return span, k.agree() && k.grid > 0 && k.grid < k.furthest && span > 0
}

// nextTrial returns the moment from open on at which a request teaches the most.
// Requests that all went at Reset would all be rounded alike.
func (k *ticks) nextTrial(open time.Time, clock *serverClock) time.Time {
	switch _, hasSpan := k.span(clock); {
	case !k.agree() || k.samples > maxTrials:
		return open
	case k.samples <= clockTrials:
		return open.Add(time.Second - time.Second>>k.samples) // each halves the clock's error
	case !hasSpan && k.samples == clockTrials+1:
		return open.Add(time.Second + closeEnough) // a Reset that follows the request leaves the grid
	case !hasSpan || k.atMost-k.above <= closeEnough:
		return open
	}
	// If the span were midway between its bounds, it would end on a whole second.
	end := open.Add((k.above + k.atMost) / 2)
	return open.Add(end.Truncate(time.Second).Add(time.Second).Sub(end))
}

func gcd(a, b time.Duration) time.Duration {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
