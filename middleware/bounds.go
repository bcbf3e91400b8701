package middleware

import (
	"cmp"
	"math"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// bound returns a caller's own limit within the layer's MinCount and MaxCount,
// and with the layer's lockout unless it has one.
func (l *Layer) bound(limit limiter.Limit) limiter.Limit {
	if limit.Algorithm() == limiter.AlgorithmUnlimited {
		if l.MaxCount == 0 {
			return limit
		}
		limit = l.Limit.WithCount(l.MaxCount)
	}
	lockout := cmp.Or(limit.Lockout(), l.Limit.Lockout())
	if !l.plainlyWithin(&limit) {
		limit = l.boundCount(limit)
	}
	if l.MaxCount > 0 && limit.Burst() > l.MaxCount {
		limit = limit.WithBurst(l.MaxCount)
	}
	if lockout != 0 && !limit.HasSlots() {
		limit = limit.WithLockout(lockout)
	}
	return limit
}

// plainlyWithin is the usual case: the layer has no bounds, or the limit differs
// from the layer's only in a count that is within them.
func (l *Layer) plainlyWithin(limit *limiter.Limit) bool {
	if l.MinCount == 0 && l.MaxCount == 0 {
		return true
	}
	count := limit.Count()
	return limit.Algorithm() == l.Limit.Algorithm() && limit.Period() == l.Limit.Period() &&
		count >= l.MinCount && (count <= l.MaxCount || l.MaxCount == 0)
}

// boundCount makes the bounds hold in each of the layer's periods.
func (l *Layer) boundCount(limit limiter.Limit) limiter.Limit {
	own, theirs := l.Limit.Period(), limit.Period()
	inFlight := limit.HasSlots()
	switch {
	case own == 0 || theirs <= 0: // the layer is unlimited, or the caller's limit is invalid
	case inFlight != l.Limit.HasSlots():
		limit = l.Limit.WithCount(limit.Count())
	case !inFlight && theirs != own:
		if least, most := l.boundsFor(limit); least <= most && most > 0 {
			return limit.WithCount(clamp(limit.Count(), least, most))
		}
		// No count in the caller's period meets both bounds, so its rate moves to the layer's.
		limit = l.Limit.WithCount(int(rescale(limit.Count(), theirs, own)))
	}
	return limit.WithCount(clamp(limit.Count(), l.MinCount, cmp.Or(l.MaxCount, math.MaxInt)))
}

// boundsFor returns MinCount and MaxCount for a limit with another period.
func (l *Layer) boundsFor(limit limiter.Limit) (least, most int) {
	own, theirs := l.Limit.Period(), limit.Period()
	least = int(math.Ceil(rescale(l.MinCount, own, theirs)))
	if own >= 30*24*time.Hour && l.Limit.Zone() != nil { // a month or a year can be a day longer
		own += 24 * time.Hour
	}
	switch {
	case l.MaxCount == 0:
		return least, math.MaxInt
	case limit.Algorithm() == limiter.AlgorithmTokenBucket: // it refills evenly, and its burst is bounded apart
		return least, int(rescale(l.MaxCount, own, theirs))
	}
	// Under 600 a minute, a window of a second has 10. One of a day has 600, since
	// all of its units can be spent in one minute.
	windows := (own + theirs - 1) / theirs
	return least, int(int64(l.MaxCount) / int64(windows))
}

// rescale returns the units in one period at the rate of count in another.
func rescale(count int, from, to time.Duration) float64 {
	return min(float64(count)*float64(to)/float64(from), limiter.MaxWindowCount, math.MaxInt>>1)
}

// clamp leaves a negative count invalid, unless there is a least one.
func clamp(count, least, most int) int {
	if least > 0 {
		count = max(count, least)
	}
	return min(count, most)
}
