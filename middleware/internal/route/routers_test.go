package route_test

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/gorilla/mux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// Each router gets one pattern at a time, and a second handler for all the rest.
const (
	reachedPattern = 298
	reachedOther   = 299
)

func answer(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

// A builder makes a router for a pattern, or nil if it has no way to.
type builder func(pattern string) http.Handler

func serveMux(pattern string) http.Handler {
	router := http.NewServeMux()
	router.Handle(pattern, answer(reachedPattern))
	if pattern != "/" {
		router.Handle("/", answer(reachedOther))
	}
	return router
}

func gorilla(skipClean, encoded bool) builder {
	return func(pattern string) http.Handler {
		router := mux.NewRouter().SkipClean(skipClean)
		if encoded {
			router.UseEncodedPath()
		}
		if strings.HasSuffix(pattern, "/") {
			router.PathPrefix(pattern).Handler(answer(reachedPattern))
		} else {
			router.Handle(strings.TrimSuffix(pattern, "{$}"), answer(reachedPattern))
		}
		router.NotFoundHandler = answer(reachedOther)
		return router
	}
}

// chiWith registers a pattern whole, or with a sub-router for each segment.
func chiWith(nested bool, rewriters ...func(http.Handler) http.Handler) builder {
	return func(pattern string) http.Handler {
		root := chi.NewRouter()
		root.Use(rewriters...)
		root.NotFound(answer(reachedOther))
		base, exact := strings.CutSuffix(pattern, "{$}")
		isSubtree := !exact && strings.HasSuffix(base, "/")

		var router chi.Router = root
		if nested {
			for segment := range strings.FieldsFuncSeq(base, func(c rune) bool { return c == '/' }) {
				router = router.Route("/"+segment, func(chi.Router) {})
			}
			base = "/"
		}
		if len(rewriters) > 0 && base != "/" && strings.HasSuffix(base, "/") {
			// These routers drop a final slash, so that is where "/a/" is served.
			router.Handle(strings.TrimSuffix(base, "/"), answer(reachedPattern))
		}
		if isSubtree {
			base += "*"
		}
		router.Handle(base, answer(reachedPattern))
		return root
	}
}

// underPrefix serves the patterns under "/a" by a router that does not know of it.
func underPrefix(mount bool, inner builder) builder {
	return func(pattern string) http.Handler {
		rest, ok := strings.CutPrefix(pattern, "/a/")
		if !ok {
			return nil
		}
		if !mount {
			return http.StripPrefix("/a", inner("/"+rest))
		}
		router := chi.NewRouter()
		router.NotFound(answer(reachedOther))
		router.Mount("/a", inner("/"+rest))
		return router
	}
}

type site struct {
	name   string
	id     int
	router http.Handler
}

func sites(tb testing.TB) (*route.Table, []site) {
	patterns := strings.Fields(`/ /{$} /a /a/ /a/{$} /a/b /a/b/ /a/{x} /a/{x}/ /a/{x}/{$} /a/{x}/b /{x} /{x}/{$} /{x}/b /{x}/{y} /{x}/{y}/ /a/{x}/{y}/b`)
	builders := map[string]builder{
		"ServeMux":                     serveMux,
		"gorilla":                      gorilla(false, false),
		"gorilla SkipClean":            gorilla(true, false),
		"gorilla UseEncodedPath":       gorilla(false, true),
		"gorilla with both":            gorilla(true, true),
		"chi":                          chiWith(false),
		"chi CleanPath":                chiWith(false, chimiddleware.CleanPath),
		"chi StripSlashes":             chiWith(false, chimiddleware.StripSlashes),
		"chi with both":                chiWith(false, chimiddleware.CleanPath, chimiddleware.StripSlashes),
		"chi URLFormat":                chiWith(false, chimiddleware.URLFormat),
		"chi URLFormat first":          chiWith(false, chimiddleware.URLFormat, chimiddleware.CleanPath, chimiddleware.StripSlashes),
		"chi URLFormat last":           chiWith(false, chimiddleware.CleanPath, chimiddleware.StripSlashes, chimiddleware.URLFormat),
		"chi StripSlashes URLFormat":   chiWith(false, chimiddleware.StripSlashes, chimiddleware.URLFormat),
		"chi Route URLFormat":          chiWith(true, chimiddleware.URLFormat),
		"chi Mount URLFormat":          underPrefix(true, chiWith(false, chimiddleware.URLFormat)),
		"chi Route":                    chiWith(true),
		"chi Route CleanPath":          chiWith(true, chimiddleware.CleanPath),
		"chi Route StripSlashes":       chiWith(true, chimiddleware.StripSlashes),
		"chi Mount":                    underPrefix(true, chiWith(false)),
		"chi Mount StripSlashes":       underPrefix(true, chiWith(false, chimiddleware.StripSlashes)),
		"StripPrefix ServeMux":         underPrefix(false, serveMux),
		"StripPrefix gorilla":          underPrefix(false, gorilla(true, false)),
		"StripPrefix chi":              underPrefix(false, chiWith(false)),
		"StripPrefix chi CleanPath":    underPrefix(false, chiWith(false, chimiddleware.CleanPath)),
		"StripPrefix chi StripSlashes": underPrefix(false, chiWith(false, chimiddleware.StripSlashes)),
	}
	var all []site
	for name, build := range builders {
		for id, pattern := range patterns {
			if router := build(pattern); router != nil {
				all = append(all, site{name + " " + pattern, id, router})
			}
		}
	}
	return tableOf(tb, patterns...), all
}

// check serves r on every site, and calls reached for those where it got to
// the pattern's handler.
func check(t *testing.T, table *route.Table, all []site, r *http.Request, reached func(site)) {
	t.Helper()
	generous, strict := match(table, r)
	for _, site := range all {
		w, served := &httptest.ResponseRecorder{}, *r
		site.router.ServeHTTP(w, &served)
		if w.Code == reachedPattern {
			reached(site)
			if !generous.Has(site.id) {
				t.Fatalf("%s: %s %q reached the handler, and MatchAny missed it", site.name, r.Method, r.RequestURI)
			}
		}
		if w.Code == reachedOther && strict.Has(site.id) {
			t.Fatalf("%s: %s %q reached another handler, and MatchEvery matched it", site.name, r.Method, r.RequestURI)
		}
	}
}

func TestAgainstRouters(t *testing.T) {
	table, all := sites(t)
	segments := []string{"a", "a", "a", "b", "b", "c", "", "", ".", "..", "..", "%61", "%2F", "%2e%2E", "a%2Fb", "..%2fa", "%252F", "é", "%20",
		"a.json", "b.json", ".json", "b%2Ejson", "...json"}
	targets := []string{"/", "/a", "/a/", "/a/b", "/a/b/", "/a/c/b", "/a/c/c/b", "/a/../b", "/a%2Fb/%2F", "/a/..//", "/a///b", "/ab", "http://example.com"}
	rng := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		var target strings.Builder
		for range 1 + rng.IntN(5) {
			target.WriteString("/" + segments[rng.IntN(len(segments))])
		}
		targets = append(targets, target.String())
	}

	reached := map[string]bool{}
	for i, target := range targets {
		r := get(target)
		if i%10 == 9 {
			r.Method = http.MethodConnect // which ServeMux does not clean
		}
		check(t, table, all, r, func(s site) { reached[s.name] = true })
	}
	assert.Len(t, reached, len(all), "every handler is reached by some request")
}

