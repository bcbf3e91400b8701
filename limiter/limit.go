package limiter

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"
)

const (
	day          = 24 * time.Hour
	defaultLease = 30 * time.Second
)

// A Limit says how many units may pass in what time. It is a small, comparable
// value. The zero Limit is invalid; a count of 0 is valid and lets nothing pass.
type Limit struct {
	kind
	count   int64
	burst   int64
	lockout int64
	anchor  int64 // a reading of the zone's clocks; see calendar.go
	zone    *time.Location
}

// A kind is the part of a Limit that every request asks about. It is apart
// because its methods then need not copy the whole Limit.
type kind struct {
	algorithm Algorithm
	options
	tolerance int32 // here because it fits the padding
	period    int64 // microseconds, like every int64 time in this package
}

// options are grouped because the compiler keeps a struct in registers only if it
// has at most four fields.
type options struct {
	hasBurst  bool
	hasAnchor bool
	misleased bool // WithLease was called on a limit that has no lease
}

func newLimit(a Algorithm, count int, period time.Duration) Limit {
	return Limit{kind: kind{algorithm: a, period: micros(period)}, count: int64(count)}
}

// FixedWindow allows count units in each period of the clock: a window of one
// minute restarts at every :00. Windows are aligned to the Unix epoch. Twice
// the count can pass in the moments around a boundary.
func FixedWindow(count int, period time.Duration) Limit {
	return newLimit(AlgorithmFixedWindow, count, period)
}

// AnchoredWindow is a fixed window that starts at a key's first request, so
// that keys do not all restart together.
func AnchoredWindow(count int, period time.Duration) Limit {
	return newLimit(AlgorithmAnchoredWindow, count, period)
}

// SlidingWindow allows about count units in any trailing period, in constant
// memory. It takes the previous window's units to have been evenly spaced from its
// first to its last, which is exact for bursts, for an even pace, and for counts of
// 1 and 2. For an exact bound on another small count, use [SlidingLog].
func SlidingWindow(count int, period time.Duration) Limit {
	return newLimit(AlgorithmSlidingWindow, count, period)
}

// TokenBucket starts full and refills continuously at count units per period.
// It holds count units, unless [Limit.WithBurst] says otherwise.
func TokenBucket(count int, period time.Duration) Limit {
	return newLimit(AlgorithmTokenBucket, count, period)
}

// SlidingLog never allows more than count units in any trailing period. It
// remembers each request, so count is at most [MaxLogCount].
func SlidingLog(count int, period time.Duration) Limit {
	return newLimit(AlgorithmSlidingLog, count, period)
}

// InFlight allows count units to be in use at once, up to [MaxLogCount]. Each
// slot is a lease, renewed while its work runs, so the slots of a process that
// crashed are free again within 30 seconds; see [Limit.WithLease].
func InFlight(count int) Limit {
	return newLimit(AlgorithmInFlight, count, defaultLease)
}

// Daily allows count units from one midnight in zone to the next, whatever
// daylight saving does to the day's length.
func Daily(count int, zone *time.Location) Limit {
	return calendarLimit(AlgorithmDaily, count, day, zone)
}

// Weekly allows count units in each week in zone, from Monday.
func Weekly(count int, zone *time.Location) Limit {
	return calendarLimit(AlgorithmWeekly, count, 7*day, zone)
}

// Monthly allows count units in each calendar month in zone.
func Monthly(count int, zone *time.Location) Limit {
	return calendarLimit(AlgorithmMonthly, count, 30*day, zone)
}

// Yearly allows count units in each calendar year in zone.
func Yearly(count int, zone *time.Location) Limit {
	return calendarLimit(AlgorithmYearly, count, 365*day, zone)
}

func calendarLimit(a Algorithm, count int, nominal time.Duration, zone *time.Location) Limit {
	l := newLimit(a, count, nominal)
	l.zone = zone
	return l
}

// StartingAt returns a calendar limit that restarts on each anniversary of t, at its
// time of day in the limit's zone. A month that starts on 31 January restarts on 28
// February, and then on 31 March. Where the clocks skip that time, it restarts as
// they jump; where they repeat it, the first time.
//
// The time is no part of a counter's identity: a window that is open keeps its end.
func (l Limit) StartingAt(t time.Time) Limit {
	l.anchor, l.hasAnchor = reading(t.In(cmp.Or(l.zone, time.UTC))).UnixMicro(), true
	return l
}

