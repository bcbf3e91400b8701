package client

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

const (
	defaultAttempts  = 5
	defaultMaxWait   = 5 * time.Minute
	defaultFirstWait = 500 * time.Millisecond
	longestMaxWait   = 366 * 24 * time.Hour
)

// Config holds a transport's settings. The zero value is ready to use.
type Config struct {
	// Base sends the requests. Nil means [http.DefaultTransport].
	Base http.RoundTripper

	// Attempts is the most times that a request is sent. Zero means 5, and 1
	// turns retries off.
	Attempts int
	// MaxWait caps any one wait, at 366 days or less. Zero means 5 minutes. When
	// a server asks for more, nobody waits: a request that was refused gets the
	// server's answer, and the next ones fail with a [SpentError].
	// Only a deadline caps the time that a request spends in line behind others.
	MaxWait time.Duration
	// FirstWait is how long a group's first requests wait for the very first to be
	// answered, before they go without knowing the quota. Zero means half a second.
	// Raise it if a slow server allows fewer requests than you send at once.
	FirstWait time.Duration
	// NoJitter turns off the random slack that is added to the wait for a retry.
	NoJitter bool
	// AssumeIdempotent retries every method after a 502, 503, 504 or network
	// failure, although the server may have acted on the request already.
	AssumeIdempotent bool

	// PerSecond is a fixed pace for all of the transport's requests together,
	// retries included. Zero means none.
	PerSecond float64
	// Group names the quota that a request spends on its host; requests with the
	// same host and name are paced together. Nil means [Credential]. Only a hash
	// of the name is kept.
	Group func(*http.Request) string

	// Interpret teaches the transport a dialect or a refusal that it does not know.
	// It is called with each response and what the transport has made of it, which
	// it may change. What it reads of the body is put back for the caller. It must
	// be safe for concurrent use.
	Interpret func(*http.Response, *Answer)

	// OnWait is called at the end of each wait, on the request's goroutine, so
	// it must be quick and safe for concurrent use.
	OnWait func(Wait)
}

func (c *Config) validate() error {
	var faults []error
	if c.Attempts < 0 {
		faults = append(faults, fmt.Errorf("client: Attempts: %d is negative; 1 turns retries off", c.Attempts))
	}
	if c.MaxWait < 0 || c.MaxWait > longestMaxWait {
		faults = append(faults, fmt.Errorf("client: MaxWait: %v is not between 0 and 366 days", c.MaxWait))
	}
	if c.FirstWait < 0 {
		faults = append(faults, fmt.Errorf("client: FirstWait: %v is negative", c.FirstWait))
	}
	if !(c.PerSecond >= 0) { // NaN too
		faults = append(faults, fmt.Errorf("client: PerSecond: %v is not 0 or more", c.PerSecond))
	}
	return errors.Join(faults...)
}

// A Wait is the time for which one attempt was held back. It has no path, query
// or credential, so it is safe to log.
type Wait struct {
	Method, Host string
	Reason       Reason
	Duration     time.Duration
	// Attempt is the attempt that waited, counted from 1.
	Attempt int
	// Status is that of the attempt before, or 0 if there was none or it got no
	// response.
	Status int
}

// A Reason says why a request waited.
type Reason string

const (
	// ReasonQuota means that the quota was low, spent or not yet known, or that
	// another request had been refused.
	ReasonQuota Reason = "quota"
	// ReasonPace means that only [Config.PerSecond] held the request back.
	ReasonPace Reason = "pace"
	// ReasonRetry means that the attempt before was refused or failed.
	ReasonRetry Reason = "retry"
)
