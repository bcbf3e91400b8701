package headers

import (
	"net/http"
	"strings"
	"time"
)

// A spelling is one way to describe a quota with a field for each figure. All
// of its field names are in canonical form.
type spelling struct {
	limit string
	// count is the field that gives Remaining. If usedOfLimit is set, it reads
	// "32/40" instead, and there is no field for the limit.
	count       string
	usedOfLimit bool
	// resets are the fields that may give Reset, the most exact first.
	resets []string
	// windowMillis is the field that gives Window. Where the server's
	// documentation gives it instead, it is window.
	windowMillis string
	window       time.Duration
	names        []nameField
	// voidIf is a field which says that the response is not about this quota.
	voidIf string
	unit   Unit
	steady bool
}

type nameField struct {
	field       string
	perResource bool
}

// spellings holds every dialect that is read, except for the RateLimit field.
// docs/client.md names the source of each vendor's rows.
var spellings = []spelling{
	// The usual fields. GitHub adds Resource, and Discord adds the rest.
	{
		limit: xLimit, count: xRemaining, resets: []string{"X-Ratelimit-Reset-After", xReset},
		names:  []nameField{{field: "X-Ratelimit-Resource"}, {field: "X-Ratelimit-Bucket", perResource: true}},
		voidIf: "X-Ratelimit-Global",
	},
	{limit: "X-Rate-Limit-Limit", count: "X-Rate-Limit-Remaining", resets: []string{"X-Rate-Limit-Reset"}},
	{limit: draft6Limit, count: draft6Remaining, resets: []string{draft6Reset}},

	// OpenAI.
	bucket("X-Ratelimit-*-Requests", Requests),
	bucket("X-Ratelimit-*-Tokens", Tokens),
	bucket("X-Ratelimit-*-Project-Tokens", Tokens),

	// Anthropic.
	bucket("Anthropic-Ratelimit-Requests-*", Requests),
	bucket("Anthropic-Ratelimit-Tokens-*", Tokens),
	bucket("Anthropic-Ratelimit-Input-Tokens-*", InputTokens),
	bucket("Anthropic-Ratelimit-Output-Tokens-*", OutputTokens),

	// Shopify. A bucket of 40 leaks 2 a second, and larger plans scale both.
	{count: "X-Shopify-Shop-Api-Call-Limit", usedOfLimit: true, window: 20 * time.Second, unit: Requests, steady: true},

	// HubSpot. It still sends a quota for each second, but no longer enforces it.
	{limit: "X-Hubspot-Ratelimit-Max", count: "X-Hubspot-Ratelimit-Remaining", windowMillis: "X-Hubspot-Ratelimit-Interval-Milliseconds", unit: Requests},
	{limit: "X-Hubspot-Ratelimit-Daily", count: "X-Hubspot-Ratelimit-Daily-Remaining", unit: Requests},
}

// standardSpellings are the rows that belong to no vendor.
var standardSpellings = spellings[:3]

// byCountLength lists the spellings by the length of their count field's name.
var byCountLength = func() (index [64][]*spelling) {
	for i := range spellings {
		length := len(spellings[i].count)
		index[length] = append(index[length], &spellings[i])
	}
	return index
}()

// spellingWithCount returns the spelling whose count is in the named field, or nil.
func spellingWithCount(name string) *spelling {
	if len(name) < len(byCountLength) {
		for _, s := range byCountLength[len(name)] {
			if s.count == name {
				return s
			}
		}
	}
	return nil
}

// bucket returns the spelling of a steady quota whose fields have Limit,
// Remaining and Reset in place of the pattern's star.
func bucket(pattern string, unit Unit) spelling {
	field := func(figure string) string { return strings.Replace(pattern, "*", figure, 1) }
	return spelling{limit: field("Limit"), count: field("Remaining"), resets: []string{field("Reset")}, unit: unit, steady: true}
}

func (s *spelling) voidIn(h http.Header) bool {
	return s.voidIf != "" && strings.EqualFold(first(h, s.voidIf), "true")
}

// counts reads the limit from h, and the rest from the text of the count field.
func (s *spelling) counts(h http.Header, count string) counts {
	if !s.usedOfLimit {
		return parseCounts(first(h, s.limit), count)
	}
	used, limit, _ := strings.Cut(count, "/")
	c := parseCounts(limit, used)
	if !c.hasLimit || !c.hasRemaining {
		return counts{}
	}
	c.remaining = max(c.limit-c.remaining, 0)
	return c
}

// counts are the figures of a Quota that are quick to read.
type counts struct {
	limit, remaining       int
	hasLimit, hasRemaining bool
}

func parseCounts(limit, remaining string) (c counts) {
	c.limit, c.hasLimit = parseCount(limit)
	c.remaining, c.hasRemaining = parseCount(remaining)
	return c
}

func (c counts) quota() Quota {
	return Quota{Limit: c.limit, Remaining: c.remaining, HasLimit: c.hasLimit, HasRemaining: c.hasRemaining}
}
