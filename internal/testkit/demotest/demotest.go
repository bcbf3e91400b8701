// Package demotest calls the example services from their tests.
package demotest

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

// A Scenario is the end-to-end tests of one service, by name.
type Scenario map[string]func(Client)

// Run runs each test on fake time, which starts on a whole minute, against a
// handler of its own.
func (s Scenario) Run(t *testing.T, build func() (http.Handler, error)) {
	for name, test := range s {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				handler, err := build()
				require.NoError(t, err)
				test(Client{T: t, Handler: handler})
			})
		})
	}
}

// A Client makes requests. Its With methods return a changed copy.
type Client struct {
	*testing.T
	Handler http.Handler

	ip, body string
	header   [][2]string
}

// WithIP makes the requests come from an IPv4 address.
func (c Client) WithIP(ip string) Client {
	c.ip = ip
	return c
}

// WithHeader adds a header to the requests.
func (c Client) WithHeader(name, value string) Client {
	c.header = append([][2]string{{name, value}}, c.header...)
	return c
}

// WithToken adds a bearer token to the requests.
func (c Client) WithToken(token string) Client {
	return c.WithHeader("Authorization", "Bearer "+token)
}

// WithBody gives the requests a body.
func (c Client) WithBody(body string) Client {
	c.body = body
	return c
}

// Do makes one request, given as "GET /path".
func (c Client) Do(request string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(c.body))
	if c.ip != "" {
		r.RemoteAddr = c.ip + ":50000"
	}
	for _, field := range c.header {
		r.Header.Add(field[0], field[1])
	}
	w := httptest.NewRecorder()
	c.Handler.ServeHTTP(w, r)
	return w
}

// Expect makes a request n times, requires status each time, and returns the
// last response.
func (c Client) Expect(n, status int, request string) (last *httptest.ResponseRecorder) {
	c.Helper()
	for i := range n {
		last = c.Do(request)
		require.Equal(c, status, last.Code, "%s, %d of %d: %s", request, i+1, n, last.Body)
	}
	return last
}

// Exhaust requires that exactly n more of a request pass, and returns the refusal.
func (c Client) Exhaust(n int, request string) *httptest.ResponseRecorder {
	c.Helper()
	c.Expect(n, http.StatusOK, request)
	return c.Expect(1, http.StatusTooManyRequests, request)
}

// Quota returns a response's rate limit headers, as "Limit=5 Remaining=4".
func Quota(w *httptest.ResponseRecorder) string {
	var fields []string
	for _, name := range []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "Retry-After"} {
		for _, value := range w.Header().Values(name) {
			fields = append(fields, strings.TrimPrefix(name, "X-RateLimit-")+"="+value)
		}
	}
	return strings.Join(fields, " ")
}
