package middleware_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware"
)

func TestHeaderKeys(t *testing.T) {
	assert.Equal(t, "one", middleware.Header("x-api-KEY")(request("GET /", "X-Api-Key: one", "X-Api-Key: one")))
	assert.Equal(t, "shop.example.com", middleware.Header("host")(request("GET http://Shop.Example.com.:8443/")))
	for value, want := range map[string]string{
		"Bearer abc": "abc", "bEARER   abc ": "abc", "Bearer\tabc": "abc", "Bearerabc": "", "Bearer": "", "Bearer ": "", "Basic abcdef": "",
		"Bearer abc 1": "abc", "Bearer abc\t2": "abc", "Bearer abc\u20033": "abc", "Bearer 7|aé": "7|aé",
	} {
		assert.Equal(t, want, middleware.BearerToken(request("GET /", "Authorization: "+value)), value)
	}
}

func TestCredentialsHaveOneSpelling(t *testing.T) {
	for usual, others := range map[string][]string{
		"Bearer abc":            {"bearer abc", "BEARER \t abc", "Bearer abc 1"},
		"Basic YTpi":            {"basic YTpi", "Basic YTpi= x"},
		"Basic YTpiYw==":        {"Basic YTpiYw", "Basic YTpiYx==", "Basic YTpiYw==="},
		"ApiKey abc":            {"apikey  abc", "ApiKey abc 1"},
		"Token abc":             {"token abc 1"},
		"Own ann Secret":        {"OWN  ann Secret"},
		`Digest a="b", c="d e"`: {`DIGEST a="b", c="d e"`},
		"Api-Key abc":           {"api-KEY abc"},
		"sk_Live_Abc":           nil,
	} {
		for _, sent := range append(others, usual) {
			assert.Equal(t, usual, middleware.Header("authorization")(request("GET /", "Authorization: "+sent)))
		}
	}
}

func TestAKeyThatIsSentTwiceIsNoKey(t *testing.T) {
	header, query, cookie := middleware.Header("X-Key"), middleware.Query("key"), middleware.Cookie("key")
	for _, tc := range []struct {
		key  func(*http.Request) string
		r    *http.Request
		want string
	}{
		{header, request("GET /", "X-Key: a", "X-Key: b"), ""},
		{header, request("GET /", "X-Key: a", "X-Key: "), ""},
		{header, request("GET /", "X-Key: a", "X-Key: b", "X-Key: b"), ""},
		{middleware.BearerToken, request("GET /", "Authorization: Bearer a", "Authorization: Bearer b"), ""},
		{middleware.BearerToken, request("GET /", "Authorization: Bearer a", "Authorization: Basic YTpi"), ""},
		{middleware.BearerToken, request("GET /", "Authorization: Bearer a", "Authorization: bearer a"), "a"},
		{middleware.Header("Authorization"), request("GET /", "Authorization: Key a", "Authorization: Key b"), ""},
		{query, request("GET /?key=a&%6bey=b"), ""},
		{query, request("GET /?key=a&x=1;key=b"), ""},
		{query, request("GET /?key=a&key=b%zz"), ""},
		{query, request("GET /?key=a&key=%61"), "a"},
		{cookie, request("GET /", "Cookie: key=a; key=b"), ""},
		{cookie, request("GET /", "Cookie: key=a", `Cookie: key=\142`), ""},
		{cookie, request("GET /", "Cookie: key=a", `Cookie: key="a"`), "a"},
	} {
		assert.Equal(t, tc.want, tc.key(tc.r), "%s %v", tc.r.URL, tc.r.Header)
	}
}

func TestContextValue(t *testing.T) {
	type key struct{}
	type id string
	for _, tc := range []struct {
		value any
		want  string
	}{
		{"ann", "ann"}, {id("ann"), "ann"}, {int64(-7), "-7"}, {uint32(7), "7"}, {netip.MustParseAddr("::1"), "::1"},
		{nil, ""}, {(*url.URL)(nil), ""}, {&struct{ Name string }{"ann"}, ""},
	} {
		r := request("GET /").WithContext(context.WithValue(t.Context(), key{}, tc.value))
		assert.Equal(t, tc.want, middleware.ContextValue(key{})(r), "%#v", tc.value)
	}
}

