package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/internal/testkit/bulktest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func runJob(ctx context.Context, t *testing.T, base http.RoundTripper, args ...string) (output string, err error) {
	j, err := parseJob(args, io.Discard)
	require.NoError(t, err)
	var text strings.Builder
	err = j.run(ctx, base, &text, &text)
	return text.String(), err
}

func thirtyAMinute(t *testing.T) http.RoundTripper {
	mw, err := middleware.New(middleware.Config{
		Headers: headers.Config{Reset: headers.ResetUnixOnRefusal},
		Layers:  []middleware.Layer{{Name: "all", Limit: limiter.FixedWindow(30, time.Minute)}},
	})
	require.NoError(t, err)
	return bulktest.NewNetwork(mw.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.Header.Get("X-API-Key") != "secret" || r.Method == http.MethodPost && string(body) != "{}" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})), 1)
}

func TestJobReportsProgressAndSummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		output, err := runJob(t.Context(), t, thirtyAMinute(t), "-n", "70", "-method", "POST", "-body", "{}", "-H", "X-API-Key: secret", "http://api.test/")
		require.NoError(t, err)
		assert.Contains(t, output, "\r30/70 calls, 1 refused, 45 s")
		assert.Regexp(t, `\ncalls: 70 of 70 succeeded and 0 failed, in 2m.*\nwaits: [1-9]\d+, for \d+m.*\n429s:  2\n$`, output)
	})
}

func TestJobStopsWhenInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Second, cancel)
		output, err := runJob(ctx, t, thirtyAMinute(t), "-H", "X-API-Key: secret", "http://api.test/")
		require.ErrorIs(t, err, context.Canceled)
		assert.Contains(t, output, "calls: 30 of 250 succeeded and 0 failed, in 10s")
	})
}

func TestJobStopsAtAFailureAndKeepsTheKeyPrivate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		output, err := runJob(t.Context(), t, thirtyAMinute(t), "-workers", "1", "http://api.test/?apiKey=secret")
		require.EqualError(t, err, "the server answered 401 Unauthorized")
		assert.Contains(t, output, "calls: 0 of 250 succeeded and 1 failed")
	})

	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	output, err := runJob(t.Context(), t, server.Client().Transport, "-n", "1", "-method", "POST", server.URL+"/?apiKey=secret")
	require.Error(t, err)
	assert.NotContains(t, output+err.Error(), "secret")
}

func TestBadArguments(t *testing.T) {
	for want, args := range map[string][]string{
		"URL":             {},
		"http or https":   {"api.test/?apiKey=secret"},
		"one http":        {"http://api.test/%zz?apiKey=secret"},
		"after the flags": {"http://api.test/", "-n", "1"},
		"-H":              {"-H", "Bearer secret", "http://api.test/"},
		"-workers":        {"-workers", "0", "http://api.test/"},
	} {
		var usage strings.Builder
		_, err := parseJob(args, &usage)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, usage.String()+err.Error(), "secret")
	}
}
