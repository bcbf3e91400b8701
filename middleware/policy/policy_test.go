package policy_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/clientip"
	"github.com/ratelayer/ratelayer/middleware/policy"
	"github.com/ratelayer/ratelayer/store/memstore"
)

func version1(t testing.TB) string {
	data, err := os.ReadFile("testdata/version1.yaml")
	require.NoError(t, err)
	return string(data)
}

func TestVersion1KeepsItsMeaning(t *testing.T) {
	p, err := policy.Load("testdata/version1.yaml", options())
	require.NoError(t, err)
	cfg := p.Config()
	assert.Equal(t, clientip.Config{
		TrustedProxies: []string{"10.0.0.0/8", "2001:db8::/32"}, TrustUnixSocket: true, Header: "Forwarded", Hops: 2, IPv6Prefix: 56,
	}, cfg.ClientIP)
	assert.Equal(t, headers.Config{Reset: headers.ResetSeconds, MinRetryAfter: 2 * time.Second}, cfg.Headers)
	assert.Equal(t, []string{"GET /healthz", "198.51.100.0/24"}, slices.Concat(cfg.Exempt.Routes, cfg.Exempt.IPs))
	assert.True(t, cfg.Exempt.When(request("http://internal/")))

	r := request("/?folder=f", "Authorization", "Bearer hunter2", "X-Tenant", "north", "Cookie", "session=s", "Content-Type", "application/json")
	r.Body, r.ContentLength = io.NopCloser(strings.NewReader(`{"email":"A@example.com"}`)), -1
	rows, login, uploads := cfg.Layers[1], cfg.Layers[2], cfg.Layers[3]
	assert.Equal(t, []string{"hunter2", "north", "a@example.com", "1:s1:f"}, []string{rows.Key(r), rows.Scope(r), login.Key(r), uploads.Key(r)})
	assert.Equal(t, []int{7, 2}, []int{rows.Cost(r), uploads.Cost(r)})
	assert.True(t, uploads.When(r))
	assert.False(t, uploads.When(request("http://internal/")))
	for status, counts := range map[int]bool{200: false, 401: true, 402: false, 403: true, 404: true, 405: false, 500: true, 599: true, 600: false} {
		assert.Equal(t, counts, login.CountIf(status), status)
	}
	for token, want := range map[string]string{"hunter2": "2000 per calendar month (Europe/Paris)", "secret": "unlimited", "other": "77 in flight"} {
		limit, _ := rows.LimitFor(request("/", "Authorization", "Bearer "+token, "X-Tenant", "north"))
		assert.Equal(t, want, limit.String())
	}

	for i := range cfg.Layers {
		l := &cfg.Layers[i]
		l.Key, l.Scope, l.When, l.Cost, l.CountIf, l.LimitFor, l.Refuse = nil, nil, nil, nil, nil, nil, nil
	}
	assert.Equal(t, "Europe/Paris", rows.Limit.Zone().String())
	assert.Equal(t, []middleware.Layer{
		{Name: "address", Limit: limiter.SlidingWindow(300, time.Minute), Except: []string{"/static/"},
			ExceptMethods: []string{"OPTIONS"}, ChargeRefused: true, OnFailure: limiter.FailOpen},
		{Name: "rows", Limit: limiter.Monthly(1000, rows.Limit.Zone()), Routes: []string{"GET /export"},
			RequireKey: true, Settles: true, MinCount: 10, MaxCount: 5000, OnFailure: limiter.FailClosed},
		{Name: "login", Limit: limiter.SlidingLog(5, 15*time.Minute).WithLockout(time.Hour), PerIP: true, Routes: []string{"POST /login"}},
		{Name: "uploads", Limit: limiter.InFlight(4).WithLease(10 * time.Second), Methods: []string{"POST", "PUT"}, Shadow: true},
	}, cfg.Layers)
	assert.NotNil(t, p.Config().Layers[1].Key, "a change to one Config reached the policy")
}

// This fails when Config gains a field that neither a file nor Options can set.
func TestEveryConfigFieldCanBeSet(t *testing.T) {
	opts := options()
	opts.Store, opts.Observe = memstore.New(memstore.Config{}), func(*http.Request, *middleware.Decision) {}
	opts.Meter = func(*http.Request, middleware.FinalCharge) {}
	full, err := policy.Parse("p.yaml", []byte(version1(t)), opts)
	require.NoError(t, err)
	opts.ClientIP = func(*http.Request) netip.Addr { return netip.IPv6Loopback() }
	rest, err := policy.Parse("p.yaml", []byte(oneLayer("1/s", "max_delay: 500ms",
		"routes: /a", "per_route: true", "ipv4_prefix: 24", "ipv6_prefix: 48")+"headers: {dialect: draft-8}"), opts)
	require.NoError(t, err)

	set := map[string]bool{"ClientIP.Logger": true} // the middleware passes its own on
	var visit func(prefix string, v reflect.Value)
	visit = func(prefix string, v reflect.Value) {
		for field, value := range v.Fields() {
			name := prefix + field.Name
			set[name] = set[name] || !value.IsZero()
			if value.Kind() == reflect.Struct && field.Name != "Limit" {
				visit(name+".", value)
			}
		}
	}
	for _, cfg := range []middleware.Config{full.Config(), rest.Config()} {
		visit("", reflect.ValueOf(cfg))
		for _, l := range cfg.Layers {
			visit("Layer.", reflect.ValueOf(l))
		}
	}
	for name, isSet := range set {
		assert.True(t, isSet, name)
	}
}

