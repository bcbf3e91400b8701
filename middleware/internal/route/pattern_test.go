package route_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

var respellings = map[string]string{
	"/api/*":                       "/api/",
	"GET /api/**":                  "GET /api/",
	"*":                            "/",
	"/a/*/b/*/c":                   "/a/{name}/b/{name2}/c",
	"/files/*path":                 "/files/{path...}",
	"/users/:id/files/:file":       "/users/{id}/files/{file}",
	"/users/<id>":                  "/users/{id}",
	"/users/{id:[0-9]{1,3}}/files": "/users/{id}/files",
	"/users/{id:[^/]+?}":           "/users/{id}",
	"/files/{path:.*}":             "/files/{path...}",
	"/files/{id}.json":             "/files/{id}",
	"/users/{user-id}":             "/users/{userid}",
	"/users/{id":                   "/users/{id}",
	"/{}":                          "/{name}",
	"/{id}/{id}":                   "/{id}/{id2}",
	"get /a":                       "GET /a",
	"post /users/:id/*":            "POST /users/{id}/",
	"ANY /a":                       "/a",
	"/a//b/../c/":                  "/a/c/",
	"/search?q=1":                  "/search",
	"/a$?q=1":                      "/a",
	"login":                        "/login",
	"robots.txt":                   "/robots.txt",
	"POST api/v1/login":            "POST /api/v1/login",
	"https://example.com/a":        "example.com/a",
	"Example.com:8080/a":           "example.com/a",
}

var faults = map[string]string{
	"":                 "a pattern is a path",
	"GET":              "a method needs a path",
	"/a /b":            "a pattern is a path",
	"GET POST /a":      "at most one method",
	"GET,POST /a":      "a pattern of its own",
	"GET|POST /a":      "a pattern of its own",
	"*.example.com/a":  "a host has no wildcards",
	"/{$}/a":           "belongs at the end",
	"/{rest...}/a":     "belongs at the end",
	"/100%":            "%25",
	"/a%2Fb":           "routers disagree",
	"/a/%2e%2e/b":      "routers disagree",
	"/users/{id:[0-9]": "not closed",
	"login,/signup":    "several patterns",
}

func TestErrorsGiveTheRightSpelling(t *testing.T) {
	var table route.Table
	for wrong, right := range respellings {
		require.ErrorContains(t, table.Add(wrong, 0), "; write "+strconv.Quote(right))
	}
	for wrong, cause := range faults {
		require.ErrorContains(t, table.Add(wrong, 0), cause, wrong)
	}
	assert.True(t, table.Empty())
}

// A pattern is either one that ServeMux takes, or is refused; a spelling that
// an error offers is accepted.
func FuzzPattern(f *testing.F) {
	for _, seeds := range []map[string]string{respellings, faults} {
		for pattern := range seeds {
			f.Add(pattern)
		}
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		var table route.Table
		if err := table.Add(pattern, 0); err != nil {
			_, advice, found := strings.Cut(err.Error(), `; write "`)
			if !found || strings.Contains(pattern, "; write ") {
				return
			}
			pattern, err = strconv.Unquote(`"` + advice)
			require.NoError(t, err)
			require.NoError(t, table.Add(pattern, 0))
		}
		require.NotPanics(t, func() { http.NewServeMux().Handle(pattern, http.NotFoundHandler()) })
	})
}
