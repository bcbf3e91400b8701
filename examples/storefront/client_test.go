package main

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/bulktest"
)

func TestBulkJob(t *testing.T) {
	job := func(capacity int, method, path string, header ...string) bulktest.Job {
		return bulktest.Job{
			Server: func(t *testing.T) http.Handler {
				handler, err := newHandler(limits(nil, nil))
				require.NoError(t, err)
				return handler
			},
			Request:  func(int) *http.Request { return bulktest.Request(method, "/api/v1"+path, header...) },
			Requests: 5 * capacity,
		}
	}
	t.Run("admin", job(1200, "GET", "/admin/orders").AssertNoneLost)
	t.Run("seller", job(120, "POST", "/seller/products").AssertNoneLost)
	t.Run("store", job(300, "GET", "/store/products").AssertNoneLost)
	t.Run("storefront key", job(100, "GET", "/store/products", "X-API-Key", "sfk_shop").AssertNoneLost)
	t.Run("locate", job(20, "GET", "/store/locate").AssertNoneLost)
	t.Run("login", job(5, "POST", "/auth/login").AssertNoneLost)
}
