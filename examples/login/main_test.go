package main

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/internal/testkit/demotest"
)

const (
	login = "POST /login"
	right = `{"email":"demo@example.com","password":"correct horse"}`
	wrong = `{"email":"Demo@example.com","password":"guess"}`
)

// inParallel logs in from n addresses at once, and counts the statuses.
func inParallel(c demotest.Client, n int) map[int]int {
	statuses := map[int]int{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			status := c.WithIP(fmt.Sprint("203.0.113.", i)).Do(login).Code
			mu.Lock()
			defer mu.Unlock()
			statuses[status]++
		})
	}
	wg.Wait()
	return statuses
}

func TestScenario(t *testing.T) {
	demotest.Scenario{
		"correct logins do not count": func(c demotest.Client) {
			w := c.WithBody(right).Expect(20, http.StatusOK, login)
			assert.Equal(c, "5", w.Header().Get("X-RateLimit-Remaining"))
		},
		"a sixth attempt locks the account for fifteen minutes": func(c demotest.Client) {
			c.WithBody(wrong).Expect(5, http.StatusUnauthorized, login)
			assert.Equal(c, "900", c.WithBody(wrong).Exhaust(0, login).Header().Get("Retry-After"))
			time.Sleep(14 * time.Minute)
			assert.Equal(c, "60", c.WithBody(right).WithIP("203.0.113.9").Exhaust(0, login).Header().Get("Retry-After"))
			time.Sleep(time.Minute)
			c.WithBody(right).Expect(1, http.StatusOK, login)
		},
		"a correct login clears the failures": func(c demotest.Client) {
			c.WithBody(wrong).Expect(4, http.StatusUnauthorized, login)
			c.WithBody(right).Expect(1, http.StatusOK, login)
			c.WithBody(wrong).Expect(5, http.StatusUnauthorized, login)
			c.WithBody(wrong).Exhaust(0, login)
		},
		"a hundred parallel guesses get five tries": func(c demotest.Client) {
			assert.Equal(c, map[int]int{http.StatusUnauthorized: 5, http.StatusTooManyRequests: 95}, inParallel(c.WithBody(wrong), 100))
			c.WithBody(wrong).Exhaust(0, login)
		},
		"six parallel correct logins lock nobody out": func(c demotest.Client) {
			assert.Equal(c, map[int]int{http.StatusOK: 5, http.StatusTooManyRequests: 1}, inParallel(c.WithBody(right), 6))
			c.WithBody(right).Expect(1, http.StatusOK, login)
		},
		"a body that hides its e-mail never reaches the handler": func(c demotest.Client) {
			twice := `{"email":"decoy@example.com","EMAIL":"demo@example.com","password":"correct horse"}`
			c.WithBody(twice).Expect(1, http.StatusBadRequest, login)
		},
		"one address cannot go through a list of accounts": func(c demotest.Client) {
			for i := range 30 {
				c.WithBody(fmt.Sprintf(`{"email":"user%d@example.com"}`, i)).Expect(1, http.StatusUnauthorized, login)
			}
			c.WithBody(`{"email":"another@example.com"}`).Exhaust(0, login)
		},
	}.Run(t, func() (http.Handler, error) { return newHandler(nil) })
}
