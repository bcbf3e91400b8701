package client

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	firstBackoff = time.Second
	mostJitter   = time.Second

	// A body is read before a retry so that its connection can be used again, but
	// not at any price.
	drainBytes = 64 << 10
	drainTime  = time.Second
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

// rewound returns a request like r whose body is unread, or nil if there is no
// way to get the body again.
func rewound(r *http.Request) *http.Request {
	if r.Body == nil || r.Body == http.NoBody {
		return r
	}
	if r.GetBody == nil {
		return nil
	}
	body, err := r.GetBody()
	if err != nil {
		return nil
	}
	again := *r
	again.Body = body
	return &again
}

// release frees the connection of a response that is about to be retried. What
// could be read of its body stays readable, in case the retry cannot be sent.
func release(resp *http.Response) {
	if resp == nil || resp.Body == nil {
		return
	}
	body := resp.Body
	giveUp := time.AfterFunc(drainTime, func() { body.Close() })
	text, err := io.ReadAll(io.LimitReader(body, drainBytes))
	if giveUp.Stop() {
		body.Close()
	}
	var kept io.Reader = bytes.NewReader(text)
	if err != nil || len(text) == drainBytes {
		kept = io.MultiReader(kept, cutShort{})
	}
	resp.Body = io.NopCloser(kept)
}

type cutShort struct{}

func (cutShort) Read([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }
