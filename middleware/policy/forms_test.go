package policy_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// limitOf returns the limit that the response to r shows, or "" if no layer applied.
func limitOf(t *testing.T, text string, r *http.Request) string {
	t.Helper()
	return serve(newMiddleware(t, text), r).Header().Get("X-RateLimit-Limit")
}

func TestConditions(t *testing.T) {
	free, pro := request("/teams/7?v=2", "X-Plan", "free"), request("http://eu.example.com:8443/teams/8/", "X-Plan", "pro plus")
	twice := request("/teams/7", "X-Plan", "pro plus")
	twice.Header.Add("X-Plan", "free")
	for when, want := range map[string][3]bool{
		"header:X-Plan = free":                              {true, false, true},
		"header:X-Plan=pro plus":                            {false, true, true},
		`header:X-Plan = "pro plus"`:                        {false, true, true},
		"header:X-Plan != free":                             {false, true, true},
		"NOT header:X-Plan = pro plus":                      {true, false, true},
		"query:plan or header:X-Plan = free":                {true, false, true},
		"path:team = 8":                                     {false, true, false},
		"path = /teams/8":                                   {false, true, false},
		"header:Host = EU.example.com:443":                  {false, true, false},
		"header:Host = *.example.com":                       {false, true, false},
		"[has query:v, path:team = 7]":                      {true, false, false},
		"{all: [has query:v, path:team = 8]}":               {false, false, false},
		"{any: [internal, query:v = 2, path:team=8]}":       {true, true, false},
		"[path:team = 7, any: [internal, not has query:v]]": {false, false, true},
	} {
		text := oneLayer("5/min", "routes: /teams/{team}", "when: "+when)
		for i, r := range []*http.Request{free, pro, twice} {
			assert.Equal(t, want[i], limitOf(t, text, r) != "", "%s, request %d", when, i)
		}
	}
}

func TestThePageShowsNoSecretValue(t *testing.T) {
	page := parse(t, oneLayer("5/min", "when: [header:X-Plan = free, header:X-Pass = SECRET, query:a != SECRET, any: [bearer = SECRET, not query:b = SECRET]]",
		"routes: [/a, /b]", "per_route: true", "ipv4_prefix: /24", "ipv6_prefix: 48")).Markdown()
	assert.NotContains(t, page, "SECRET")
	twoLayers := oneLayer("50/min", "when: header:X-Partner = sesame") + "  - {name: b, limit: 5/min, when: header:X-Partner != sesame}"
	assert.NotContains(t, parse(t, twoLayers).Markdown(), "sesame")
	assert.Contains(t, page, "header:X-Plan = free and header:X-Pass = … and not query:a = … and (bearer = … or not query:b = …)")
	assert.Contains(t, page, "IP address, by /24 in IPv4, by /48 in IPv6, on each route apart")
}

func TestOverridesByHost(t *testing.T) {
	text := oneLayer("1/min", "key: header:Host", "overrides:",
		"- {caller: 'Big.Example.com:8443', limit: 2}", "- {caller: '*.example.com', limit: 3}", "- {caller: '*.eu.example.com', limit: 4}")
	for host, want := range map[string]string{
		"big.example.com": "2", "big.example.com:8443": "2", "a.example.com": "3", "a.b.example.com.": "3", "eu.example.com": "3",
		"a.eu.example.com": "4", "example.com": "1", "badexample.com": "1", "a.example.com.evil.test": "1",
	} {
		assert.Equal(t, want, limitOf(t, text, request("http://"+host+"/")), host)
	}
	scoped := oneLayer("1/min", "scope: header:Host", "overrides: [{scope: '*.example.com', limit: 3}]")
	assert.Equal(t, "3", limitOf(t, scoped, request("http://a.example.com/")))
}

func TestOverridesNameTheNewKeys(t *testing.T) {
	for key, caller := range map[string]string{"path:id": "042.json", "path": "/users/42/", "basic": "ann", "query:k or basic or ip": "ann"} {
		text := oneLayer("1/min", "routes: /users/{id}", "key: "+key, "overrides: [{limit: 2, caller: "+caller+"}]")
		assert.Equal(t, "2", limitOf(t, text, request("/users/42", "Authorization", "Basic YW5uOmE=")), key)
	}
}

func TestAnOverrideEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mw := newMiddleware(t, oneLayer("1/min", "key: query:k", "overrides:",
			"- {caller: [a, b], limit: 4, until: 2000-01-03}",
			"- {caller: a, limit: 2}",
			"- {caller: a, limit: 8, until: '2000-01-02T01:00:00+01:00'}",
			"- {caller: c, limit: 16, until: 1999-12-31 23:59}"))
		for _, want := range []string{"8 4 1", "4 4 1", "2 1 1"} {
			for _, pause := range []time.Duration{24*time.Hour - 1, 1} {
				var limits []string
				for _, caller := range []string{"a", "b", "c"} {
					limits = append(limits, serve(mw, request("/?k="+caller)).Header().Get("X-RateLimit-Limit"))
				}
				assert.Equal(t, want, strings.Join(limits, " "))
				time.Sleep(pause)
			}
		}
	})
}

func TestARefusalsBodyIsSentAsTyped(t *testing.T) {
	text := "x-base: &base {retry: True, code: 1}\n" + oneLayer("0/min",
		"refuse: {body: {code: 0123, since: 2027-01-02, v: 1.10, big: 12345678901234567890, hex: 0x1F, 429: ~, <<: *base, list: ['7', {}, []]}}")
	want := `{"code":"0123","since":"2027-01-02","v":1.10,"big":12345678901234567890,"hex":"0x1F","429":null,"list":["7",{},[]],"retry":true}`
	assert.Equal(t, want, serve(newMiddleware(t, text), request("/")).Body.String())
}

