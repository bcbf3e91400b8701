package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/demotest"
)

func TestScenario(t *testing.T) {
	scenario.Run(t, func() (http.Handler, error) { return newHandler(limits(nil)) })
}

const (
	light = "GET /api/v1/documents"
	heavy = "GET /api/v1/search"
	login = "POST /api/v1/login"
)

var scenario = demotest.Scenario{
	"an unknown token gets 401": func(c demotest.Client) {
		c.Expect(1, http.StatusUnauthorized, light)
		assert.Empty(c, demotest.Quota(c.WithToken("west-erp").Expect(1, http.StatusUnauthorized, light)))
	},
	"each kind of caller has its limit": func(c demotest.Client) {
		for token, limit := range map[string]int{"north-erp": 120, "north-cron": 2, "north-app": 60, "south-erp": 120} {
			c.WithToken(token).Exhaust(limit, light)
		}
	},
	"the ceiling holds an integration at 600": func(c demotest.Client) {
		bi := c.WithToken("north-bi")
		c.WithToken("north-cron").Expect(1, http.StatusOK, light) // opens the tenant's window
		time.Sleep(30 * time.Second)
		bi.Exhaust(599, light)
		time.Sleep(30 * time.Second) // the tenant's window restarts, and the integration's does not
		assert.Equal(c, "Limit=600 Remaining=0", demotest.Quota(bi.Expect(1, http.StatusOK, light)))
		bi.Exhaust(0, light)
	},
	"a tenant's callers share 600, and refusals spend none of it": func(c demotest.Client) {
		c.WithToken("north-cron").Exhaust(2, light)
		c.WithToken("north-cron").Expect(600, http.StatusTooManyRequests, light)
		c.WithToken("north-app").Exhaust(60, light)
		c.WithToken("north-bi").Exhaust(538, light)
		c.WithToken("north-erp").Exhaust(0, light)
		c.WithToken("south-erp").Exhaust(120, light)
	},
	"30 searches leave 90 light calls": func(c demotest.Client) {
		erp := c.WithToken("north-erp")
		erp.Exhaust(30, heavy)
		erp.Expect(200, http.StatusTooManyRequests, heavy)
		erp.Exhaust(90, light)
		c.WithToken("south-erp").Exhaust(30, heavy)
	},
	"routes are heavy or light": func(c demotest.Client) {
		routes := map[string]string{
			"GET /search": "30", "GET /lookup": "30", "GET /documents/7/files/9/download": "30", "POST /documents": "30",
			"GET /uploads/a/b": "30", "PUT /uploads/c": "30",
			"GET /documents": "120", "GET /sectors": "120", "GET /documents/7/files": "120", "GET /files/9/uploads": "120",
		}
		for _, write := range []string{"POST", "PUT", "PATCH", "DELETE"} {
			routes[write+" /documents/7/files"], routes[write+" /files/9/uploads"] = "30", "30"
		}
		for route, limit := range routes {
			var method, path string
			_, err := fmt.Sscan(route, &method, &path)
			require.NoError(c, err)
			w := c.WithToken("north-erp").Expect(1, http.StatusOK, method+" /api/v1"+path)
			assert.Equal(c, limit, w.Header().Get("X-RateLimit-Limit"), route)
		}
	},
	"headers show the lowest Remaining, on 404 and 405 too": func(c demotest.Client) {
		erp := c.WithToken("north-erp")
		assert.Equal(c, "Limit=30 Remaining=29", demotest.Quota(erp.Expect(1, http.StatusOK, heavy)))
		assert.Equal(c, "Limit=120 Remaining=118", demotest.Quota(erp.Expect(1, http.StatusNotFound, "GET /api/v1/nothing")))
		assert.Equal(c, "Limit=120 Remaining=117", demotest.Quota(erp.Expect(1, http.StatusMethodNotAllowed, "DELETE /api/v1/sectors")))
		erp.Expect(100, http.StatusOK, light)
		assert.Equal(c, "Limit=120 Remaining=16", demotest.Quota(erp.Expect(1, http.StatusOK, heavy)))
	},
	"a window starts at the first request, and a 429 says when it ends": func(c demotest.Client) {
		cron := c.WithToken("north-cron")
		time.Sleep(45 * time.Second)
		cron.Expect(2, http.StatusOK, light)
		time.Sleep(20 * time.Second)
		refusal := cron.Exhaust(0, light)
		assert.Equal(c, fmt.Sprintf("Limit=2 Remaining=0 Reset=%d Retry-After=40", time.Now().Unix()+40), demotest.Quota(refusal))
		var body map[string]string
		require.NoError(c, json.Unmarshal(refusal.Body.Bytes(), &body))
		assert.NotEmpty(c, body["message"])
		assert.NotContains(c, body, "path", "the handler ran")
		time.Sleep(40 * time.Second)
		cron.Exhaust(2, light)
	},
	"logins are counted by address and e-mail": func(c demotest.Client) {
		first := c.WithBody(`{"email":"first@example.com"}`)
		first.Exhaust(5, login)
		c.WithBody(`{"email":" First@Example.com "}`).Exhaust(0, login)
		c.WithBody(`{"email":"second@example.com"}`).Exhaust(5, login)
		first.WithIP("203.0.113.9").Exhaust(5, login)
		c.WithBody(`{"email":`).Exhaust(5, login)
	},
}
