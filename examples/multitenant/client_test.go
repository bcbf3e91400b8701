package main

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/bulktest"
)

func TestBulkJob(t *testing.T) {
	job := func(token string, requests int, paths ...string) bulktest.Job {
		return bulktest.Job{
			Server: func(t *testing.T) http.Handler {
				handler, err := newHandler(limits(nil))
				require.NoError(t, err)
				return handler
			},
			Request: func(i int) *http.Request {
				return bulktest.Request(http.MethodGet, "/api/v1"+paths[i%len(paths)], "Authorization", "Bearer "+token)
			},
			Requests: requests,
		}
	}
	const light, heavy = "/documents", "/search"
	t.Run("light", job("north-erp", 5*120, light).AssertOneRefusalPerWindow)
	t.Run("heavy", job("north-erp", 5*30, heavy).AssertOneRefusalPerWindow)
	t.Run("app user", job("north-app", 5*60, light).AssertOneRefusalPerWindow)
	t.Run("the tenant's whole quota", job("north-bi", 5*600, light).AssertOneRefusalPerWindow)
	t.Run("half heavy", job("north-erp", 5*60, heavy, light).AssertOneRefusalPerWindow)
	t.Run("both limits at once", job("north-erp", 5*120, heavy, light, light, light).AssertOneRefusalPerWindow)
	t.Run("mostly light", job("north-erp", 5*120, heavy, light, light, light, light, light).AssertOneRefusalPerWindow)
}
