package policy_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware/policy"
)

func TestAllMistakesAtOnceInFileOrder(t *testing.T) {
	got := strings.Split(mistakes(t, `layers:
  - name: a
    limit: 1.200/min
    key: heder:X-API-Key
    require_key: true
  - name: a
    limit: 5/min
    routes:
      - /fine
      - /users/:id
    max_count: 9
    rutes: [/b]
client_ip:
  trusted_proxies:
    - 10.0.0.0/8
    - 10.0.0.0/33
`), "\n")
	want := []string{
		`p.yaml:3: layers[0].limit: "1.200/min": the count is ambiguous: write 1200`,
		`p.yaml:4: layers[0].key: unknown key "heder:X-API-Key"; it can be: ip, `,
		`p.yaml:6: layers[1].name: an earlier layer has this name too`,
		`p.yaml:10: layers[1].routes[1]: `,
		`p.yaml:11: layers[1].max_count: there is no limit_for to bound`,
		`p.yaml:12: layers[1]: unknown field "rutes"; the fields here are name, `,
		`p.yaml:16: client_ip.trusted_proxies[1]: "10.0.0.0/33" `,
	}
	require.Len(t, got, len(want))
	for i := range want {
		assert.Contains(t, got[i], want[i])
	}
}

func TestEachMistakeIsReportedOnce(t *testing.T) {
	layer := func(fields ...string) string { return oneLayer("1/s", fields...) }
	for text, want := range map[string]string{
		"":                                   "p.yaml: the file is empty",
		"# nothing\n---\n":                   "p.yaml: the file is empty",
		"hello":                              "p.yaml:1: want fields",
		"version: 1":                         "p.yaml:1: layers: it is required",
		"layers: []":                         "p.yaml:1: layers: there are none",
		"layers: {a: {limit: 1/s}}":          "p.yaml:1: layers: want a list",
		"layers: [a]":                        "p.yaml:1: layers[0]: want fields",
		"layers:\n- name: a":                 "p.yaml:2: layers[0].limit: it is required",
		"layers:\n\t- name: a":               "p.yaml:2: not valid YAML or JSON: found character that cannot start any token, such as a tab",
		"version:\u00a01\nlayers: []":        "a plain space follows each colon",
		"version: 2\nrules: []":              "p.yaml:1: version: this release reads version 1",
		layer() + "---\n" + layer():          "p.yaml:5: a second YAML document",
		layer() + "headers: {colour: red}":   `p.yaml:4: headers: unknown field "colour"`,
		layer() + "headers: {dialect: ietf}": `p.yaml:4: headers.dialect: "ietf" is not one of: draft-6, `,
		layer() + "headers: {min_retry_after: 60}":                   `"60" is not a time with a unit`,
		layer() + "exempt: {when: has bearer}":                       `p.yaml:4: exempt.when: unknown condition "has bearer"; it can be: internal`,
		layer() + "exempt:\n  ips: office":                           `p.yaml:5: exempt.ips: "office"`,
		layer("limit: 2/s"):                                          "p.yaml:4: layers[0].limit: it is set on line 3 already",
		layer("routes:"):                                             "p.yaml:4: layers[0].routes: the list is empty",
		layer("methods: []"):                                         "layers[0].methods: the list is empty",
		layer("routes: [[/a]]"):                                      "layers[0].routes[0]: want a single value",
		layer("key:"):                                                "layers[0].key: the list is empty",
		layer("shadow:"):                                             "layers[0].shadow: the value is missing",
		layer("shadow: maybe"):                                       `"maybe" is not true or false`,
		layer("key: header:X API"):                                   "a key has one name",
		layer("key: [ip, bearer]"):                                   "layers[0].key[0]: to count each key apart",
		layer("scope: ip"):                                           "is not a scope",
		layer("when: ! internal"):                                    "YAML tags are not read",
		layer("when: !internal"):                                     "YAML tags are not read",
		layer("when: not admin"):                                     `unknown condition "admin"`,
		layer("when: has ip"):                                        "every request has an address",
		layer("cost: 1.000"):                                         `"1.000" is ambiguous`,
		layer("cost: -1"):                                            `"-1" is not a whole number`,
		layer("limit_for: tier", "max_count: 5"):                     `unknown limit "tier"; it can be: plan`,
		layer("count_if: [404-401]"):                                 `"404-401" is not a status`,
		layer("refuse: teapot"):                                      `unknown refusal "teapot"`,
		layer("refuse: {status: 200, body: '1'}"):                    "200 is not between 400 and 599",
		layer("refuse: {body: slow down}"):                           "it is not JSON",
		layer("refuse: {body: {a: .nan}}"):                           "JSON cannot hold it",
		layer("refuse: {body: a, content_type: text}"):               "is not a media type",
		layer("<<: [{bogus: 1}]"):                                    `unknown field "bogus"`,
		layer("overrides: [{caller: ['::1', '::1/128'], limit: 2}]"): "overrides[0].caller[1]: an earlier override is for the same caller",
		layer("scope: bearer", "overrides: [{scope: s, limit: 2}, {scope: s, limit: 3}]"): "overrides[1].scope: an earlier override",
		layer("overrides: [{limit: 2}]"):                                      "needs a caller, a sha256 or a scope",
		layer("overrides: [{scope: s, limit: 2}]"):                            "the layer has no scope",
		oneLayer("x", "overrides: [{caller: '::1', limit: 2}]"):               `layers[0].limit: "x": write a whole number`,
		oneLayer("2 in flight", "count_if: 401"):                              "p.yaml:4: layers[0].count_if: an in-flight limit",
		layer("key: [bearer, query:a]", "overrides: [{caller: a, limit: 2}]"): "a key of several parts",
	} {
		got := mistakes(t, text)
		assert.Contains(t, got, want)
		assert.NotContains(t, got, "\n", text)
	}
}

