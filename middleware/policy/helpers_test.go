package policy_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/policy"
)

func options() policy.Options {
	return policy.Options{
		Logger:     slog.New(slog.DiscardHandler),
		Conditions: map[string]func(*http.Request) bool{"internal": func(r *http.Request) bool { return r.Host == "internal" }},
		Costs:      map[string]func(*http.Request) int{"rows": func(*http.Request) int { return 7 }},
		Limits: map[string]func(*http.Request) (limiter.Limit, bool){
			"plan": func(*http.Request) (limiter.Limit, bool) { return limiter.InFlight(77), true },
		},
	}
}

func parse(t testing.TB, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse("p.yaml", []byte(text), options())
	require.NoError(t, err)
	return p
}

func mistakes(t *testing.T, text string) string {
	t.Helper()
	p, err := policy.Parse("p.yaml", []byte(text), options())
	require.Error(t, err, text)
	require.Nil(t, p)
	return err.Error()
}

// oneLayer is a policy whose third line is limit, and whose next are fields.
func oneLayer(limit string, fields ...string) string {
	return "layers:\n  - name: a\n    " + strings.Join(append([]string{"limit: " + limit}, fields...), "\n    ") + "\n"
}

// request makes a GET request. Header is names and values in turn.
func request(target string, header ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, target, nil)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	return r
}

func serve(mw *middleware.Middleware, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	mw.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
	return w
}

func newMiddleware(t testing.TB, text string) *middleware.Middleware {
	t.Helper()
	mw, err := middleware.New(parse(t, text).Config())
	require.NoError(t, err)
	return mw
}
