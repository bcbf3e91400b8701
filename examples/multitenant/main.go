// Multitenant is a document API on chi, shared by many tenants. Each request
// passes its caller's limit, its tenant's, and on heavy routes a third, in one
// decision. The limits are in limits.go, and the demo tokens in auth.go.
package main

import (
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func main() {
	demo.Main("multitenant", `curl -i -H "Authorization: Bearer north-cron" URL/api/v1/documents`,
		func(store limiter.Store) (http.Handler, error) { return newHandler(limits(store)) })
}

func newHandler(limits middleware.Config) (http.Handler, error) {
	mw, err := middleware.New(limits)
	if err != nil {
		return nil, err
	}
	router := chi.NewRouter()
	router.Route("/api/v1", func(r chi.Router) {
		r.Post("/login", demo.OK)
		r.Get("/documents", demo.OK)
		r.Post("/documents", demo.OK)
		r.Get("/sectors", demo.OK)
		r.Get("/search", demo.OK)
		r.Get("/lookup", demo.OK)
		r.Get("/documents/{id}/files/{file}/download", demo.OK)
		r.HandleFunc("/documents/{id}/files", demo.OK)
		r.HandleFunc("/files/{file}/uploads", demo.OK)
		r.HandleFunc("/uploads/*", demo.OK)
	})
	// Around the whole router, so that 404s and 405s are counted too.
	return authenticate(mw.Handler(router)), nil
}
