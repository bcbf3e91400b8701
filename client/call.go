package client

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

// A call is one request's way through its attempts.
type call struct {
	*Transport
	line    *line
	claim   claim
	attempt int

	// From the last attempt:
	status    int
	refusedBy *hold     // nil if it was not refused
	retryAt   time.Time // zero if no retry is in question
}

// try waits for the attempt's turn and makes it.
func (c *call) try(r *http.Request, now time.Time) (*http.Response, error) {
	var t ticket
	reason, err := c.wait(r.Context(), now, &t)
	c.retryAt = time.Time{}
	if err != nil {
		c.report(r, reason, time.Since(now))
		return nil, unsent(r, err)
	}
	finished := false
	defer func() {
		if !finished { // a panic, in the base transport or in a hook
			c.line.finish(&t, &outcome{received: time.Now(), failed: true, abandoned: true})
		}
	}()
	if reason != "" {
		c.report(r, reason, t.sent.Sub(now))
	}

	resp, err := c.base().RoundTrip(r)
	switch {
	case err != nil || resp == nil:
		c.finish(r, &t, nil)
	case !c.finishAtEase(&t, resp):
		c.finish(r, &t, resp)
	}
	finished = true
	return resp, err
}

// finishAtEase is finish for a success with ample quota, whose times need not be read.
func (c *call) finishAtEase(t *ticket, resp *http.Response) bool {
	if resp.StatusCode >= http.StatusBadRequest || c.config.Interpret != nil {
		return false
	}
	counts := headers.ParseCounts(resp.Header)
	return c.line.finishAtEase(t, &counts)
}

// finish tells the line what became of an attempt, and works out when the next
// could follow. A nil response stands for a failure.
func (c *call) finish(r *http.Request, t *ticket, resp *http.Response) {
	o := outcome{received: time.Now(), answered: resp != nil}
	c.status = 0
	if o.answered {
		unannounced := unannouncedLimitOf(resp.Header)
		c.status, o.stretch = resp.StatusCode, unannounced.stretch
		o.Answer = c.config.interpret(resp, &unannounced, o.received)
	}
	o.failed = !o.Refused && (!o.answered || c.status >= http.StatusInternalServerError)
	o.abandoned = !o.answered && errors.Is(r.Context().Err(), context.Canceled)
	if o.failed || o.Refused {
		o.wait = c.config.retryWait(c.attempt, c.status, &o.Answer)
	}
	v := c.line.finish(t, &o)
	c.refusedBy = v.refusedBy
	if (o.failed || o.Refused) && !o.Final && !v.hopeless && o.wait <= c.config.MaxWait {
		c.retryAt = o.received.Add(o.wait)
		if deadline, ok := r.Context().Deadline(); ok && !later(c.retryAt, v.earliest).Before(deadline) {
			c.retryAt = time.Time{}
		}
	}
}

func (c *call) wait(ctx context.Context, now time.Time, t *ticket) (Reason, error) {
	if c.attempt == 1 {
		return c.line.enter(ctx, &c.claim, now, t)
	}
	// A refusal holds others too, so its retry waits in line and keeps its place.
	if c.refusedBy == nil {
		select {
		case now = <-time.After(c.retryAt.Sub(now)):
		case <-ctx.Done():
			return ReasonRetry, context.Cause(ctx)
		}
	}
	// From its third attempt it goes alone, or it could lose every race for the
	// little that has come back.
	if c.attempt > 2 {
		c.claim.aloneAt = c.refusedBy
	}
	_, err := c.line.enter(ctx, &c.claim, now, t)
	return ReasonRetry, err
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
	return !c.retryAt.IsZero() && c.attempt < c.config.Attempts && r.Context().Err() == nil &&
		c.config.mayRepeat(r, c.refusedBy != nil, c.status, err)
}
