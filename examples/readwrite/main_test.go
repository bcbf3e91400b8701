package main

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/internal/testkit/demotest"
)

func TestScenario(t *testing.T) {
	scenario.Run(t, func() (http.Handler, error) { return newHandler(limits(nil)) })
}

const leads = " /api/v1/leads?apiKey=demo-a"

var scenario = demotest.Scenario{
	"an unknown key gets 401": func(c demotest.Client) {
		c.Expect(1, http.StatusUnauthorized, "GET /api/v1/leads")
		assert.Empty(c, demotest.Quota(c.Expect(1, http.StatusUnauthorized, "GET /api/v1/leads?apiKey=demo-c")))
	},
	"reads and writes are counted apart, for each key": func(c demotest.Client) {
		for _, method := range []string{"GET", "HEAD", "OPTIONS", "PROPFIND"} {
			c.Expect(50, http.StatusOK, method+leads)
		}
		c.Exhaust(0, "GET"+leads)
		for _, method := range []string{"POST", "PUT", "PATCH", "DELETE"} {
			c.Expect(25, http.StatusOK, method+leads)
		}
		c.Exhaust(0, "POST"+leads)
		c.Exhaust(100, "POST /api/v1/leads?apiKey=demo-b")
		c.Exhaust(200, "GET /api/v1/leads?apiKey=demo-b")
	},
	"the headers count down to the clock's next minute": func(c demotest.Client) {
		time.Sleep(45*time.Second + 300*time.Millisecond)
		assert.Equal(c, "Limit=200 Remaining=199 Reset=15", demotest.Quota(c.Expect(1, http.StatusOK, "GET"+leads)))
		assert.Equal(c, "Limit=200 Remaining=198 Reset=15", demotest.Quota(c.Expect(1, http.StatusNotFound, "GET /other?apiKey=demo-a")))
		assert.Equal(c, "Limit=100 Remaining=0 Reset=15", demotest.Quota(c.Expect(100, http.StatusOK, "POST"+leads)))
		time.Sleep(5 * time.Second)
		assert.Equal(c, "Limit=100 Remaining=0 Reset=10 Retry-After=10", demotest.Quota(c.Exhaust(0, "POST"+leads)))
	},
	"the count returns to zero however often it refused": func(c demotest.Client) {
		time.Sleep(59 * time.Second)
		c.Exhaust(100, "POST"+leads)
		c.Expect(500, http.StatusTooManyRequests, "POST"+leads)
		time.Sleep(time.Second)
		c.Exhaust(100, "POST"+leads)
	},
}
