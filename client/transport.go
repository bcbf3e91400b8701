package client

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"
)

// A Transport paces and retries requests. It is safe for concurrent use, and
// must be shared: it can only pace the requests that it sees. It keeps no
// goroutine and needs no closing. Make one with [New].
type Transport struct {
	config Config
	fault  error
	lines  *lines
	seed   uint64 // for the hashes of paths
}

// New returns a transport. If config is invalid, every request fails with an
// error that says why.
func New(config Config) *Transport {
	t := &Transport{config: config, fault: config.validate(), seed: rand.Uint64()}
	t.config.Attempts = cmp.Or(config.Attempts, defaultAttempts)
	t.config.MaxWait = cmp.Or(config.MaxWait, defaultMaxWait)
	t.config.FirstWait = cmp.Or(config.FirstWait, defaultFirstWait)
	if config.Group == nil {
		t.config.Group = Credential
	}
	t.lines = newLines(&t.config)
	return t
}

// RoundTrip sends r when the rate limit allows, as often as it takes and is
// safe. It returns the last attempt's response or error.
//
// If the context ends during a wait, the error is its cause. If the wait for
// the first attempt is certain to outlast the deadline, RoundTrip returns at
// once, with an error that wraps [context.DeadlineExceeded]. If that wait is
// longer than [Config.MaxWait], the error is a [*SpentError].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	switch {
	case t.fault != nil:
		return nil, unsent(r, t.fault)
	case r.URL == nil:
		return nil, unsent(r, errors.New("client: the request has no URL"))
	}
	now := time.Now()
	c := call{Transport: t, line: t.lines.get(r.URL.Host, t.config.Group(r)), attempt: 1}
	c.claim = claim{address: addressOf(t.seed, r), cost: costOf(r.Context()), started: now}
	resp, err := c.try(r, now)
	for c.worthRepeating(r, err) {
		if r = rewound(r); r == nil {
			break
		}
		release(resp)
		c.attempt++
		next, nextErr := c.try(r, time.Now())
		if is[deadlineError](nextErr) || is[*SpentError](nextErr) { // the wait has grown, or the pace adds to it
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