func TestEveryFieldHasTheGrammarOfALimit(t *testing.T) {
	cfg := parse(t, oneLayer("10k/day", "max_delay: 1 second 500 ms", "limit_for: plan", "min_count: 1_000", "max_count: 2.5M")+
		"headers: {min_retry_after: 1min}").Config()
	assert.Equal(t, []int{1000, 2_500_000}, []int{cfg.Layers[0].MinCount, cfg.Layers[0].MaxCount})
	assert.Equal(t, []time.Duration{1500 * time.Millisecond, time.Minute}, []time.Duration{cfg.Layers[0].MaxDelay, cfg.Headers.MinRetryAfter})
}

func TestAMistakenFormGetsItsLineAndTheRightSpelling(t *testing.T) {
	for field, want := range map[string]string{
		"methods: [PSOT]":                          `"PSOT" is not one known method`,
		"except: [/]":                              `"/{$}" is the root alone`,
		"per_route: true":                          "no routes to count apart",
		"ipv4_prefix: 255.255.255.0":               "as in 24",
		"ipv4_prefix: 48":                          "as in 24",
		"ipv6_prefix: 0":                           "such as 24 or 48",
		"max_delay: 3.600s":                        "ambiguous",
		"key: header:X-Forwarded-For":              "trusted_proxies under client_ip",
		"key: path:id":                             `none of the layer's routes has the wildcard "{id}"`,
		"key: path:{id}":                           `as in "path:id"`,
		"key: json:user.":                          `as in "json:user.email"`,
		"key: json:$.email":                        `as in "json:user.email"`,
		"key: ip or bearer":                        "put it last",
		"key: bearer or":                           "unknown key",
		"key: query:a || query:b":                  `write "a or b"`,
		"when: has path:id":                        `has the wildcard "{id}"`,
		"when: header:X-Plan == free":              `as in "header:X-Plan = free"`,
		"when: header:X-Size > 5":                  "= or !=",
		"when: header:X-Plan =":                    `"not has KEY"`,
		"when: header:X-Plan = free, trial":        `under "all:" or "any:"`,
		"when: query:a = 1 or query:a = 2":         `under "all:" or "any:"`,
		"when: [query:a = 1, query:a = 2]":         `under "any:"`,
		"when: {header: X-Plan = free}":            "no space after the colon",
		"when: {all: [internal], any: [internal]}": "either",
		"when: {any: []}":                          "the list is empty",
		"when: [header:A = x, header:a = y]":       `under "any:"`,
		"when: [has bearer, not has bearer]":       `under "any:"`,
		"when: [query:a != 1, query:a = 1]":        `under "any:"`,
		"when: [[[[[[[[[internal]]]]]]]]]":         "more than 8 deep",
		"when: json:admin = true":                  "a string or a whole number",
		"when: header:User-Agent = *bot*":          "only a host",
		"when: basic = ann:pw":                     "without a password",
		"key: json:users.0.email":                  "cannot be in a list",
		"key: json:users[0].email":                 "cannot be in a list",
		"when: ip = 10.0.0.1":                      `under "overrides"`,
		"when: path = search":                      `such as "/search"`,
		"when: not has everyone":                   "never holds",
		"overrides: [{caller: '::1', limit: 2, until: 01/02/2027}]":            `such as "2027-03-01"`,
		"overrides: [{caller: '${KEY}', limit: 2}]\n    key: bearer":           "the file expands none",
		"overrides: [{caller: $KEY, limit: 2}]\n    key: bearer":               "the file expands none",
		"overrides: [{caller: '{{ .Key }}', limit: 2}]\n    key: query:k":      "the file expands none",
		"overrides: [{caller: 'api-*.test', limit: 2}]\n    key: header:Host":  `"*.example.com"`,
		"overrides: [{caller: 'https://a.b', limit: 2}]\n    key: header:Host": "a host alone",
	} {
		got := mistakes(t, oneLayer("1/s", field))
		assert.Regexp(t, "^p.yaml:4: [^\n]*$", got, field)
		assert.Contains(t, got, want, field)
	}
}

func TestNoErrorEchoesMoreThanALine(t *testing.T) {
	long := strings.Repeat("x", 900_000)
	for _, field := range []string{"routes: /", "methods: ", "key: path:", "key: ", "when: ", "cost: 1", "count_if: ", "on_failure: ", "max_delay: ", ""} {
		if field == "" {
			long = "? " + long
		}
		assert.Less(t, len(mistakes(t, oneLayer("1/s", field+long))), 600, field)
	}
	for _, field := range []string{"exempt: {ips: ", "client_ip: {trusted_proxies: ", "client_ip: {trust_unix_socket: true, header: /"} {
		assert.Less(t, len(mistakes(t, oneLayer("1/s")+field+long[2:]+"}")), 600, field)
	}
}

func TestNoOddRequestBorrowsAnEscape(t *testing.T) {
	climbing := request("/search/shoes%2F..%2F..%2Fhealthz")
	assert.Equal(t, "5", limitOf(t, oneLayer("5/min", "when: path != /healthz"), climbing))
	assert.Empty(t, limitOf(t, oneLayer("5/min", "when: path != /healthz"), request("/healthz")))
	for limit, want := range map[string]string{"unlimited": "5", "6": "5", "4": "4"} {
		assert.Equal(t, want, limitOf(t, oneLayer("5/min", "key: path", "overrides: [{caller: /healthz, limit: "+limit+"}]"), climbing))
	}
	assert.Equal(t, "5", limitOf(t, oneLayer("5/min", "key: basic", "when: has basic"), request("/", "Authorization", "Basic !YW5uOnB3")))
}
