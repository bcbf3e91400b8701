package bulktest

import (
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// A Network is an [http.RoundTripper] that calls a handler in process, with the
// delays of a server some way off. It is safe for concurrent use.
type Network struct {
	handler http.Handler
	instant bool

	mu       sync.Mutex
	random   *rand.Rand
	refusals []time.Time
}

// NewNetwork returns a network to handler whose delays are drawn from seed.
func NewNetwork(handler http.Handler, seed uint64) *Network {
	return &Network{handler: handler, random: rand.New(rand.NewPCG(seed, 0))}
}

// RoundTrip delays the request and the response independently, so requests
// overtake each other on both ways. Like net/http's server, it adds Date.
func (n *Network) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(n.delay(15 * time.Millisecond))
	resp := serve(n.handler, received(r)).Result()
	resp.Request = r

	if refuses(resp.StatusCode) {
		n.mu.Lock()
		n.refusals = append(n.refusals, time.Now())
		n.mu.Unlock()
	} else {
		time.Sleep(n.delay(20 * time.Millisecond)) // the handler's work
	}
	if resp.Header.Get("Date") == "" {
		resp.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	}
	time.Sleep(n.delay(15 * time.Millisecond))
	return resp, nil
}

// refuses reports whether a status is a refusal. No server here forbids a
// request for any other reason.
func refuses(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusForbidden
}

// delay is log-normal: one in a hundred is over five times the median.
func (n *Network) delay(median time.Duration) time.Duration {
	if n.instant {
		return 0
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return time.Duration(float64(median) * math.Exp(0.7*n.random.NormFloat64()))
}

// received returns the request as a server would see it.
func received(sent *http.Request) *http.Request {
	r := sent.Clone(sent.Context())
	r.URL.Scheme, r.URL.Host = "", ""
	r.RequestURI, r.RemoteAddr = sent.URL.RequestURI(), "192.0.2.1:50000"
	if r.Body == nil {
		r.Body = http.NoBody
	}
	return r
}

func serve(handler http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}
