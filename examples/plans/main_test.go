package main

import (
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/internal/testkit/demotest"
	"github.com/ratelayer/ratelayer/middleware/limitcache"
	"github.com/ratelayer/ratelayer/store/memstore"
)

const items = "GET /items"

func TestScenario(t *testing.T) {
	demotest.Scenario{
		"each plan has its rate, and a failed lookup the free one": func(c demotest.Client) {
			c.WithToken("other").Expect(1, http.StatusUnauthorized, items)
			c.WithToken("free").Exhaust(10, items)
			c.WithToken("pro").Exhaust(100, items)
			c.WithToken("flaky").Exhaust(10, items)
			assert.Empty(c, demotest.Quota(c.WithToken("enterprise").Expect(1000, http.StatusOK, items)))
		},
		"rows are charged afterwards, and restart with the month": func(c demotest.Client) {
			account := c.WithToken("free")
			w := account.Expect(1, http.StatusOK, "GET /export?rows=995")
			assert.Contains(c, demotest.Quota(w), "Limit=1000 Remaining=5 ")
			account.Expect(1, http.StatusOK, "GET /export?rows=0")
			account.Exhaust(1, "GET /export?rows=50")
			account.Expect(1, http.StatusOK, items)

			time.Sleep(time.Until(time.Date(2000, time.January, 31, 23, 59, 0, 0, time.UTC)))
			assert.Equal(c, "60", account.Exhaust(0, "GET /export?rows=1").Header().Get("Retry-After"))
			time.Sleep(time.Minute)
			account.Exhaust(1, "GET /export?rows=1000")
		},
		"two exports run at once": func(c demotest.Client) {
			account := c.WithToken("enterprise")
			var wg sync.WaitGroup
			for range 2 {
				wg.Go(func() { assert.Equal(c, http.StatusOK, account.Do("GET /export?rows=1").Code) })
			}
			synctest.Wait()
			account.Exhaust(0, "GET /export?rows=1")
			wg.Wait()
			account.Expect(3, http.StatusOK, "GET /export?rows=1")
		},
		"the usage endpoint costs nothing": func(c demotest.Client) {
			account := c.WithToken("free")
			account.Expect(1, http.StatusOK, "GET /export?rows=400")
			assert.JSONEq(c, `{
				"requests": {"limit": 10, "used": 1, "remaining": 9, "reset_in": 60},
				"rows": {"limit": 1000, "used": 400, "remaining": 600, "reset_in": 2678400},
				"tokens": {"limit": 1000, "used": 0, "remaining": 1000, "reset_in": 0},
				"exports": {"limit": 2, "used": 0, "remaining": 2, "reset_in": 0}
			}`, account.Expect(20, http.StatusOK, "GET /rate_limit").Body.String())
		},
		"a month runs from the account's anniversary": func(c demotest.Client) {
			account := c.WithToken("startup")
			account.Exhaust(1, "GET /export?rows=1000")
			time.Sleep(time.Until(time.Date(2000, time.January, 15, 9, 29, 0, 0, time.UTC)))
			assert.Equal(c, "60", account.Exhaust(0, "GET /export?rows=1").Header().Get("Retry-After"))
			time.Sleep(time.Minute)
			account.Exhaust(1, "GET /export?rows=1000")
		},
		"only a known, limited plan can be topped up": func(c demotest.Client) {
			c.WithToken("flaky").Expect(1, http.StatusServiceUnavailable, "POST /top-up")
			c.WithToken("enterprise").Expect(1, http.StatusConflict, "POST /top-up")
		},
	}.Run(t, func() (http.Handler, error) {
		return newHandler(memstore.New(memstore.Config{}), newBilling(), limitcache.Config{}, func(string, string) {})
	})
}
