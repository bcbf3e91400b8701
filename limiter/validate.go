package limiter

import (
	"errors"
	"fmt"
	"time"
)

// The bounds that [Limit.Validate] enforces.
const (
	// MaxCount is the greatest count of a sliding window or a token bucket, and the
	// greatest burst or tolerance.
	MaxCount = 1_000_000_000
	// MaxWindowCount is the greatest count of a fixed, anchored or calendar window.
	// It does not fit an int of 32 bits.
	MaxWindowCount = 1_000_000_000_000_000
	// MaxLogCount is the greatest count of a sliding log or an in-flight limit,
	// whose memory grows with use.
	MaxLogCount = 10_000
	// MinPeriod is the shortest period or lockout.
	MinPeriod = time.Millisecond
	// MaxPeriod is the longest period or lockout, and the longest that an empty
	// bucket may take to fill.
	MaxPeriod = 366 * day
)

const minLease = time.Second

// Validate reports everything that is wrong with the limit, joined with
// [errors.Join]. It allocates nothing when the limit is valid.
func (l Limit) Validate() error {
	switch l.algorithm {
	case 0:
		return errors.New("no limit is set: use limiter.TokenBucket, SlidingWindow, FixedWindow or the like")
	case AlgorithmUnlimited:
		if l != Unlimited() {
			return errors.New("an unlimited limit takes no count, burst, lease, lockout or tolerance")
		}
		return nil
	default:
		return errors.Join(l.validateCount(), l.validatePeriod(), l.validateBurst(), l.validateLockout(), l.validateTolerance())
	}
}

// Clamp returns the limit with a count, period, burst, lockout or tolerance that is too
// large brought down to the most that is valid. With a lockout, or in an in-flight
// limit, any tolerance is too large.
func (l Limit) Clamp() Limit {
	l.count, l.lockout = min(l.count, int64(l.MaxCount())), min(l.lockout, MaxPeriod.Microseconds())
	l.period, l.burst = min(l.period, MaxPeriod.Microseconds()), min(l.burst, MaxCount)
	if l.hasBurst && l.count > 0 && l.period > 0 {
		refillable, _ := mulDiv(l.count, MaxPeriod.Microseconds(), l.period)
		l.burst = min(l.burst, refillable)
	}
	if l.tolerance = min(l.tolerance, MaxCount); l.lockout != 0 || l.HasSlots() {
		l.tolerance = min(l.tolerance, 0)
	}
	return l
}

func (l *Limit) validateCount() error {
	if l.KeepsLog() && l.count > MaxLogCount {
		return fmt.Errorf("count %d is above %d, the most for a limit that remembers each request", l.count, MaxLogCount)
	}
	if l.count < 0 || l.count > int64(l.MaxCount()) {
		return fmt.Errorf("count %d is not between 0 and %d", l.count, l.MaxCount())
	}
	return nil
}

func (l *Limit) validatePeriod() error {
	if l.misleased {
		return fmt.Errorf("only an in-flight limit has a lease, and this limit is %q", l.algorithm)
	}
	switch {
	case l.hasAnchor && !l.ofCalendar():
		return fmt.Errorf("only a calendar limit has a starting time, and this limit is %q", l.algorithm)
	case l.hasAnchor && (l.anchorReading().Year() < 1900 || l.anchorReading().Year() > 9999):
		return errors.New("the starting time is not between the years 1900 and 9999")
	case l.ofCalendar() && l.zone == nil:
		return errors.New("the time zone is nil: use time.UTC or time.LoadLocation")
	case l.HasSlots():
		return validateSpan("lease", l.period, minLease)
	}
	return validateSpan("period", l.period, MinPeriod)
}

func (l *Limit) validateBurst() error {
	switch {
	case !l.hasBurst:
		return nil
	case l.algorithm != AlgorithmTokenBucket:
		return fmt.Errorf("only a token bucket has a burst, and this limit is %q", l.algorithm)
	case l.burst < 1 || l.burst > MaxCount:
		return fmt.Errorf("burst %d is not between 1 and %d", l.burst, MaxCount)
	case l.count > 0 && l.period > 0 && mulDivUp(l.burst, l.period, l.count) > MaxPeriod.Microseconds():
		return fmt.Errorf("burst %d takes more than 366 days to refill", l.burst)
	}
	return nil
}

func (l *Limit) validateLockout() error {
	switch {
	case l.lockout == 0:
		return nil
	case l.HasSlots():
		return errors.New("an in-flight limit cannot have a lockout")
	}
	return validateSpan("lockout", l.lockout, MinPeriod)
}

func (l *Limit) validateTolerance() error {
	switch {
	case l.tolerance == 0:
		return nil
	case l.tolerance < 0 || l.tolerance > MaxCount:
		return fmt.Errorf("tolerance %d is not between 0 and %d", l.tolerance, MaxCount)
	case l.HasSlots():
		return errors.New("an in-flight limit cannot have a tolerance")
	case l.lockout != 0:
		return errors.New("a limit with a lockout cannot have a tolerance")
	}
	return nil
}

func validateSpan(what string, span int64, least time.Duration) error {
	if d := duration(span); d < least || d > MaxPeriod {
		return fmt.Errorf("%s %v is not between %v and 366 days", what, d, least)
	}
	return nil
}
