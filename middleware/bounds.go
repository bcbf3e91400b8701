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
	lockout := limit.Lockout()
	if limit.Algorithm() == limiter.AlgorithmUnlimited {
		if l.MaxCount == 0 {
			return limit
		}
		limit = l.Limit.WithCount(l.MaxCount)
	}
	if l.MinCount > 0 || l.MaxCount > 0 {
		limit = l.boundCount(limit)
	}
	if l.MaxCount > 0 && limit.Burst() > l.MaxCount {
		limit = limit.WithBurst(l.MaxCount)
	}
	if lockout == 0 {
		lockout = l.Limit.Lockout()
	}
	if limit.Algorithm() == limiter.AlgorithmInFlight {
		return limit
	}
	return limit.WithLockout(lockout)
}

// boundCount makes the bounds hold in each of the layer's periods. Where they
// cannot be said in the caller's kind of limit, the layer's own kind applies.
func (l *Layer) boundCount(limit limiter.Limit) limiter.Limit {
	least, most := l.MinCount, cmp.Or(l.MaxCount, math.MaxInt)
	inFlight := limit.Algorithm() == limiter.AlgorithmInFlight
	switch own, theirs := l.Limit.Period(), limit.Period(); {
	case own == 0 || theirs <= 0: // the layer is unlimited, or the caller's limit is invalid
	case inFlight != (l.Limit.Algorithm() == limiter.AlgorithmInFlight):
		limit = l.Limit.WithCount(limit.Count())
	case !inFlight && theirs != own:
		least, most = l.boundsFor(limit)
	}
	switch count := limit.Count(); {
	case count < least && least > most:
		return l.Limit.WithCount(l.MinCount)
	case count < least && l.MinCount > 0:
		return limit.WithCount(least)
	case count > most && most < max(least, 1):
		return l.Limit.WithCount(l.MaxCount)
	case count > most:
		return limit.WithCount(most)
	}
	return limit
}

// boundsFor returns MinCount and MaxCount for a limit with another period.
func (l *Layer) boundsFor(limit limiter.Limit) (least, most int) {
	own, theirs := l.Limit.Period(), limit.Period()
	least = int(math.Ceil(min(float64(l.MinCount)*float64(theirs)/float64(own), limiter.MaxCount)))
	if l.Limit.Algorithm() == limiter.AlgorithmMonthly {
		own = 31 * 24 * time.Hour
	}
	switch {
	case l.MaxCount == 0:
		return least, math.MaxInt
	case limit.Algorithm() == limiter.AlgorithmTokenBucket: // it refills evenly, and its burst is bounded apart
		return least, int(min(float64(l.MaxCount)*float64(theirs)/float64(own), limiter.MaxCount))
	}
	// Under 600 a minute, a window of a second has 10. One of a day has 600, since
	// all of its units can be spent in one minute.
	windows := (own + theirs - 1) / theirs
	return least, int(int64(l.MaxCount) / int64(windows))
}
