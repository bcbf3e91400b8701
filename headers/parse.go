package headers

import (
	"net/http"
	"strings"
	"time"
)

// A Quota is what a response says about the caller's rate limit. Each Has field
// reports that its namesake was present and well formed, so the zero value
// says nothing.
type Quota struct {
	// Limit is the size of the quota, and Remaining the units that are left.
	Limit, Remaining int
	// Reset and RetryAfter run from the arrival of the response. They are never
	// negative, and a wait too long for a Duration is the longest Duration.
	Reset, RetryAfter time.Duration

	HasLimit, HasRemaining, HasReset, HasRetryAfter bool

	// Date is the response's Date field if Reset was measured against it, and
	// otherwise zero. A Date leaves out the fraction of its second, so such a
	// Reset is up to a second too long.
	Date time.Time
}

// Parse reads the rate limit fields of a response that arrived at now.
//
// It knows every [Dialect], the X-Rate-Limit-* spelling, and the RateLimit
// field of IETF drafts 7 and 12. Reset may be seconds from now, Unix seconds,
// Unix milliseconds or a date, and Retry-After seconds or a date. Points in
// time are measured against the response's Date, so that a skewed clock does no
// harm; now stands in for a Date that is missing.
//
// Of several quotas, Parse returns the one with the least remaining, then the
// latest Reset. Malformed fields are ignored. The keys of h must be canonical,
// as net/http leaves them.
func Parse(h http.Header, now time.Time) Quota {
	p := parser{header: h, now: now}
	p.dialects()
	q := p.tightest
	q.RetryAfter, q.HasRetryAfter = p.retryAfter(strings.TrimSpace(first(h, retryAfter)))
	return q
}

// ParseCounts is [Parse] for a caller who needs no times, which are most of the
// work. It fills in only Limit and Remaining, and only if there is a Remaining.
func ParseCounts(h http.Header) Quota {
	p := parser{header: h, countsOnly: true}
	p.dialects()
	return p.tightest
}

type parser struct {
	header     http.Header
	now        time.Time
	countsOnly bool
	tightest   Quota
}

func (p *parser) dialects() {
	p.separateFields(xLimit, xRemaining, xReset)
	p.separateFields("X-Rate-Limit-Limit", "X-Rate-Limit-Remaining", "X-Rate-Limit-Reset")
	p.separateFields(draft6Limit, draft6Remaining, draft6Reset)
	if lines := p.header[ietfQuota]; len(lines) > 0 {
		p.structuredField(lines)
	}
}

// separateFields reads a dialect that has a field for each figure.
func (p *parser) separateFields(limit, remaining, reset string) {
	switch left := first(p.header, remaining); {
	case !p.countsOnly:
		p.consider(first(p.header, limit), left, first(p.header, reset))
	case left != "":
		p.consider(first(p.header, limit), left, "")
	}
}

// consider keeps the quota that the texts describe, if it is the tightest yet.
func (p *parser) consider(limit, remaining, reset string) {
	if limit == "" && remaining == "" && reset == "" {
		return
	}
	var q Quota
	q.Limit, q.HasLimit = parseCount(limit)
	q.Remaining, q.HasRemaining = parseCount(remaining)
	if !p.countsOnly {
		q.Reset, q.Date, q.HasReset = p.reset(strings.TrimSpace(reset))
	} else if !q.HasRemaining {
		return
	}
	if q.tighterThan(&p.tightest) {
		p.tightest = q
	}
}

func (q *Quota) tighterThan(other *Quota) bool {
	switch {
	case q.HasRemaining != other.HasRemaining:
		return q.HasRemaining
	case q.Remaining != other.Remaining:
		return q.Remaining < other.Remaining
	case q.HasReset != other.HasReset:
		return q.HasReset
	case q.Reset != other.Reset:
		return q.Reset > other.Reset
	}
	return q.HasLimit && !other.HasLimit
}
