package main

import (
	"encoding/base64"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/demotest"
	"github.com/ratelayer/ratelayer/middleware/limitcache"
	"github.com/ratelayer/ratelayer/store/memstore"
)

func TestAdminPage(t *testing.T) {
	t.Setenv("ADMIN_PASSWORD", "right")
	synctest.Test(t, func(t *testing.T) {
		s, err := newHandler(memstore.New(memstore.Config{}), newBilling(), limitcache.Config{}, func(string, string) {})
		require.NoError(t, err)
		page, err := s.adminPage()
		require.NoError(t, err)
		signIn := func(credentials string) demotest.Client {
			return demotest.Client{T: t, Handler: page}.WithHeader("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(credentials)))
		}
		customer, operator := demotest.Client{T: t, Handler: s}.WithToken("startup"), signIn("on-call:right")
		script := operator.WithHeader("Content-Type", "application/json")

		customer.Exhaust(10, "GET /items")
		signIn("on-call:wrong").Expect(1, http.StatusUnauthorized, "GET /")
		shown := operator.Expect(1, http.StatusOK, "GET /").Body.String()
		assert.Contains(t, shown, "Account 2")
		assert.NotContains(t, shown, "startup")

		customer.Expect(1, http.StatusOK, "POST /upgrade")
		standing := script.WithBody(`{"layer":"requests","key":"startup"}`).Expect(1, http.StatusOK, "POST /")
		assert.Contains(t, standing.Body.String(), `"capacity":100,"used":10`, "the new plan, before any request under it")
		script.WithBody(`{"action":"reset","layer":"requests","key":"startup"}`).Expect(1, http.StatusOK, "POST /")
		customer.Exhaust(100, "GET /items")
	})
}
