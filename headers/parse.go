package headers

import (
	"net/http"
	"strings"
	"time"
)

// A Quota is what a response says about one of the caller's rate limits. Each
// Has field reports that its namesake was present and well formed, so the zero
// value says nothing.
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

	// Name is what the server calls the quota, such as GitHub's "search".
	Name string
	// Unit is what the quota counts.
	Unit Unit
	// Window is the longest that a spent unit takes to come back. It is given
	// only by servers that send no Reset.
	Window time.Duration
	// Steady reports that units come back a few at a time and at an even rate,
	// until the quota is whole at Reset.
	Steady bool
	// PerResource reports that there is a quota of this Name for each value of
	// the first ID in the path, as there is for each Discord channel.
	PerResource bool
}

// A Unit is what a quota counts.
type Unit uint8

const (
	// Unstated is the unit of most quotas. Usually each request costs 1.
	Unstated Unit = iota
	// Requests cost 1 each, whatever their size.
	Requests
	// Tokens are a language model's input and output tokens together.
	Tokens
	// InputTokens are the tokens of a prompt.
	InputTokens
	// OutputTokens are the tokens that a model generates.
	OutputTokens
)

// Parse reads the rate limit fields of a response that arrived at now.
//
// It knows every [Dialect], the X-Rate-Limit-* spelling, the RateLimit field of
// IETF drafts 7 and 12, and the fields of GitHub, OpenAI, Anthropic, Discord,
// Shopify and HubSpot. Reset may be seconds from now, a duration such as 6m0s,
// Unix seconds, Unix milliseconds or a date. Retry-After may be seconds or a
// date, and Retry-After-Ms overrules it. Points in time are measured against
// the response's Date, so that a skewed clock does no harm; now stands in for a
// Date that is missing.
//
// Of several quotas, Parse returns the one with the least remaining, then the
// latest Reset. Malformed fields are ignored, and so is a quota of bytes. The
// keys of h must be canonical, as net/http leaves them.
func Parse(h http.Header, now time.Time) Quota {
	p := parser{header: h, now: now}
	q := p.tightest(spellings)
	q.RetryAfter, q.HasRetryAfter = p.retryAfter()
	return q
}

// ParseAll is [Parse] for every quota that the response describes. A quota that
// only RateLimit-Policy lists has a Name and no Remaining. RetryAfter belongs to
// no one quota, and is left out.
func ParseAll(h http.Header, now time.Time) []Quota {
	var all []Quota
	p := parser{header: h, now: now}
	p.each(spellings, func(q Quota) { all = append(all, q) })
	return p.appendPolicies(all)
}

// ParseCounts is [Parse] for a caller who needs no times, which are most of the
// work. It fills in only Limit and Remaining, and only if there is a Remaining.
func ParseCounts(h http.Header) Quota {
	var least counts
	consider := func(c counts) {
		if c.hasRemaining && (!least.hasRemaining || c.remaining < least.remaining || c.remaining == least.remaining && c.limit > least.limit) {
			least = c
		}
	}
	// One pass over the fields is quicker than a lookup for each spelling.
	for name, values := range h {
		if s := spellingWithCount(name); s != nil && len(values) > 0 && !s.voidIn(h) {
			consider(s.counts(h, values[0]))
		} else if name == ietfQuota {
			p := parser{header: h}
			p.structuredField(func(_ string, c counts, _ string) { consider(c) })
		}
	}
	return least.quota()
}

type parser struct {
	header http.Header
	now    time.Time
}

// each calls found for each quota that is in one of the given spellings, or in
// the RateLimit field.
func (p *parser) each(known []spelling, found func(Quota)) {
	for i := range known {
		if q := p.separateFields(&known[i]); q.HasLimit || q.HasRemaining || q.HasReset {
			found(q)
		}
	}
	p.structuredField(func(name string, c counts, reset string) {
		q := c.quota()
		q.Name = name
		if q.Reset, q.Date, q.HasReset = p.reset(reset); q.HasLimit || q.HasRemaining || q.HasReset {
			found(q)
		}
	})
}

func (p *parser) tightest(known []spelling) (tightest Quota) {
	p.each(known, func(q Quota) {
		if q.tighterThan(&tightest) {
			tightest = q
		}
	})
	return tightest
}

// separateFields reads a quota that has a field for each figure.
func (p *parser) separateFields(s *spelling) Quota {
	if s.voidIn(p.header) {
		return Quota{}
	}
	q := s.counts(p.header, first(p.header, s.count)).quota()
	for _, name := range s.resets {
		if !q.HasReset {
			q.Reset, q.Date, q.HasReset = p.reset(strings.TrimSpace(first(p.header, name)))
		}
	}
	q.Unit, q.Steady, q.Window = s.unit, s.steady, s.window
	if window, ok := parseMillis(first(p.header, s.windowMillis)); ok {
		q.Window = window
	}
	for _, n := range s.names {
		if name := strings.TrimSpace(first(p.header, n.field)); name != "" {
			q.Name, q.PerResource = name, n.perResource
		}
	}
	return q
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
