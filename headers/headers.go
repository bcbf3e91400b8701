// Package headers writes and parses the HTTP fields that describe rate limits.
//
// Each dialect describes the tightest of a request's limits. Remaining is how
// many more units pass now. Reset is when the quota is whole again, except at
// a Remaining of 0 and on a refusal, when it is when the next request passes.
// All times are rounded up to whole seconds.
package headers

import (
	"time"

	"github.com/ratelayer/ratelayer/internal/fault"
	"github.com/ratelayer/ratelayer/limiter"
)

// The field names, in the canonical form that http.Header uses as its keys.
const (
	xLimit          = "X-Ratelimit-Limit"
	xRemaining      = "X-Ratelimit-Remaining"
	xReset          = "X-Ratelimit-Reset"
	draft6Limit     = "Ratelimit-Limit"
	draft6Remaining = "Ratelimit-Remaining"
	draft6Reset     = "Ratelimit-Reset"
	ietfPolicy      = "Ratelimit-Policy"
	ietfQuota       = "Ratelimit"
	retryAfter      = "Retry-After"
)

// A Dialect is a set of fields that describe a quota.
type Dialect uint8

const (
	// XRateLimit is X-RateLimit-Limit, -Remaining and -Reset. It is the default.
	XRateLimit Dialect = iota
	// Draft6 is RateLimit-Limit, -Remaining, -Reset (in seconds) and -Policy,
	// from draft 6 of the IETF's RateLimit header fields.
	Draft6
	// Draft8 is RateLimit-Policy, which lists each of the request's limits by
	// name, and RateLimit, from drafts 8 to 11.
	Draft8
	// None describes no quota. A refusal still carries Retry-After.
	None
)

// A ResetFormat is a way of writing X-RateLimit-Reset.
type ResetFormat uint8

const (
	// ResetUnix is Unix seconds. It is the default.
	ResetUnix ResetFormat = iota
	// ResetSeconds is seconds from now.
	ResetSeconds
	// ResetUnixOnRefusal is Unix seconds, sent only with a refusal.
	ResetUnixOnRefusal
)

// Config chooses the fields to write. The zero value writes X-RateLimit-Limit,
// -Remaining and -Reset in Unix seconds, and the true Retry-After.
type Config struct {
	Dialect Dialect
	// Reset applies to the XRateLimit dialect.
	Reset ResetFormat
	// MinRetryAfter is a floor for Retry-After.
	MinRetryAfter time.Duration
}

// Validate reports everything that is wrong with c, each fault led by its field.
func (c Config) Validate() error {
	var faults fault.List
	if c.Dialect > None {
		faults.Addf("Dialect", "%d is not a dialect", c.Dialect)
	}
	if c.Reset > ResetUnixOnRefusal {
		faults.Addf("Reset", "%d is not a format", c.Reset)
	} else if c.Reset != ResetUnix && c.Dialect != XRateLimit {
		faults.Addf("Reset", "only the X-RateLimit dialect has a choice of format")
	}
	if c.MinRetryAfter < 0 || c.MinRetryAfter > limiter.MaxPeriod {
		faults.Addf("MinRetryAfter", "%v is not between 0 and 366 days", c.MinRetryAfter)
	}
	return faults.Err()
}
