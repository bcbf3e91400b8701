package route_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// parseRequest reads a request as a server would, or returns nil if it would refuse it.
func parseRequest(method, host, target string) *http.Request {
	r, _ := http.ReadRequest(bufio.NewReader(strings.NewReader(method + " " + target + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n")))
	return r
}

func get(target string) *http.Request { return parseRequest(http.MethodGet, "example.com", target) }

// tableOf gives each pattern its index as its id.
func tableOf(tb testing.TB, patterns ...string) *route.Table {
	tb.Helper()
	var table route.Table
	for id, pattern := range patterns {
		require.NoError(tb, table.Add(pattern, id))
	}
	return &table
}

func match(table *route.Table, r *http.Request) (generous, strict route.Set) {
	generous, strict = route.NewSet(route.MaxIDs), route.NewSet(route.MaxIDs)
	table.MatchAny(r, generous)
	table.MatchEvery(r, strict)
	return generous, strict
}

// verdict says which readings of r match the id 0.
func verdict(table *route.Table, r *http.Request) string {
	generous, strict := match(table, r)
	return map[[2]bool]string{{true, true}: "every", {true, false}: "some", {false, false}: "none"}[[2]bool{generous.Has(0), strict.Has(0)}]
}

func TestPaths(t *testing.T) {
	for _, tt := range []struct{ pattern, every, some, none string }{
		{"/login", "/login /login?a=/b", "/login/ //login /%6cogin /a/../login /./login /login// /%2Flogin /a/%2e%2e/login", "/ /Login /logins /login/a /a/login *"},
		{"/login", "", "/login.json /login.a.b /login.json/ /login/.json /login%2Ejson /login. /a/../login.xml", "/login.json/a /logins.json"},
		{"/robots.txt", "/robots.txt", "/robots.txt.json", "/robots"},
		{"/health", "/health", "/api/../health /health/. /health/../health", "/health%20"},
		{"/api/login", "/api/login", "/api%2Flogin /api//login /api/../login /api/a/../../../login", "/login /api"},
		{"/users/{id}", "/users/1 /users/a%40b /users/a%20b /users/1.json /users/...", "/users/.a /users/.. /users%2F1 /users/a%2Fb /users/1/ /%75sers/1", "/users /users/ /users/1/a"},
		{"/users/{id}/files", "/users/1/files", "/users//files /users/./files", "/users/files"},
		{"/static/", "/static/ /static/a/b /static//a /static/a/../b /static/a%2Fb", "/static /static/.. /static/../admin /static/%2e%2e/admin", "/statics /"},
		{"/api/static/", "/api/static/../static/a", "/api/static/../../api/static/a", ""},
		{"/files/{path...}", "/files/ /files/a/b", "/files", "/file"},
		{"/a/{$}", "/a/", "/a /a// /a/%2F", "/a/b"},
		{"/{$}", "/", "// /a/..", "/a"},
		{"/", "/ /a /a/b/ //", "*", ""},
		{"/café/a%20b", "/caf%C3%A9/a%20b", "/caf%c3%a9/a%20b", "/cafe/a%20b"},
		{"/100%25", "/100%25", "", "/100"},
		{"/a%40b", "/a@b", "/a%40b /a%2540b", ""},
		{"/v1/jobs:run", "/v1/jobs:run", "", "/v1/jobs"},
	} {
		table := tableOf(t, tt.pattern)
		for want, targets := range map[string]string{"every": tt.every, "some": tt.some, "none": tt.none} {
			for target := range strings.FieldsSeq(targets) {
				assert.Equal(t, want, verdict(table, get(target)), "%s on %s", tt.pattern, target)
			}
		}
	}
}

func TestMethodsAndHosts(t *testing.T) {
	for _, tt := range []struct{ pattern, method, host, want string }{
		{"GET /a", "GET", "x", "every"},
		{"GET\t /a", "HEAD", "x", "every"},
		{"GET /a", "POST", "x", "none"},
		{"GET /a", "get", "x", "none"},
		{"HEAD /a", "GET", "x", "none"},
		{"/a", "PROPFIND", "x", "every"},
		{"example.com/a", "GET", "example.com", "every"},
		{"POST localhost/a", "POST", "localhost:8080", "every"},
		{"example.com/a", "GET", "EXAMPLE.com.", "some"},
		{"example.com/a", "GET", "[example.com]:80", "some"},
		{"example.com/a", "GET", "example.com:80:80", "some"},
		{"example.com/a", "CONNECT", "example.com:80", "some"},
		{"example.com/a", "GET", "www.example.com", "none"},
	} {
		assert.Equal(t, tt.want, verdict(tableOf(t, tt.pattern), parseRequest(tt.method, tt.host, "/a")), "%+v", tt)
	}
}

func TestMethodOverrides(t *testing.T) {
	for _, tt := range []struct{ target, header, value, post, del, both string }{
		{"/a", "", "", "every", "none", "every"},
		{"/a", "X-HTTP-Method-Override", "", "every", "none", "every"},
		{"/a", "X-HTTP-Method-Override", "post", "every", "none", "every"},
		{"/a", "X-HTTP-Method-Override", "DELETE", "some", "some", "every"},
		{"/a", "X-HTTP-Method", "delete", "some", "some", "every"},
		{"/a", "X-Method-Override", "PUT", "some", "none", "some"},
		{"/a", "X-HTTP-Method-Override", "PUT, DELETE", "some", "some", "some"},
		{"/a?%5Fmethod=Delete", "", "", "some", "some", "every"},
		{"/a?_method=PUT&_method=DELETE", "", "", "some", "some", "some"},
		{"/a?_method=DELETE", "X-HTTP-Method", "PUT", "some", "some", "some"},
	} {
		r := parseRequest(http.MethodPost, "x", tt.target)
		r.Header.Set(tt.header, tt.value)
		for methods, want := range map[string]string{"POST": tt.post, "DELETE": tt.del, "POST DELETE": tt.both} {
			var table route.Table
			list, readings := strings.Fields(methods), route.MethodOf(r)
			for _, method := range list {
				require.NoError(t, table.Add(method+" /a", 0))
			}
			assert.Equal(t, want, verdict(&table, r), "%s: %+v", methods, tt)
			assert.Equal(t, [2]bool{want != "none", want == "every"}, [2]bool{readings.AnyIn(list), readings.EveryIn(list)}, "%s: %+v", methods, tt)
		}
		assert.Equal(t, "every", verdict(tableOf(t, "/a"), r))
	}
}

func TestPathsThatMiddlewareRewrote(t *testing.T) {
	for _, tt := range []struct{ pattern, path, rawPath string }{
		{"/login", "login", ""},
		{"/{$}", "", ""},
		{"/new", "/new", "/%6fld"},
		{"/old", "/new", "/%6fld"},
	} {
		r := get("/")
		r.URL.Path, r.URL.RawPath = tt.path, tt.rawPath
		assert.Equal(t, "some", verdict(tableOf(t, tt.pattern), r), "%+v", tt)
	}
}

func TestIDs(t *testing.T) {
	var table route.Table
	assert.True(t, table.Empty())
	assert.Equal(t, "none", verdict(&table, get("/")))

	for pattern, ids := range map[string][]int{"/a/": {1, 64, 1023}, "/b": {1, 2}, "GET /{x}/b": {700}} {
		for _, id := range ids {
			require.NoError(t, table.Add(pattern, id))
		}
	}
	assert.False(t, table.Empty())
	require.Error(t, table.Add("/a", route.MaxIDs))
	require.Error(t, table.Add("/a", -1))

	for target, want := range map[string][]int{"/a/b": {1, 5, 64, 700, 1023}, "/a/%40": {1, 5, 64, 1023}, "/b": {1, 2, 5}} {
		for _, match := range []func(*http.Request, route.Set){table.MatchAny, table.MatchEvery} {
			set := route.NewSet(route.MaxIDs)
			set.Add(5) // stays set
			match(get(target), set)
			var got []int
			for id := range route.MaxIDs + 1 {
				if set.Has(id) {
					got = append(got, id)
				}
			}
			assert.Equal(t, want, got, target)
		}
	}
}

func TestHugePaths(t *testing.T) {
	table := tableOf(t, "/a/{x}/{y}/", "/a/a/a/a/z", "/{x}/{y}/{z}/z")
	for filler, want := range map[string]string{
		"a": "some", "%61": "some", "/a": "every", "/": "every", "/.": "some", "/..": "some", "/b/..": "some", "/%2e%2e": "some", "/%2F": "every",
	} {
		r := get("/a/a/a" + strings.Repeat(filler, (1<<20)/len(filler)))
		assert.Equal(t, want, verdict(table, r), filler)
	}
}

func manyRoutes(tb testing.TB, count int) *route.Table {
	patterns := []string{"GET /api/v1/documents/{id}/files"}
	for i := 1; i < count; i++ {
		patterns = append(patterns, fmt.Sprintf("GET /api/v1/resource%d/{id}", i))
	}
	return tableOf(tb, patterns...)
}

func TestCleanPathsDoNotAllocate(t *testing.T) {
	table := manyRoutes(t, 200)
	require.NoError(t, table.Add("example.com/api/", 200))
	for _, target := range []string{"/api/v1/documents/7/files", "/api/v1/documents/a%40b/files", "/api/v1/other/", "/.well-known/a"} {
		r := get(target)
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			var words [4]uint64 // must be able to stay on the stack
			table.MatchAny(r, words[:])
			table.MatchEvery(r, words[:])
		}), target)
	}
}

