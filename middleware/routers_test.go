package middleware_test

import (
	"net/http"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/gorilla/mux"
	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/middleware"
)

// The route matcher has its own, wider tests against these routers. This one is
// about the places where the middleware is mounted.
func TestWhateverReachesALimitedHandlerWasCounted(t *testing.T) {
	type wrap = func(http.Handler) http.Handler
	for name, tc := range map[string]struct {
		pattern string
		build   func(limit wrap, login http.HandlerFunc) http.Handler
	}{
		"around ServeMux": {"POST /api/login", func(limit wrap, login http.HandlerFunc) http.Handler {
			router := http.NewServeMux()
			router.Handle("POST /api/login", login)
			return limit(router)
		}},
		"behind StripPrefix": {"POST /login", func(limit wrap, login http.HandlerFunc) http.Handler {
			router := http.NewServeMux()
			router.Handle("POST /login", login)
			return http.StripPrefix("/api", limit(router))
		}},
		"around gorilla": {"POST /api/login", func(limit wrap, login http.HandlerFunc) http.Handler {
			router := mux.NewRouter()
			router.Handle("/api/login", login).Methods(http.MethodPost)
			return limit(router)
		}},
		"inside chi's Route": {"POST /api/login", func(limit wrap, login http.HandlerFunc) http.Handler {
			router := chi.NewRouter()
			router.Route("/api/login", func(r chi.Router) {
				r.Use(limit)
				r.Post("/", login)
			})
			return router
		}},
		"inside chi's Mount": {"POST /api/login", func(limit wrap, login http.HandlerFunc) http.Handler {
			router, api := chi.NewRouter(), chi.NewRouter()
			api.Use(limit)
			api.Post("/login", login)
			router.Mount("/api", api)
			return router
		}},
	} {
		t.Run(name, func(t *testing.T) {
			reached := 0
			s := newService(t, middleware.Config{Layers: layers{{Name: "login", Limit: perMinute(999), Routes: []string{tc.pattern}}}}, nil)
			s.handler = tc.build(s.Handler, func(w http.ResponseWriter, r *http.Request) {
				reached++
				assert.NotEmpty(t, w.Header().Get("X-RateLimit-Remaining"), r.RequestURI)
			})
			for _, path := range []string{
				"/api/login", "/api/login/", "/api//login", "//api/login", "/api/%6cogin", "/api/a/../login",
				"/api%2Flogin", "/api/./login", "/api/login?x=1", "http://example.com/api/login",
			} {
				s.do("POST " + path)
			}
			assert.GreaterOrEqual(t, reached, 3)
		})
	}
}
