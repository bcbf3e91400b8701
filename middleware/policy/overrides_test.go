package policy_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func limitHeader(t *testing.T, text string, r *http.Request) string {
	return serve(newMiddleware(t, text), r).Header().Get("X-RateLimit-Limit")
}

func TestMostSpecificOverrideWins(t *testing.T) {
	text := oneLayer("10/min", "key: query:k", "scope: query:s", "max_count: 50", "overrides:",
		"- {scope: north, limit: 1}",
		"- {caller: [erp, 007, 1e3, true], limit: 2}",
		"- {caller: erp, scope: north, limit: 3}",
		fmt.Sprintf("- {sha256: %X, scope: south, limit: 4}", sha256.Sum256([]byte("erp"))),
		"- {caller: big, limit: 900}")
	for query, want := range map[string]string{
		"k=bi&s=north": "1", "s=north": "1", "k=erp&s=west": "2", "k=erp": "2", "k=007&s=north": "2", "k=1e3": "2", "k=true": "2",
		"k=erp&s=north": "3", "k=erp&s=south": "4", "k=big": "50", "k=7": "10", "k=ERP": "10", "k=bi&s=south": "10", "": "10",
	} {
		assert.Equal(t, want, limitHeader(t, text, request("/?"+query)), query)
	}
}

func TestToleranceInLayersAndOverrides(t *testing.T) {
	p := parse(t, oneLayer("6000/min (token bucket, tolerance 50)", "key: query:k", "overrides:",
		"- {caller: count, limit: 900}",
		"- {caller: own, limit: 900 (tolerance 5)}",
		"- {caller: exact, limit: 900 (tolerance 0)}",
		"- {caller: period, limit: 900/h}"))
	layer := p.Config().Layers[0]
	assert.Equal(t, 50, layer.Limit.Tolerance())
	assert.Contains(t, p.Markdown(), "(token bucket, tolerance 50)")
	for caller, want := range map[string]int{"count": 50, "own": 5, "exact": 0, "period": 0} {
		limit, ok := layer.LimitFor(request("/?k=" + caller))
		require.True(t, ok)
		assert.Equal(t, want, limit.Tolerance(), caller)
	}
}

func TestOverridesByAddress(t *testing.T) {
	text := oneLayer("10/min", "overrides:",
		"- {caller: 203.0.113.9, limit: 1}",
		"- {caller: [203.0.0.0/16, '2001:db8::/48'], limit: 2}",
		"- {caller: 203.0.113.0/24, limit: unlimited}") + "client_ip: {trusted_proxies: 192.0.2.1}"
	for addr, want := range map[string]string{
		"203.0.113.9": "1", "::ffff:203.0.113.9": "1", "203.0.1.1": "2", "2001:db8::5": "2", "203.0.113.8": "", "198.51.100.1": "10", "2001:db9::": "10",
	} {
		assert.Equal(t, want, limitHeader(t, text, request("/", "X-Forwarded-For", addr)), addr)
	}
	untrusted := request("/", "X-Forwarded-For", "203.0.113.8")
	untrusted.RemoteAddr = "198.51.100.1:1"
	assert.Equal(t, "10", limitHeader(t, text, untrusted))
}

func TestOverrideIsSpelledLikeItsKey(t *testing.T) {
	r := request("/", "Content-Type", "application/json")
	r.Body, r.ContentLength = io.NopCloser(strings.NewReader(`{"email":"ZOÉ@example.com"}`)), -1
	assert.Equal(t, "1", limitHeader(t, oneLayer("10/min", "key: json:email", "overrides: [{caller: Zoé@Example.com, limit: 1}]"), r))
	assert.Equal(t, "1", limitHeader(t, oneLayer("10/min", "key: header:host", "overrides: [{caller: Example.com, limit: 1}]"), r))
}

// manyOverrides gives the callers 0 to n-1 a limit of 999,999,999 a millisecond.
func manyOverrides(n int, digests bool) string {
	fields := []string{"key: header:X-API-Key", "overrides:"}
	for i := range n {
		field, name := "caller", callerKey(i)
		if digests {
			field, name = "sha256", fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
		}
		fields = append(fields, fmt.Sprintf("- {%s: %s, limit: 999999999}", field, name))
	}
	return oneLayer("0/ms (fixed window)", fields...)
}

func callerKey(i int) string { return fmt.Sprintf("sk_live_%024d", i) }

func TestTenThousandOverridesFitAndAllocateNothing(t *testing.T) {
	for _, digests := range []bool{false, true} {
		limitFor := parse(t, manyOverrides(10_000, digests)).Config().Layers[0].LimitFor
		for caller, want := range map[int]bool{0: true, 9999: true, 10_000: false} {
			r, found := request("/", "X-API-Key", callerKey(caller)), !want
			assert.Zero(t, testing.AllocsPerRun(100, func() { _, found = limitFor(r) }))
			assert.Equal(t, want, found)
		}
	}
}

// BenchmarkOverrides serves the same ten callers, whatever the number of overrides.
func BenchmarkOverrides(b *testing.B) {
	for _, digests := range []bool{false, true} {
		for _, n := range []int{10, 10_000} {
			b.Run(fmt.Sprintf("digests=%t/overrides=%d", digests, n), func(b *testing.B) {
				served := 0
				handler := newMiddleware(b, manyOverrides(n, digests)).Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served++ }))
				var requests [10]*http.Request
				for i := range requests {
					requests[i] = request("/", "X-API-Key", callerKey(i*n/len(requests)))
				}
				w := httptest.NewRecorder()
				runtime.GC() // of what parsing left
				for b.Loop() {
					clear(w.Header())
					handler.ServeHTTP(w, requests[served%len(requests)])
				}
				require.Equal(b, b.N, served) // the layer's own limit is 0
			})
		}
	}
}

func BenchmarkParse(b *testing.B) {
	text := manyOverrides(10_000, true)
	for b.Loop() {
		parse(b, text)
	}
}

func TestOverridesOfCredentials(t *testing.T) {
	text := oneLayer("10/min", "key: header:Authorization", "overrides:",
		"- {caller: 'token abc', limit: 1}",
		fmt.Sprintf("- {sha256: %x, limit: 2}", sha256.Sum256([]byte("token def"))))
	for sent, want := range map[string]string{"token abc": "1", "TOKEN abc": "1", "token def": "2", "token ghi": "10"} {
		assert.Equal(t, want, limitHeader(t, text, request("/", "Authorization", sent)), sent)
	}
}

func TestAnUnlimitedAddressDoesNotCoverThoseItForwardsFor(t *testing.T) {
	text := oneLayer("10/min", "overrides: [{caller: 192.0.2.0/24, limit: unlimited}]")
	assert.Empty(t, limitHeader(t, text, request("/")))
	assert.Equal(t, "10", limitHeader(t, text, request("/", "X-Forwarded-For", "203.0.113.9")))
}

func TestAKeyThatIsSentTwiceStillMeetsHas(t *testing.T) {
	text := oneLayer("10/min", "key: query:k", "when: has query:k")
	assert.Empty(t, limitHeader(t, text, request("/")))
	assert.Equal(t, "10", limitHeader(t, text, request("/?k=a&k=b")))
}