func TestJoinIsUnambiguous(t *testing.T) {
	join := func(a, b string) string {
		return middleware.Join(tenant, user)(request("GET /", "X-Tenant: "+a, "X-User: "+b))
	}
	assert.Equal(t, "5:north3:erp", join("north", "erp"))
	assert.Empty(t, join("north", ""))

	long, seen := strings.Repeat("k", 5000), map[string]bool{}
	for _, parts := range [][2]string{{"x:y", "z"}, {"x", "y:z"}, {"x1:y", "z"}, {"x", "y1:z"}, {"1", "1:1"}, {long + "a", "z"}, {long + "b", "z"}} {
		key := join(parts[0], parts[1])
		assert.False(t, seen[key], key)
		seen[key] = true
	}
}

func TestBodyKeys(t *testing.T) {
	var read string
	s := newService(t, middleware.Config{Layers: layers{
		{Name: "json", Limit: perMinute(9), Key: middleware.JSONField("email"), Routes: []string{"/json"}},
		{Name: "form", Limit: perMinute(9), Key: middleware.FormField("email"), Routes: []string{"/form"}},
	}}, func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		read = string(body)
	})
	for _, step := range []struct{ path, body, remaining string }{
		{"/json", `{"email":"User@Example.com"}`, "8"},
		{"/json", `{"email":" user@example.com "}`, "7"},
		{"/json", `{"email":"uſer@example.com"}`, "6"},
		{"/json", `{"email":`, "8"}, // by address from here
		{"/json", strings.Repeat("x", 10<<20), "7"},
		{"/json", `{"name":"user@example.com"}`, "6"},
		{"/form", `email=User%40Example.com`, "8"},
		{"/form", `email=+user@example.com`, "7"},
	} {
		r := httptest.NewRequest(http.MethodPost, step.path, strings.NewReader(step.body))
		if step.path == "/form" {
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		}
		assert.Equal(t, step.remaining, remainingOf(s.serve(r)), "%.40s", step.body)
		assert.Zero(t, strings.Compare(step.body, read), "the handler read other bytes")
	}
}

func TestTheRestOfALongBodyIsNotTakenForARequest(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{{Name: "json", Limit: perMinute(9), Key: middleware.JSONField("email")}}}, nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer r.Body.Close() // the server's own body, not the limiter's stand-in
		s.handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()

	chunk := strings.Repeat("x\r\n", 120<<10)
	go func() { // the server may stop reading
		_, _ = fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(chunk), chunk)
	}()
	responses, _ := io.ReadAll(conn) // it can end in a reset
	assert.Equal(t, 1, strings.Count(string(responses), "HTTP/1.1 "), "%s", responses)
}

// checkAgainstNetHTTP holds a key to the values that net/http finds. It can be
// empty only if they differ, or if net/http has left something out.
func checkAgainstNetHTTP(t *testing.T, values []string, complete bool, key string) {
	values = slices.Compact(values)
	if key != "" || complete && len(values) == 1 {
		require.Equal(t, []string{key}, values)
	}
}

func FuzzQuery(f *testing.F) {
	for _, seed := range []string{"key=a", "x=1&%6bey=a+b&key=c", "key=%zz&key=b", "key=a;b&key=c", "key&key=b", "keys=1"} {
		f.Add(seed)
	}
	key := middleware.Query("key")
	f.Fuzz(func(t *testing.T, query string) {
		r := &http.Request{URL: &url.URL{RawQuery: query}}
		all, err := url.ParseQuery(query)
		checkAgainstNetHTTP(t, all["key"], err == nil, key(r))
	})
}

