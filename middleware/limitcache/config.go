package limitcache

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// Config configures a [Cache]. The zero value works, and no field may be negative.
type Config struct {
	// RefreshAfter is the age at which a request starts a value's refresh. That
	// request still gets the old value. 0 means a minute.
	RefreshAfter time.Duration
	// RetryAfter is the time from a failed lookup until its key may be tried again.
	// 0 means 5 seconds.
	RetryAfter time.Duration
	// MaxWait is how long requests wait for the lookup of a key that has no value
	// yet. The lookup goes on without them. 0 means 250 ms.
	MaxWait time.Duration
	// Timeout ends a lookup's context. 0 means 5 seconds.
	Timeout time.Duration

	// MaxKeys is the most values that are kept; the least recently used goes first.
	// As many keys without a value are remembered apart, so that made-up keys cannot
	// push out a customer's plan. 0 means 100,000.
	MaxKeys int
	// MaxLookups is the most lookups under way at once. 0 means 64.
	MaxLookups int

	// Logger hears of failed lookups, at most once a minute. It is never given a key,
	// nor the text of a lookup's error, which may quote one. Nil means slog.Default().
	Logger *slog.Logger
}

func (c *Config) validate() error {
	return errors.Join(
		notNegative("RefreshAfter", c.RefreshAfter),
		notNegative("RetryAfter", c.RetryAfter),
		notNegative("MaxWait", c.MaxWait),
		notNegative("Timeout", c.Timeout),
		notNegative("MaxKeys", c.MaxKeys),
		notNegative("MaxLookups", c.MaxLookups),
	)
}

func notNegative[T int | time.Duration](field string, value T) error {
	if value < 0 {
		return fmt.Errorf("limitcache: %s is %v; give a positive value, or 0 for the default", field, value)
	}
	return nil
}

func (c *Config) setDefaults() {
	c.RefreshAfter = cmp.Or(c.RefreshAfter, time.Minute)
	c.RetryAfter = cmp.Or(c.RetryAfter, 5*time.Second)
	c.MaxWait = cmp.Or(c.MaxWait, 250*time.Millisecond)
	c.Timeout = cmp.Or(c.Timeout, 5*time.Second)
	c.MaxKeys = cmp.Or(c.MaxKeys, 100_000)
	c.MaxLookups = cmp.Or(c.MaxLookups, 64)
}
