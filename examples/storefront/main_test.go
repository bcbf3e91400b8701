package main

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/internal/testkit/demotest"
)

func TestScenario(t *testing.T) {
	scenario.Run(t, func() (http.Handler, error) { return newHandler(limits(nil, []string{"10.0.0.0/8"})) })
}

const (
	login    = "POST /api/v1/auth/login"
	products = "GET /api/v1/store/products"

	addressRefusal = `{"error":"rate limit exceeded","detail":"too many requests, please try again later"}`
	keyRefusal     = `{"error":"rate_limit_exceeded","detail":"too many requests, please try again later"}`
)

// scenario needs 10.0.0.0/8 as the trusted proxies.
var scenario = demotest.Scenario{
	"each group has one bucket per address": func(c demotest.Client) {
		c.Exhaust(5, login)
		for group, capacity := range map[string]int{"admin": 1200, "auth": 10, "seller": 120, "store": 300} {
			c.Expect(1, http.StatusOK, "PUT /api/v1/"+group+"/one/path")
			c.Exhaust(capacity-1, "GET /api/v1/"+group+"/login")
			c.WithIP("203.0.113.9").Expect(1, http.StatusOK, "GET /api/v1/"+group+"/login")
		}
	},
	"locate counts on top of its group": func(c demotest.Client) {
		c.Exhaust(20, "GET /api/v1/store/locate")
		c.Exhaust(300-21, products)
	},
	"a storefront key counts on top of the address": func(c demotest.Client) {
		c.WithHeader("X-API-Key", "sfk_shop").Exhaust(100, products)
		c.WithHeader("X-API-Key", "sfk_shop").WithIP("203.0.113.9").Exhaust(0, products)
		c.WithHeader("X-API-Key", "sfk_small").Exhaust(3, products)
		c.WithHeader("X-API-Key", "sfk_small").Expect(1, http.StatusOK, "GET /api/v1/seller/orders")
		c.Exhaust(300-101-4, products)
	},
	"the proxy chain is read from the right": func(c demotest.Client) {
		via := func(chain string) demotest.Client { return c.WithIP("10.0.0.1").WithHeader("X-Forwarded-For", chain) }
		via("203.0.113.9").Exhaust(5, login)
		via("198.51.100.1, 203.0.113.9, 10.0.0.2").Exhaust(0, login)
		via("203.0.113.10").Exhaust(5, login)
	},
	"a caller's own X-Forwarded-For changes nothing": func(c demotest.Client) {
		for i := range 5 {
			c.WithHeader("X-Forwarded-For", fmt.Sprint("198.51.100.", i)).Expect(1, http.StatusOK, login)
		}
		c.WithHeader("X-Forwarded-For", "198.51.100.77").Exhaust(0, login)
	},
	"after a burst, one login passes every 12 seconds": func(c demotest.Client) {
		c.Expect(5, http.StatusOK, login)
		time.Sleep(12 * time.Second)
		c.Exhaust(1, login)
	},
	"a refused sixth login makes that 24 seconds": func(c demotest.Client) {
		early := c.WithIP("203.0.113.9")
		c.Exhaust(5, login)
		early.Exhaust(5, login)
		time.Sleep(24*time.Second - time.Millisecond)
		early.Exhaust(0, login)
		time.Sleep(time.Millisecond)
		c.Exhaust(1, login)
	},
	"waiting 60 seconds always works": func(c demotest.Client) {
		c.Exhaust(5, login)
		c.Expect(500, http.StatusTooManyRequests, login)
		time.Sleep(time.Minute)
		c.Exhaust(1, login)
	},
	"a storefront key does not count refusals": func(c demotest.Client) {
		small := c.WithHeader("X-API-Key", "sfk_small")
		small.Exhaust(3, products)
		small.Expect(50, http.StatusTooManyRequests, products)
		time.Sleep(20 * time.Second)
		small.Exhaust(1, products)
	},
	"a 429 has Retry-After 60, no quota, and the tightest layer's body": func(c demotest.Client) {
		assert.Empty(c, demotest.Quota(c.Expect(1, http.StatusOK, login)))
		refusal := c.Exhaust(4, login)
		assert.Equal(c, "Retry-After=60", demotest.Quota(refusal))
		assert.JSONEq(c, addressRefusal, refusal.Body.String())

		small := c.WithHeader("X-API-Key", "sfk_small")
		refusal = small.Exhaust(3, products)
		assert.Equal(c, "Retry-After=60", demotest.Quota(refusal))
		assert.JSONEq(c, keyRefusal, refusal.Body.String())

		c.Exhaust(296, products) // both refuse now, and the key has the longer wait
		assert.JSONEq(c, keyRefusal, small.Exhaust(0, products).Body.String())
		c.Expect(200, http.StatusTooManyRequests, products) // and now the address has
		assert.JSONEq(c, addressRefusal, small.Exhaust(0, products).Body.String())
	},
	"graphql is not limited": func(c demotest.Client) {
		c.WithHeader("X-API-Key", "sfk_small").Expect(1300, http.StatusOK, "POST /graphql")
	},
}