// Unlimited lets everything pass and counts nothing. It is for the callers to
// whom a layer's limit does not apply, and never reaches a store.
func Unlimited() Limit {
	return newLimit(AlgorithmUnlimited, 0, 0)
}

// WithCount returns the same limit with another count.
func (l Limit) WithCount(count int) Limit {
	l.count = int64(count)
	return l
}

// WithBurst returns a token bucket that holds burst units.
func (l Limit) WithBurst(burst int) Limit {
	l.burst, l.hasBurst = int64(burst), true
	return l
}

// WithLease returns an in-flight limit whose slots outlive a crashed process
// by at most lease, which is at least a second. The lease is the limit's period.
func (l Limit) WithLease(lease time.Duration) Limit {
	l.period, l.misleased = micros(lease), l.algorithm != AlgorithmInFlight
	return l
}

// WithLockout returns a limit that, once a key exceeds it, refuses that key
// for d, or until the limit itself has room again if that is later. Refusals
// do not extend a lockout, and charges that may yet be refunded do not start one.
func (l Limit) WithLockout(d time.Duration) Limit {
	l.lockout = micros(d)
	return l
}

// WithTolerance returns a limit that each process may decide by itself, and report
// to a remote store within about 10 ms. A process holds at most units of a counter that
// the store has not confirmed, so p processes pass at most the limit plus p × units.
//
// It saves the round trip only for a request whose limits all have one. It is not for
// a limit with a lockout, or an in-flight limit. The memory store ignores it. Units may
// be more than the count, up to [MaxCount], and 0 means no tolerance.
func (l Limit) WithTolerance(units int) Limit {
	l.tolerance = int32(min(max(units, math.MinInt32), math.MaxInt32))
	return l
}

// Algorithm returns how the limit counts.
func (k kind) Algorithm() Algorithm { return k.algorithm }

// Count returns the units allowed in a period.
func (l Limit) Count() int { return int(l.count) }

// Burst returns the most units that can pass at once: the count, except in a
// token bucket that was given a burst.
func (l Limit) Burst() int { return int(l.capacity()) }

// Period returns the period, rounded up to a microsecond. For a calendar limit it is
// nominal (1, 7, 30 or 365 days), and for an in-flight limit it is the lease.
func (k kind) Period() time.Duration { return duration(k.period) }

// Lockout returns the time given to [Limit.WithLockout], or 0.
func (l Limit) Lockout() time.Duration { return duration(l.lockout) }

// Tolerance returns the units given to [Limit.WithTolerance], or 0.
func (k kind) Tolerance() int { return int(k.tolerance) }

// Zone returns the time zone of a calendar limit, or nil.
func (l Limit) Zone() *time.Location { return l.zone }

// String describes the limit for people: "100 per 1m (token bucket, burst 20)".
func (l Limit) String() string {
	var notes []string
	text := fmt.Sprintf("%d per %s", l.count, compact(l.Period()))
	switch {
	case l.family() == 0:
		return l.algorithm.String()
	case l.HasSlots():
		text = fmt.Sprintf("%d in flight", l.count)
	case l.ofCalendar():
		text, notes = fmt.Sprintf("%d per calendar %s", l.count, traitsOf[l.algorithm].unit), []string{l.zone.String()}
	default:
		notes = []string{l.algorithm.String()}
	}
	if l.hasAnchor {
		notes = append(notes, "starting "+l.anchorReading().Format(readingLayout))
	}
	if l.hasBurst {
		notes = append(notes, fmt.Sprintf("burst %d", l.burst))
	}
	if l.lockout != 0 {
		notes = append(notes, "lockout "+compact(l.Lockout()))
	}
	if l.tolerance != 0 {
		notes = append(notes, fmt.Sprintf("tolerance %d", l.tolerance))
	}
	if len(notes) == 0 {
		return text
	}
	return text + " (" + strings.Join(notes, ", ") + ")"
}

// compact writes 1h where Duration.String writes 1h0m0s.
func compact(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