func FuzzCookie(f *testing.F) {
	for _, seed := range []string{"id=a", ` x=1; id="a b" ;id=c`, `id=a\; id=b`, "id; id=b", "id =a", "ids=1", "id=é; id= b"} {
		f.Add(seed, "id=second")
	}
	key := middleware.Cookie("id")
	f.Fuzz(func(t *testing.T, first, second string) {
		r := &http.Request{Header: http.Header{"Cookie": {first, second}}}
		var values []string
		for _, cookie := range r.CookiesNamed("id") {
			values = append(values, cookie.Value)
		}
		_, err := http.ParseCookie(first + ";" + second)
		checkAgainstNetHTTP(t, values, err == nil, key(r))
	})
}

// This is the recipe for httprate's KeyByEndpoint in docs/migrating.md.
func TestThePathAsAKeyForEachAddress(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{{Name: "endpoint", Limit: perMinute(5), PerIP: true,
		Key: func(r *http.Request) string { return path.Clean("/" + r.URL.Path) }}}}, nil)
	assert.Equal(t, 5, s.passing(9, "GET /parks/1"))
	assert.Zero(t, s.passing(1, "POST //parks/%31/"))
	assert.Equal(t, 5, s.passing(9, "GET /parks/2"))
	assert.Equal(t, 5, s.passing(9, "GET /parks/1", "From: 203.0.113.9"))
}

func TestBasicUser(t *testing.T) {
	for want, headers := range map[string][][]string{
		"ann": {{"Basic YW5uOmE="}, {"basic  YW5uOmE"}, {"Basic YW5uOg=="}, {"Basic YW5uOmE=", "Basic YW5uOmI="}, {"Basic YW5uOmEh" + strings.Repeat("A", 1<<20)}},
		"":    {{}, {"Bearer YW5uOmE="}, {"Basic !!"}, {"Basic OmE="}, {"Basic YW5uOmE=", "Basic Ym9iOmE="}},
	} {
		for _, lines := range headers {
			assert.Equal(t, want, middleware.BasicUser(&http.Request{Header: http.Header{"Authorization": lines}}))
		}
	}
}

func TestNestedJSONField(t *testing.T) {
	var key string
	field := middleware.JSONField("user.email")
	s := newService(t, middleware.Config{Layers: layers{{Name: "layer", Limit: perMinute(100), Key: func(r *http.Request) string {
		key = field(r)
		return key
	}}}}, nil)
	const refused = "refused"
	for _, c := range []struct{ target, body, want string }{
		{"/", `{"email":"x","user":{"a":{"email":"y"},"Email":" Ann "},"other":{"email":"z"}}`, "ann"},
		{"/", `{"user":{"email":42}}`, "42"},
		{"/", `{"user.email":"ann"}`, "ann"},
		{"/", `{"user":"ann","email":"ann"}`, ""},
		{"/", `{"user":{"email":"ann"},"USER":{"email":"bob"}}`, refused},
		{"/", `{"user":{"email":"ann"},"user.email":"bob"}`, refused},
		{"/", `{"user":[{"email":"ann"}]}`, refused},
		{"/", `{"user":{"email":"ann"}} x`, refused},
		{"/?user[email]=bob", `{"user":{"email":"ann"}}`, refused},
	} {
		if s.serve(httptest.NewRequest(http.MethodPost, c.target, strings.NewReader(c.body))).Code == http.StatusBadRequest {
			key = refused
		}
		assert.Equal(t, c.want, key, c.body)
	}
}

func TestFirstOf(t *testing.T) {
	apiKey := middleware.FirstOf(user, middleware.Query("user"))
	assert.Equal(t, "Ann", apiKey(request("GET /?user=bob", "X-User: Ann")))
	assert.Equal(t, "Ann", apiKey(request("GET /?user=Ann")))
	assert.Empty(t, apiKey(request("GET /")))
	assert.Empty(t, apiKey(request("GET /?user=fresh", "X-User: ann", "X-User: bob")), "a key in doubt ends the search")

	email := middleware.FirstOf(user, middleware.FormField("user"))
	assert.Equal(t, []string{"ann", "ann"}, []string{email(request("GET /", "X-User: Ann")), email(request("GET /?user=ANN"))})
}
