package main

import (
	"errors"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/demotest"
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
				"requests": {"limit": 10, "remaining": 9, "reset_in": 120},
				"rows": {"limit": 1000, "remaining": 600, "reset_in": 2678400},
				"exports": {"limit": 2, "remaining": 2, "reset_in": 0}
			}`, account.Expect(20, http.StatusOK, "GET /rate_limit").Body.String())
		},
	}.Run(t, func() (http.Handler, error) { return newHandler(nil, newPlanCache(askBilling)) })
}

func TestAKnownPlanOutlastsFailedLookups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lookups := 0
		cache := newPlanCache(func(string) (plan, error) {
			if lookups++; lookups > 1 {
				return plan{}, errors.New("down")
			}
			return pro, nil
		})
		for range 100 {
			p, err := cache.get("account")
			require.NoError(t, err)
			require.Equal(t, pro, p)
			time.Sleep(time.Second)
		}
		assert.Equal(t, 2, lookups)
	})
}
