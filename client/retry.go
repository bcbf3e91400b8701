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

	"github.com/ratelayer/ratelayer/headers"
)

const (
	firstBackoff = time.Second
	mostJitter   = time.Second

	// A body is read before a retry so that its connection can be used again, but
	// not at any price.
	drainBytes = 64 << 10
	drainTime  = time.Second
)

// retryWait returns how long to wait after the given attempt, or false if no
// wait that the transport would make can help.
func (c *Config) retryWait(attempt, status int, q *headers.Quota) (time.Duration, bool) {
	refused := status == http.StatusTooManyRequests
	if attempt == c.Attempts {
		attempt = 1 // only other requests will wait, and their backoff has yet to start
	}
	wait := min(firstBackoff<<min(attempt-1, 30), c.MaxWait)
	switch {
	case q.RetryAfter > 0 && (refused || status == http.StatusServiceUnavailable):
		wait = q.RetryAfter
	case refused && q.HasLimit && q.Limit == 0 && !q.HasReset: // nothing ever passes
		return 0, false
	case refused && q.HasRemaining && q.Remaining == 0 && q.Reset > c.MaxWait:
		return 0, false
	}
	if wait > c.MaxWait {
		return 0, false
	}
	if !c.NoJitter {
		wait += rand.N(min(wait/4, mostJitter, c.MaxWait-wait) + 1)
	}
	return wait, true
}

// mayRepeat reports whether sending r again is safe, and could end differently.
func (c *Config) mayRepeat(r *http.Request, status int, err error) bool {
	switch status {
	case http.StatusTooManyRequests:
		return true
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
	default:
		if err == nil || permanent(err) {
			return false
		}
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