func TestMisplacedTolerances(t *testing.T) {
	const override = "overrides: [{caller: '::1', limit: '2/s (tolerance 5)'}]"
	for text, want := range map[string]string{
		oneLayer("1/s (lockout 1m, tolerance 5)"): `^p.yaml:3: layers\[0\].limit: .* lockout cannot have a tolerance$`,
		oneLayer("1 in flight (tolerance 5)"):     `^p.yaml:3: .* in-flight limit cannot have a tolerance$`,
		oneLayer("unlimited (tolerance 5)"):       `^p.yaml:3: .* unlimited limit takes no .* tolerance$`,
		oneLayer("1/s (tolerance 5%)"):            `^p.yaml:3: .* tolerance is not a whole number`,
		oneLayer("1/s (lockout 1m)", override):    `^p.yaml:4: layers\[0\].overrides\[0\].limit: the layer's lockout .* tolerance$`,
	} {
		assert.Regexp(t, want, mistakes(t, text))
	}
}

func TestNoMistakeQuotesACallersKey(t *testing.T) {
	for _, overrides := range []string{
		"[{caller: SECRET, limit: soon}]",
		"[{caller: 3/min, limit: SECRET}]",
		"[{caller: a, limit: 3/min (SECRET)}]",
		"[{caller: [SECRET, SECRET], limit: 3}]",
		"[{sha256: SECRET, limit: 3}]",
		"[{scope: SECRET, limit: 3}]",
		"[{caller:SECRET, limit: 3}]",
		"[{caller: {SECRET: 1}, limit: 3}]",
		"[SECRET]",
		"{SECRET: 3/min}",
		"[{caller: *SECRET , limit: 3}]",
		"[{caller: !SECRET , limit: 3}]",
		"[{caller: \"SECRET, limit: 3}]",
		"\n    SECRET_4f9a: 3/min",
		"\n    sk_live_SECRET: 600",
		"\nsecret: 600",
		"\n  - secret: 600",
		"\n  - caller: SECRET\n    limit: 3/min",
		"\n  - key: SECRET_4f9a\n    limit: 3/min",
	} {
		for _, key := range []string{"key: bearer", "key: ip"} {
			assert.NotContains(t, strings.ToUpper(mistakes(t, oneLayer("1/s", key, "overrides: "+overrides))), "SECRET")
		}
	}
}

