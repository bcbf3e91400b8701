package client_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/client"
)

func TestSlowBodyOfAPlain403ReachesTheCallerWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rest := strings.Repeat("x", 2000)
		transport := client.New(client.Config{Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
			body, w := io.Pipe()
			go func() {
				_, _ = io.WriteString(w, "Resource not ")
				time.Sleep(3 * time.Second)
				_, _ = io.WriteString(w, rest)
				w.Close()
			}()
			return &http.Response{StatusCode: http.StatusForbidden, Header: http.Header{"X-Github-Request-Id": {"1"}}, Body: body}, nil
		})})
		start := time.Now()
		resp, err := transport.RoundTrip(plainGet(t))
		require.NoError(t, err)
		defer resp.Body.Close()
		assert.Equal(t, time.Second, time.Since(start))
		text, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, "Resource not "+rest, string(text))
	})
}

func TestPanicInInterpretClosesTheBody(t *testing.T) {
	body := &stream{Reader: strings.NewReader("text")}
	transport := client.New(client.Config{
		Interpret: func(*http.Response, *client.Answer) { panic("hook") },
		Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
		}),
	})
	assert.Panics(t, func() { _, _ = statusOf(transport, plainGet(t)) })
	assert.True(t, body.closed)
}
