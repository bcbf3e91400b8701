package features

import (
	"net/http"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/gorilla/mux"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/benchmarks/internal/drive"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/policy"
)

const (
	route = "/api/v1/documents/{id}"

	policyFile = `
version: 1
layers:
  - name: address
    limit: 1000000000 per 8784h (token bucket)
  - name: documents
    limit: 1000000000 per 8784h (token bucket)
    key: header:X-User
    routes: ["GET ` + route + `"]
`
)

// BenchmarkRouter times each router bare, behind two layers written in Go, and
// behind the same two from a policy file.
func BenchmarkRouter(b *testing.B) {
	serveMux, chiRouter, gorilla := http.NewServeMux(), chi.NewRouter(), mux.NewRouter()
	serveMux.HandleFunc("GET "+route, drive.OK)
	chiRouter.Get(route, drive.OK)
	gorilla.HandleFunc(route, drive.OK).Methods(http.MethodGet)

	inGo := func(_ *testing.B, store limiter.Store) middleware.Config {
		return middleware.Config{Store: store, Layers: []middleware.Layer{
			{Name: "address", Limit: roomy},
			{Name: "documents", Limit: roomy, Key: middleware.Header("X-User"), Routes: []string{"GET " + route}},
		}}
	}
	fromFile := func(b *testing.B, store limiter.Store) middleware.Config {
		p, err := policy.Parse("policy.yaml", []byte(policyFile), policy.Options{Store: store})
		require.NoError(b, err)
		return p.Config()
	}

	eachBackend(b, func(b *testing.B, backend backend) {
		for _, router := range []struct {
			name string
			http.Handler
		}{{"servemux", serveMux}, {"chi", chiRouter}, {"gorilla", gorilla}} {
			run := func(name string, config func(*testing.B, limiter.Store) middleware.Config) {
				b.Run(router.name+"-"+name, func(b *testing.B) {
					h := router.Handler
					if config != nil {
						mw, err := middleware.New(config(b, backend.newStore()))
						require.NoError(b, err)
						h = mw.Handler(h)
					}
					drive.Run(b, h, clients, "/api/v1/documents/42", withHeader("X-User", "user-%d"), http.StatusOK)
				})
			}
			run("bare", nil)
			run("go", inGo)
			run("policy", fromFile)
		}
	})
}