func TestSizeLimits(t *testing.T) {
	fits := oneLayer("1/s") + "#"
	fits += strings.Repeat(" ", policy.MaxSize-len(fits))
	parse(t, fits)
	assert.Contains(t, mistakes(t, fits+" "), "larger than 1 MB")

	nested, merged := "x-0: &0 [a]\n", "x-0: &0 {a: b}\n"
	for i := range 60 {
		nested += fmt.Sprintf("x-%d: &%[1]d [*%d, *%[2]d]\n", i+1, i)
		merged += fmt.Sprintf("x-%d: &%[1]d {<<: [*%d, *%[2]d]}\n", i+1, i)
	}
	wide := "x-0: &0 " + strings.Repeat("a", 100_000) + "\nx-1: [" + strings.Repeat("*0,", 11) + "]\n"
	for _, aliases := range []string{nested, merged, wide, "x-0: &0 [*0]\n", "x-0: &0 {<<: *0}\n"} {
		assert.Contains(t, mistakes(t, aliases+oneLayer("1/s")), "aliases expand to more than 1 MB")
	}

	assert.Contains(t, mistakes(t, "layers: ["+strings.Repeat("{},", 1001)+"]"), "1001 are more than the 1000 allowed")
	assert.Contains(t, mistakes(t, oneLayer("1/s", "refuse: {body: ["+strings.Repeat("ab,", 3000)+"]}")), "must be written as text")
	many := mistakes(t, "layers: ["+strings.Repeat("{},", 1000)+"]")
	assert.Equal(t, 100, strings.Count(many, "\n"))
	assert.Contains(t, many, "p.yaml: there are more mistakes")

	assert.Equal(t, "p.yaml:5: layers[0].except: the file's lists have more than 100000 items in all",
		mistakes(t, oneLayer("1/s", "routes: [/a]", "except: ["+strings.Repeat("a,", 99_999)+"]")))
}

func TestLoadMissingFile(t *testing.T) {
	_, err := policy.Load("testdata/none.yaml", policy.Options{})
	require.ErrorIs(t, err, fs.ErrNotExist)
}

// Each of these would load as one name that no request has.
func TestNameThatCannotMatchIsAMistake(t *testing.T) {
	override := func(key, fields string) string {
		return oneLayer("1/s", "key: "+key, "scope: query:tenant", "overrides:", "- limit: 0", "  "+fields)
	}
	const runTogether = "this reads as one value"
	for text, want := range map[string]string{
		oneLayer("1/s", "routes: /a,/b"):                      runTogether,
		oneLayer("1/s", "key: json:email, ip"):                runTogether,
		override("query:k", "caller: a, b"):                   runTogether,
		override("query:k", "caller:\n        a\n        b"):  runTogether,
		override("query:k", "caller:\n      - a\n       - b"): runTogether,
		override("query:k", "scope: a, b"):                    runTogether,
		override("bearer", "caller: 'Bearer a'"):              `without "Bearer"`,
		override("everyone", "caller: a"):                     "cannot be named",
		oneLayer("1/s", "key: query:a + ip"):                  "a key has one name",
		oneLayer("1/s", "when: has query:a and has query:b"):  "a key has one name",
		oneLayer("1/s", "when: has query:a=1"):                "a key has one name",
		oneLayer("1/s", "when: has header:A|B"):               "a key has one name",
		oneLayer("1/s", "key: form:a# comment"):               "a key has one name",
		oneLayer("1/s", "routes: [/a/{id}]"):                  "quote text that has a {wildcard}",
	} {
		got := mistakes(t, text)
		assert.Contains(t, got, want, text)
		assert.NotContains(t, got, "\n", text)
	}
	for _, text := range []string{
		oneLayer("1/s", "routes: '/a,b'", "key: form:user[email]", "when: has query:page.size"),
		override("header:Authorization", "caller: 'Basic a'"),
		override("query:k", "scope: North Town"),
		override("everyone", "scope: 'Acme, Inc.'"),
	} {
		parse(t, text)
	}
}