func inUTF16(text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	return string(data)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := version1(t)
	var tree any
	require.NoError(t, yaml.Load([]byte(clean), &tree))
	asJSON, err := json.MarshalIndent(tree, "", "\t")
	require.NoError(t, err)

	for name, text := range map[string]string{
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":               "\ufeff" + clean,
		"UTF-16":            inUTF16(clean),
		"comments":          strings.ReplaceAll(clean, "\n", " # é\n"),
		"document marks":    "---\n" + clean + "---\n",
		"no version":        strings.Replace(clean, "version: 1\n", "", 1),
		"quoted values":     strings.NewReplacer(": 5000", `: "5000"`, ": true", ": 'true'", "version: 1", `version: "1"`, "401", `"401"`).Replace(clean),
		"other spellings":   strings.NewReplacer(": true", ": Yes", "max_count", "maxCount", "per_ip", "per-ip", "fail-open", "FailOpen", "[GET /export]", "GET /export").Replace(clean),
		"decimal points":    strings.NewReplacer(": 5000", ": 5000.0", ": 2000", ": 2000.0", "version: 1", "version: 1.0").Replace(clean),
		"blank description": strings.Replace(clean, "name: login\n", "name: login\n    description:\n", 1),
		"JSON with tabs":    string(asJSON),
		"JSON on Windows":   "\ufeff" + strings.NewReplacer("\n", "\r\n", "/", `\/`, "é", `\u00e9`).Replace(string(asJSON)),
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, parse(t, clean).Markdown(), parse(t, text).Markdown())
		})
	}
}

func TestJSONEscapes(t *testing.T) {
	p := parse(t, `{"layers": [{"name": "a", "limit": "1/s", "description": "\ud83d\uDE00 \\ud83d\\ude00 \\\ud83d\ude00"}]}`)
	assert.Contains(t, p.Markdown(), `| 😀 \\ud83d\\ude00 \\😀 |`)
}

func TestRegisteredNameHidesBuiltIn(t *testing.T) {
	p, err := policy.Parse("p.yaml", []byte(oneLayer("1/s", "key: bearer")), policy.Options{
		Keys: map[string]func(*http.Request) string{"bearer": func(*http.Request) string { return "mine" }},
	})
	require.NoError(t, err)
	assert.Equal(t, "mine", p.Config().Layers[0].Key(request("/")))
}

func TestRefusals(t *testing.T) {
	for refuse, want := range map[string]string{
		`{body: {wait: 1, why: [busy]}}`:                      `429 application/json {"wait":1,"why":["busy"]}`,
		`{body: '{"b": 1, "a": 2}'}`:                          `429 application/json {"b": 1, "a": 2}`,
		`{status: 503, content_type: text/plain, body: Slow}`: `503 text/plain Slow`,
		`problem-details`:                                     `429 application/problem+json {"type":"https://iana.org/`,
	} {
		mw := newMiddleware(t, oneLayer("0/s", "key: query:k", "require_key: true", "refuse: "+refuse))
		w := serve(mw, request("/?k=1"))
		assert.Contains(t, fmt.Sprint(w.Code, " ", w.Header().Get("Content-Type"), " ", w.Body), want)
		w = serve(mw, request("/"))
		assert.Equal(t, http.StatusBadRequest, w.Code)
		assert.Contains(t, w.Body.String(), "Bad Request")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(version1(f))
	f.Add(`{"layers": [{"name": "a", "limit": "1/s", "overrides": [{"caller": "10.0.0.0/8", "limit": 2}]}], "refuse": {"body": {"a": [1]}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := policy.Parse("p.yaml", []byte(text), options())
		if err != nil {
			require.ErrorAs(t, err, new(*policy.Error))
			return
		}
		mw, err := middleware.New(p.Config())
		require.NoError(t, err)
		serve(mw, request("/export", "Authorization", "Bearer hunter2"))
		table, _, _ := strings.Cut(p.Markdown(), "\n\n")
		require.Len(t, strings.Split(strings.TrimSpace(table), "\n"), 2+len(p.Config().Layers))
	})
}

func TestMaxDelay(t *testing.T) {
	p := parse(t, oneLayer("10/s", "max_delay: 500 ms"))
	assert.Equal(t, 500*time.Millisecond, p.Config().Layers[0].MaxDelay)
	assert.Contains(t, p.Markdown(), "delayed by up to 500ms")
	assert.Contains(t, mistakes(t, oneLayer("10/s", "max_delay: 500")), "p.yaml:4: layers[0].max_delay")
	assert.Contains(t, mistakes(t, oneLayer("10/s", "max_delay: -1s")), "p.yaml:4: layers[0].max_delay")
}
