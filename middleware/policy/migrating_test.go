package policy_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A port is a policy from the migration guide, around a handler that takes a second for a
// download and refuses the password "wrong".
type port struct{ handler http.Handler }

func runPort(t *testing.T, heading string, test func(*testing.T, port)) {
	page, err := os.ReadFile("../../docs/migrating.md")
	require.NoError(t, err)
	_, section, found := strings.Cut(string(page), "\n## "+heading+"\n")
	require.True(t, found, heading)
	_, text, _ := strings.Cut(section, "```yaml\n")
	text, _, _ = strings.Cut(text, "```")
	synctest.Test(t, func(t *testing.T) {
		test(t, port{newMiddleware(t, text).Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/downloads/") {
				time.Sleep(time.Second)
			}
			if _, password, _ := r.BasicAuth(); password == "wrong" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}))})
	})
}

// served makes n requests at once, and returns how many reach the handler. A field is a
// header such as "X-Plan: free", or "From" for the peer's address, or "Body".
func (p port) served(n int, line string, fields ...string) int {
	method, target, _ := strings.Cut(line, " ")
	passed := make(chan bool, n)
	var wg sync.WaitGroup
	for range n {
		r := httptest.NewRequest(method, target, nil)
		for _, field := range fields {
			switch name, value, _ := strings.Cut(field, ": "); name {
			case "From":
				r.RemoteAddr = value + ":1234"
			case "Body":
				sent := httptest.NewRequest(method, target, strings.NewReader(value))
				r.Body, r.ContentLength = sent.Body, sent.ContentLength
			default:
				r.Header.Set(name, value)
			}
		}
		wg.Go(func() {
			w := httptest.NewRecorder()
			if p.handler.ServeHTTP(w, r); w.Code == http.StatusOK || w.Code == http.StatusUnauthorized {
				passed <- true
			}
		})
	}
	wg.Wait()
	return len(passed)
}

func TestPortOfNginx(t *testing.T) {
	runPort(t, "From nginx", func(t *testing.T, p port) {
		assert.Equal(t, 21, p.served(30, "GET /", "From: 10.0.0.1", "X-Forwarded-For: 192.0.2.1"))
		assert.Equal(t, 21, p.served(30, "GET /", "From: 10.0.0.1", "X-Forwarded-For: 192.0.2.2"))
		assert.Equal(t, 30, p.served(30, "GET /healthz"))
		assert.Equal(t, 30, p.served(30, "GET /api/items"))

		start := time.Now()
		assert.Equal(t, 5, p.served(30, "GET /api/items", "X-API-Key: a"))
		assert.Equal(t, 2*time.Second, time.Since(start))
		assert.Equal(t, 2, p.served(5, "GET /downloads/big.iso"))
		assert.Equal(t, 21, p.served(30, "GET /"))
	})
}

func TestPortOfEnvoy(t *testing.T) {
	runPort(t, "From Envoy's ratelimit service", func(t *testing.T, p port) {
		assert.Zero(t, p.served(1, "GET /", "From: 203.0.113.9"))
		for i, want := range []int{20, 20, 10} {
			assert.Equal(t, want, p.served(30, "GET /", "From: 198.51.100."+strconv.Itoa(i)))
		}
		for fields, want := range map[[2]string]int{
			{"X-Plan: free", "X-Account: a"}: 3, {"X-Plan: free", "X-Account: demo"}: 5, {"X-Plan: pro", "X-Account: a"}: 15, {"X-Plan: free", "X: y"}: 15,
		} {
			time.Sleep(time.Second)
			assert.Equal(t, want, p.served(15, "GET /", fields[:]...), fields)
		}
		for host, want := range map[string]int{"shop.example.com": 10_000, "partner.example.com": 10_020} {
			served := 0
			for range 501 {
				time.Sleep(time.Second)
				served += p.served(20, "GET http://"+host+"/")
			}
			assert.Equal(t, want, served, host)
		}
	})
}

func TestPortOfLoginThrottles(t *testing.T) {
	runPort(t, "Login throttles", func(t *testing.T, p port) {
		assert.Equal(t, []int{10, 10, 0}, []int{p.served(15, "POST /signup"), p.served(15, "POST /password"), p.served(1, "POST /signup.json")})

		asForm := []string{"From: 192.0.2.8", "Content-Type: application/x-www-form-urlencoded", "Body: user[email]=ann@example.com"}
		assert.Equal(t, 3, p.served(3, "POST /login", "From: 192.0.2.7", `Body: {"user": {"email": "Ann@example.com"}}`))
		assert.Equal(t, 2, p.served(3, "POST /login", asForm...))

		assert.Equal(t, 3, p.served(5, "POST /teams/1/invitations"))
		assert.Zero(t, p.served(1, "POST /teams/1/invitations", "From: 192.0.2.9"))
		assert.Equal(t, 3, p.served(5, "POST /teams/2/invitations"))

		const right, wrong = "Authorization: Basic YW5uOnJpZ2h0", "Authorization: Basic YW5uOndyb25n"
		for range 10 {
			assert.Equal(t, 1, p.served(1, "GET /repo.git", right))
		}
		assert.Equal(t, []int{4, 0}, []int{p.served(4, "GET /repo.git", wrong), p.served(1, "GET /repo.git", wrong)})
		time.Sleep(59 * time.Minute)
		assert.Equal(t, []int{0, 1}, []int{p.served(1, "GET /repo.git", right), p.served(1, "GET /repo.git", right, "From: 192.0.2.9")})
	})
}
