package client_test

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/client"
)

const ms = time.Millisecond

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A reply is one step of a script.
type reply struct {
	status int // 0 means 200
	header []string
	body   string // empty means "text"
	err    error
	after  time.Duration
}

func refusal(retryAfter string) reply {
	return reply{status: http.StatusTooManyRequests, header: []string{"Retry-After", retryAfter}}
}

// quota leaves out a negative reset.
func quota(limit, remaining, reset int) reply {
	header := []string{"X-RateLimit-Limit", strconv.Itoa(limit), "X-RateLimit-Remaining", strconv.Itoa(remaining)}
	if reset >= 0 {
		header = append(header, "X-RateLimit-Reset", strconv.Itoa(reset))
	}
	return reply{header: header}
}

func gitHub(resource string, limit, remaining, reset int) reply {
	return quota(limit, remaining, reset).with("X-RateLimit-Resource", resource)
}

func (r reply) with(header ...string) reply {
	r.header = slices.Concat(r.header, header)
	return r
}

func (r reply) saying(status int, body string) reply {
	r.status, r.body = status, body
	return r
}

func (r reply) taking(d time.Duration) reply {
	r.after = d
	return r
}

// A script is a server on fake time that gives its replies in order, and the
// last one for ever.
type script struct {
	*client.Transport
	start time.Time

	mu       sync.Mutex
	replies  []reply
	arrivals []time.Duration
	paths    []string
	bodies   []string
	waits    []client.Wait
}

func play(config client.Config, replies ...reply) *script {
	s := &script{start: time.Now(), replies: replies}
	config.Base = roundTripFunc(s.answer)
	config.OnWait = func(w client.Wait) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.waits = append(s.waits, w)
	}
	s.Transport = client.New(config)
	return s
}

func exact() client.Config { return client.Config{NoJitter: true} }

func (s *script) answer(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
		r.Body.Close()
	}
	s.mu.Lock()
	next := s.replies[min(len(s.arrivals), len(s.replies)-1)]
	s.arrivals, s.paths, s.bodies = append(s.arrivals, s.elapsed()), append(s.paths, r.URL.Path), append(s.bodies, string(body))
	s.mu.Unlock()

	time.Sleep(next.after)
	if next.err != nil {
		return nil, next.err
	}
	resp := &http.Response{StatusCode: cmp.Or(next.status, http.StatusOK), Header: http.Header{}, Body: io.NopCloser(strings.NewReader(cmp.Or(next.body, "text")))}
	for pair := range slices.Chunk(next.header, 2) {
		resp.Header.Set(pair[0], pair[1])
	}
	return resp, nil
}

func (s *script) elapsed() time.Duration { return time.Since(s.start) }

func (s *script) send(r *http.Request) (status int, err error) { return statusOf(s, r) }

func statusOf(transport http.RoundTripper, r *http.Request) (int, error) {
	resp, err := transport.RoundTrip(r)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

// launch sends n requests at once, and returns a function that waits for them.
func (s *script) launch(t *testing.T, n int) (wait func()) {
	var wg sync.WaitGroup
	for range n {
		r := plainGet(t)
		wg.Go(func() { _, _ = s.send(r) })
	}
	return wg.Wait
}

func (s *script) get(t *testing.T, n int) { s.launch(t, n)() }

func newRequest(t *testing.T, method, url string, body io.Reader) *http.Request {
	r, err := http.NewRequestWithContext(t.Context(), method, url, body)
	require.NoError(t, err)
	return r
}

func plainGet(t *testing.T) *http.Request {
	return newRequest(t, http.MethodGet, "http://api.test/", nil)
}

func within(t *testing.T, timeout time.Duration, r *http.Request) *http.Request {
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	t.Cleanup(cancel)
	return r.WithContext(ctx)
}

func seconds(all ...float64) []time.Duration {
	durations := make([]time.Duration, len(all))
	for i, s := range all {
		durations[i] = time.Duration(s * float64(time.Second)).Round(ms)
	}
	return durations
}

// A stream is a body that cannot be rewound.
type stream struct {
	io.Reader
	closed bool
}

func (s *stream) Close() error {
	s.closed = true
	return nil
}
