package main

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// output is what a gateway prints and logs.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// await returns the last group of pattern, once the output matches it.
func (o *output) await(t *testing.T, pattern string) string {
	re := regexp.MustCompile(pattern)
	require.Eventually(t, func() bool { return re.MatchString(o.String()) }, 20*time.Second, 5*time.Millisecond, pattern)
	return re.FindStringSubmatch(o.String())[re.NumSubexp()]
}

func start(t *testing.T, s settings) (url, metricsURL string, out *output) {
	s.addr, s.metricsAddr, out = "127.0.0.1:0", "127.0.0.1:0", new(output)
	done := make(chan error, 1)
	go func() { done <- run(t.Context(), s, out, slog.New(slog.NewTextHandler(out, nil))) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
	return out.await(t, `listening on (\S+)\. `), out.await(t, `url=(\S+)`), out
}

type reply struct {
	status int
	header http.Header
	body   string
}

func get(t *testing.T, url, key string) reply {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	r.Header.Set("X-API-Key", key)
	r.Header.Set("X-Forwarded-For", "203.0.113.9")
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return reply{response.StatusCode, response.Header, string(body)}
}

func writePolicy(t *testing.T, path, limit string) {
	require.NoError(t, os.WriteFile(path, []byte("layers:\n  - name: all\n    limit: "+limit+"\n...\n"), 0o600))
}

func TestBuiltInPolicyAndUpstream(t *testing.T) {
	url, metricsURL, out := start(t, settings{})
	for _, status := range []int{200, 200, 200, 429} {
		require.Equal(t, status, get(t, url+"/search", "demo-small").status)
	}
	assert.Equal(t, "240", get(t, url, "demo-large").header.Get("X-RateLimit-Limit"))
	assert.Equal(t, "300", get(t, url, "").header.Get("X-RateLimit-Limit"))
	assert.Empty(t, get(t, url+"/healthz", "demo-small").header.Get("X-RateLimit-Limit"))

	metrics, limits := get(t, metricsURL+"/metrics", "").body, get(t, metricsURL+"/limits", "").body
	_, logs, _ := strings.Cut(out.String(), "/search\n")
	assert.Contains(t, metrics, `ratelayer_decisions_total{layer="key",outcome="refused"} 1`)
	assert.Contains(t, limits, "| search | 20 per minute")
	assert.Contains(t, logs, "status=429 layer=key")
	assert.NotContains(t, metrics+limits+logs, "demo-")
}

func TestAdminPage(t *testing.T) {
	t.Setenv("ADMIN_PASSWORD", "")
	url, _, out := start(t, settings{adminAddr: "127.0.0.1:0"})
	page := out.await(t, `admin page is at (\S+)`)
	signedIn := strings.Replace(page, "//", "//on-call:"+out.await(t, `the password (\w+)`)+"@", 1)
	for _, status := range []int{200, 200, 200, 429} {
		require.Equal(t, status, get(t, url, "demo-small").status)
	}
	assert.Equal(t, http.StatusUnauthorized, get(t, page, "").status)
	shown := get(t, signedIn, "").body
	assert.Contains(t, shown, "3 per minute")
	assert.NotContains(t, shown, "demo-")

	response, err := http.Post(signedIn, "application/json", strings.NewReader(`{"action":"reset","layer":"key","key":"demo-small"}`))
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, http.StatusOK, get(t, url, "demo-small").status)
	assert.Contains(t, out.String(), "operator=on-call action=reset result=done layer=key")
}

func TestProxyAndReload(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("X-RateLimit-Remaining", "999")
		_, _ = io.WriteString(w, r.URL.Path+" for "+r.Header.Get("X-Forwarded-For"))
	}))
	defer upstream.Close()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	writePolicy(t, path, "1/day (anchored window)")
	url, metricsURL, out := start(t, settings{upstream: upstream.URL, policy: path})

	first := get(t, url+"/a", "")
	assert.Equal(t, "/a for 127.0.0.1", first.body)
	assert.Equal(t, []string{"0"}, first.header.Values("X-RateLimit-Remaining"))
	assert.Equal(t, http.StatusTooManyRequests, get(t, url, "").status)

	writePolicy(t, path, "5/day (anchored window)")
	out.await(t, "was applied")
	assert.Equal(t, "3", get(t, url, "").header.Get("X-RateLimit-Remaining"))
	assert.Contains(t, get(t, metricsURL+"/limits", "").body, "5 per 24h")
}

func TestCheck(t *testing.T) {
	var out output
	s := settings{check: true, policy: filepath.Join(t.TempDir(), "policy.yaml")}
	writePolicy(t, s.policy, "1.200/min")
	require.ErrorContains(t, run(t.Context(), s, &out, nil), "policy.yaml:3: layers[0].limit")
	assert.Empty(t, out.String())
	writePolicy(t, s.policy, "1200/min")
	require.NoError(t, run(t.Context(), s, &out, nil))
	assert.Contains(t, out.String(), "| all | 1200 per minute")
}

func TestBadFlagEndsTheGateway(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	for want, s := range map[string]settings{
		"-upstream": {addr: "127.0.0.1:0", upstream: "localhost:3000"},
		"password":  {addr: "127.0.0.1:0", upstream: "http://user:secret@127.0.0.1:3000"},
		"none.yaml": {addr: "127.0.0.1:0", policy: "none.yaml"},
		"port":      {addr: "127.0.0.1:0", metricsAddr: "127.0.0.1"},
		"invalid":   {addr: "127.0.0.1:99999", metricsAddr: "127.0.0.1:0"},
	} {
		require.ErrorContains(t, run(ctx, s, io.Discard, slog.New(slog.DiscardHandler)), want)
	}
	require.NoError(t, ctx.Err())
}

func TestNoBuiltInStandsInByAccident(t *testing.T) {
	for want, args := range map[string][]string{
		"goes after -policy": {"-check", "my.yaml"},
		"-policy is empty":   {"-check", "-policy", ""},
		"-upstream is empty": {"-upstream="},
		"-addr is empty":     {"-addr="},
	} {
		_, err := parseFlags(args)
		require.ErrorContains(t, err, want)
	}
	s, err := parseFlags([]string{"-policy", "my.yaml", "-redis="})
	require.NoError(t, err)
	assert.Equal(t, settings{addr: "127.0.0.1:8080", adminAddr: "127.0.0.1:0", policy: "my.yaml"}, s)
}