func TestInsideRouters(t *testing.T) {
	for pattern, mount := range map[string]func(http.Handler) http.Handler{
		"/users/{id}": func(h http.Handler) http.Handler { return http.StripPrefix("/api", h) },
		"/api/users/{id}": func(h http.Handler) http.Handler {
			router := chi.NewRouter()
			router.Route("/api", func(api chi.Router) { api.Mount("/users", h) })
			return router
		},
	} {
		for target, want := range map[string]string{"/api/users/1": "every", "/api/users/a%2Fb": "some", "/api/users/1/a": "none"} {
			var got string
			mount(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				got = verdict(tableOf(t, pattern), r)
			})).ServeHTTP(httptest.NewRecorder(), get(target))
			require.Equal(t, want, got, "%s on %s", pattern, target)
		}
	}
}

func TestConnectThroughStripPrefix(t *testing.T) {
	outside, inside := tableOf(t, "/api/login"), tableOf(t, "/login")
	r := parseRequest(http.MethodConnect, "example.com", "/apiXlogin")
	assert.Equal(t, "some", verdict(outside, r))
	assert.Equal(t, "none", verdict(outside, get("/apiXlogin")))

	w := httptest.NewRecorder()
	http.StripPrefix("/api", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "some", verdict(inside, r))
		serveMux("/login").ServeHTTP(w, r)
	})).ServeHTTP(w, r)
	assert.Equal(t, reachedPattern, w.Code)
}

func FuzzRouters(f *testing.F) {
	for seed := range strings.FieldsSeq("/a/b /a//b/ /a/../b /%61/%2e%2e/b /a%2Fb/%2F /a/./é/b?x * /a0 /a0b") {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	table, all := sites(f)
	f.Fuzz(func(t *testing.T, target string, connect bool) {
		if r := get(target); r != nil {
			if connect {
				r.Method = http.MethodConnect
			}
			check(t, table, all, r, func(site) {})
		}
	})
}