func BenchmarkMatch(b *testing.B) {
	const hit = "/api/v1/documents/42/files"
	for _, bench := range []struct {
		name             string
		patterns         int
		target           string
		generous, strict bool
	}{
		{"1 pattern", 1, hit, true, true},
		{"200 patterns", 200, hit, true, true},
		{"1000 patterns", 1000, hit, true, true},
		{"200 patterns, miss", 200, "/api/v1/sectors", false, false},
		{"200 patterns, escaped", 200, "/api/v1/documents/a%40b/files", true, true},
		{"200 patterns, unclean", 200, "/api/v1//documents/42/files", true, false},
		{"1MB clean", 200, hit + strings.Repeat("/a", 1<<19), false, false},
		{"1MB unclean", 200, hit + "/%61" + strings.Repeat("/..", 1<<20/3), true, false},
	} {
		table, r, set := manyRoutes(b, bench.patterns), get(bench.target), route.NewSet(bench.patterns)
		run := func(match func(*http.Request, route.Set), want bool) func(*testing.B) {
			return func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					set[0] = 0
					if match(r, set); set.Has(0) != want {
						b.Fatalf("matched: %v", !want)
					}
				}
			}
		}
		b.Run("Any/"+bench.name, run(table.MatchAny, bench.generous))
		b.Run("Every/"+bench.name, run(table.MatchEvery, bench.strict))
	}
}
