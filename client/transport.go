package client

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

// A Transport paces and retries requests. It is safe for concurrent use, and
// must be shared: it can only pace the requests that it sees. It starts no
// goroutine and needs no closing. Make one with [New].
type Transport struct {
	config Config
	fault  error
	pace   *pace // nil without PerSecond
	lines  *lines
}

// New returns a transport. If config is invalid, every request fails with an
// error that says why.
func New(config Config) *Transport {
	t := &Transport{config: config, fault: config.validate(), lines: newLines()}
	t.config.Attempts = cmp.Or(config.Attempts, defaultAttempts)
	t.config.MaxWait = cmp.Or(config.MaxWait, defaultMaxWait)
	if config.Group == nil {
		t.config.Group = Credential
	}
	if config.PerSecond > 0 {
		t.pace = newPace(config.PerSecond)
	}
	return t
}

// RoundTrip sends r when the rate limit allows, as often as it takes and is
// safe. It returns the last attempt's response or error.
//
// If the context ends during a wait, the error is its cause. If the wait for
// the first attempt is certain to outlast the deadline, RoundTrip returns at
// once, with an error that wraps [context.DeadlineExceeded].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	switch {
	case t.fault != nil:
		return nil, unsent(r, t.fault)
	case r.URL == nil:
		return nil, unsent(r, errors.New("client: the request has no URL"))
	}
	now := time.Now()
	c := call{Transport: t, line: t.lines.get(r.URL.Host, t.config.Group(r)), started: now, attempt: 1}
	resp, err := c.try(r, now)
	for c.worthRepeating(r, err) {
		if r = rewound(r); r == nil {
			break
		}
		release(resp)
		c.attempt++
		next, nextErr := c.try(r, time.Now())
		if is[deadlineError](nextErr) { // the wait has grown, or the pace adds to it
			break
		}
		resp, err = next, nextErr
	}
	return resp, err
}

// CloseIdleConnections passes [http.Client.CloseIdleConnections] on to the base
// transport.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.base().(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *Transport) base() http.RoundTripper {
	if t.config.Base == nil {
		return http.DefaultTransport
	}
	return t.config.Base
}

// unsent closes the body, as a RoundTripper must, and returns err.
func unsent(r *http.Request, err error) error {
	if r.Body != nil {
		r.Body.Close()
	}
	return err
}

// A call is one request's way through its attempts.
type call struct {
	*Transport
	line    *line
	started time.Time
	attempt int

	// From the last attempt:
	status    int
	retryAt   time.Time // zero if no retry is in question
	lineOpens time.Time
}

// try waits for the attempt's turn and makes it.
func (c *call) try(r *http.Request, now time.Time) (*http.Response, error) {
	ticket, reason, err := c.wait(r.Context(), now)
	c.retryAt = time.Time{}
	if err != nil {
		c.report(r, reason, time.Since(now))
		return nil, unsent(r, err)
	}
	finished := false
	defer func() {
		if !finished { // a panic
			c.finish(ticket, nil)
		}
	}()
	if reason != "" {
		c.report(r, reason, ticket.sent.Sub(now))
	}

	resp, err := c.base().RoundTrip(r)
	finished = true
	switch {
	case err != nil || resp == nil:
		c.finish(ticket, nil)
	case resp.StatusCode >= http.StatusBadRequest || !c.line.finishAtEase(ticket, headers.ParseCounts(resp.Header)):
		c.finish(ticket, resp)
	}
	return resp, err
}

// finish tells the line what became of an attempt, and works out when the next
// could follow. A nil response stands for a failure.
func (c *call) finish(t ticket, resp *http.Response) {
	o := outcome{received: time.Now(), answered: resp != nil}
	c.status = 0
	if o.answered {
		c.status = resp.StatusCode
		if !fromCache(resp) {
			o.quota = headers.Parse(resp.Header, o.received)
		}
	}
	o.failed = !o.answered || c.status >= http.StatusInternalServerError
	o.refused = c.status == http.StatusTooManyRequests
	if o.failed || o.refused {
		if wait, ok := c.config.retryWait(c.attempt, c.status, &o.quota); ok {
			o.hold, c.retryAt = wait, o.received.Add(wait)
		}
	}
	c.lineOpens = c.line.finish(t, &o, c.config.MaxWait)
}

// fromCache reports whether the response's quota is that of an earlier moment,
// and perhaps of another caller.
func fromCache(resp *http.Response) bool {
	age := resp.Header["Age"]
	return resp.StatusCode < http.StatusBadRequest && len(age) > 0 && age[0] != "0"
}

func (c *call) wait(ctx context.Context, now time.Time) (ticket, Reason, error) {
	if c.attempt == 1 {
		return c.line.enter(ctx, claim{started: c.started}, now, c.pace)
	}
	// A refusal holds the whole line, so its retry waits there and keeps its place.
	refused := c.status == http.StatusTooManyRequests
	if !refused {
		select {
		case now = <-time.After(c.retryAt.Sub(now)):
		case <-ctx.Done():
			return ticket{}, ReasonRetry, context.Cause(ctx)
		}
	}
	// From its third attempt it goes alone, or it could lose every race for the
	// little that has come back.
	t, _, err := c.line.enter(ctx, claim{started: c.started, alone: refused && c.attempt > 2}, now, c.pace)
	return t, ReasonRetry, err
}

func (c *call) report(r *http.Request, reason Reason, waited time.Duration) {
	if c.config.OnWait != nil && waited > 0 {
		c.config.OnWait(Wait{
			Method: cmp.Or(r.Method, http.MethodGet), Host: r.URL.Host,
			Reason: reason, Duration: waited, Attempt: c.attempt, Status: c.status,
		})
	}
}

func (c *call) worthRepeating(r *http.Request, err error) bool {
	if c.retryAt.IsZero() || c.attempt >= c.config.Attempts || r.Context().Err() != nil {
		return false
	}
	if deadline, ok := r.Context().Deadline(); ok && !later(c.retryAt, c.lineOpens).Before(deadline) {
		return false
	}
	return c.config.mayRepeat(r, c.status, err)
}
