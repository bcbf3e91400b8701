package failover

import (
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

const (
	refusalPlaces = 1 << 14
	versionPlaces = 1 << 10
)

// refusals remembers recent refusals by a hash of their checks. Each has one
// place, which the newest takes, so memory is bounded and nothing needs sweeping.
type refusals struct {
	longest  time.Duration
	seed     maphash.Seed
	origin   time.Time
	recalled atomic.Uint64
	places   atomic.Pointer[[refusalPlaces]atomic.Pointer[refusal]] // nil until the first refusal
	// versions count the resets and refunds of the counters that hash to each.
	// They go into a question's hash, so that a change makes it a new question.
	versions [versionPlaces]atomic.Uint32
}

// A question stands for a request's checks. The zero value is a request whose
// refusal must not be remembered.
type question struct {
	hash  uint64
	asked time.Duration // like the times of a refusal, after origin
}

type refusal struct {
	hash            uint64
	answered, until time.Duration
	results         []limiter.Result
}

func newRefusals(longest time.Duration) *refusals {
	return &refusals{longest: longest, seed: maphash.MakeSeed(), origin: time.Now()}
}

func (m *refusals) question(checks []limiter.Check) question {
	if m.longest < 0 {
		return question{}
	}
	type link struct {
		previous, counter, version uint64
		cost                       int
		limit                      limiter.Limit
	}
	var hash uint64
	for i := range checks {
		c := &checks[i]
		if c.Mode != 0 || remote.Holds(c) { // a refusal changes these, or they can clear at any moment
			return question{}
		}
		counter := m.counter(c)
		version := m.versions[counter%versionPlaces].Load()
		hash = maphash.Comparable(m.seed, link{hash, counter, uint64(version), c.Cost, c.Limit})
	}
	return question{hash, time.Since(m.origin)}
}

func (m *refusals) counter(c *limiter.Check) uint64 {
	type identity struct {
		layer, scope, key string
		ip                [16]byte
	}
	return maphash.Comparable(m.seed, identity{c.Layer, c.Scope, c.Key, c.IP.As16()})
}

// recall returns the refusal that the question got a moment ago, or nil.
func (m *refusals) recall(q question) *refusal {
	places := m.places.Load()
	if places == nil || q.hash == 0 {
		return nil
	}
	known := places[q.hash%refusalPlaces].Load()
	if known == nil || known.hash != q.hash || q.asked >= known.until {
		return nil
	}
	m.recalled.Add(1)
	return known
}

// repeat fills in results, with the waits as they are when q is asked.
func (known *refusal) repeat(q question, results []limiter.Result) {
	passed := max(q.asked-known.answered, 0).Truncate(time.Microsecond)
	for i, r := range known.results {
		r.Receipt.At += passed.Microseconds()
		r.RetryAfter, r.ResetAfter = max(r.RetryAfter-passed, 0), max(r.ResetAfter-passed, 0)
		results[i] = r
	}
}

// remember keeps the results if they refuse the request. The store decided
// between the question and the answer, so the refusal lasts from the first and
// its waits count down from the second: neither can mislead.
func (m *refusals) remember(q question, checks []limiter.Check, results []limiter.Result) {
	if q.hash == 0 || !remote.Refused(checks, results) {
		return
	}
	lasts := m.longest
	for i := range results {
		if r := &results[i]; !r.Allowed && !r.Never {
			lasts = min(lasts, r.RetryAfter)
		}
	}
	if m.places.Load() == nil {
		m.places.CompareAndSwap(nil, new([refusalPlaces]atomic.Pointer[refusal]))
	}
	m.places.Load()[q.hash%refusalPlaces].Store(&refusal{q.hash, time.Since(m.origin), q.asked + lasts, slices.Clone(results)})
}

// forget drops the refusals that involve the check's counter, including those
// whose answer is still on its way.
func (m *refusals) forget(c *limiter.Check) {
	m.versions[m.counter(c)%versionPlaces].Add(1)
}
