package client

import (
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	firstBackoff = time.Second
	mostJitter   = time.Second
)

// retryWait returns how long to wait after the given attempt. A wait that the
// server asks for may be longer than MaxWait.
func (c *Config) retryWait(attempt, status int, a *Answer) time.Duration {
	if attempt == c.Attempts {
		attempt = 1 // only other requests will wait, and their backoff has yet to start
	}
	wait := min(firstBackoff<<min(attempt-1, 30), c.MaxWait)
	switch {
	case a.RetryAfter > 0 && (a.Refused || status == http.StatusServiceUnavailable || status == statusOverloaded):
		wait = a.RetryAfter
	case a.Final:
		return 0
	}
	if !c.NoJitter && wait < c.MaxWait {
		wait += rand.N(min(wait/4, mostJitter, c.MaxWait-wait) + 1)
	}
	return wait
}

// mayRepeat reports whether sending r again is safe, and could end differently.
func (c *Config) mayRepeat(r *http.Request, refused bool, status int, err error) bool {
	switch {
	case refused, status == statusOverloaded:
		return true
	case status == http.StatusBadGateway, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
	case err == nil || permanent(err):
		return false
	}
	return c.AssumeIdempotent || idempotent(r)
}

func idempotent(r *http.Request) bool {
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return r.Header.Get("Idempotency-Key") != "" || r.Header.Get("X-Idempotency-Key") != ""
}

// permanent reports whether err comes from the request or the peer's set-up,
// so that time will not heal it.
func permanent(err error) bool {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.IsNotFound
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		// Any other TLS alert rejects our certificate or protocol.
		return op.Err.Error() != "tls: internal error"
	}
	if is[*tls.CertificateVerificationError](err) || is[tls.RecordHeaderError](err) || is[*net.AddrError](err) {
		return true
	}
	// net/http has no types for its objections to a request.
	for _, text := range [...]string{
		"unsupported protocol scheme", "http: no Host in request URL", "http: nil Request.",
		"net/http: invalid ", "http: invalid Host header", "control character in Request.URL", "ContentLength=",
	} {
		if strings.Contains(err.Error(), text) {
			return true
		}
	}
	return false
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
