package middleware_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

// The tests in examples/grpc read these refusals with real clients. Here are the
// requests that those clients do not make, and the exact bytes.

func refusingAll(t *testing.T) *service {
	return newService(t, middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(0)}}}, nil)
}

func TestLookalikesOfCallsGetThePlainRefusal(t *testing.T) {
	s := refusingAll(t)
	plain := s.do("GET /")
	for _, tc := range [][]string{
		{"POST /pkg.Service/Method", "Content-Type: application/json"},
		{"POST /", "Content-Type: application/proto"},
		{"POST /", "Content-Type: application/grpcish"},
		{"POST /", "Content-Type: application/connection+json"},
		{"POST /", "Content-Type: text/plain; like=application/grpc"},
		{"POST /", "Connect-Protocol-Version: 2"},
		{"POST /?connect=v1&encoding=json"},
		{"PUT /", "Content-Type: application/grpc"},
		{"GET /", "Content-Type: application/grpc"},
		{"GET /?connect=v1"},
		{"GET /?reconnect=v1&encoding=json"},
		{"GET /?connect=v10&encoding=json"},
	} {
		assert.Equal(t, plain, s.do(tc[0], tc[1:]...), "%q", tc)
	}
}

func TestOnlyAShortCodecNameIsRepeated(t *testing.T) {
	s := refusingAll(t)
	longest := "application/grpc+" + strings.Repeat("x", 64)
	for sent, want := range map[string]string{
		"application/grpc":                        "application/grpc",
		"Application/GRPC+json ; charset=utf-8":   "application/grpc+json",
		"application/grpc-web+thrift":             "application/grpc-web+thrift",
		"application/grpc-web-text":               "application/grpc-web-text",
		"application/grpc-web-text+proto":         "application/grpc-web-text+proto",
		"application/connect+json; charset=utf-8": "application/connect+json",
		longest:                               longest,
		longest + "x":                         "application/grpc",
		"application/grpc+":                   "application/grpc",
		"application/grpc+a\r\nSet-Cookie: b": "application/grpc",
		"application/grpc-web+a,text/html":    "application/grpc-web",
		"application/connect+a\xffb":          "application/connect+proto",
	} {
		w := s.do("POST /", "Content-Type: "+sent)
		assert.Equal(t, http.StatusOK, w.Code, sent)
		assert.Equal(t, want, w.Header().Get("Content-Type"), sent)
	}
}

func TestACallIsToldTheRaisedWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{
			Headers: headers.Config{Dialect: headers.None, MinRetryAfter: 300 * time.Second},
			Layers:  layers{{Name: "ip", Limit: perMinute(1)}},
		}, nil)
		s.do("GET /")

		w := s.do("POST /", "Content-Type: application/grpc-web-text")
		assert.Empty(t, w.Body.String())
		assert.Equal(t, "8", w.Header().Get("Grpc-Status"))
		assert.Equal(t, "300", w.Header().Get("Retry-After"))
		assert.Equal(t, "300000", w.Header().Get("Grpc-Retry-Pushback-Ms"))

		const want = `{"code":"resource_exhausted","message":"Too many requests. Wait, and then try again.",` +
			`"details":[{"type":"google.rpc.RetryInfo","value":"CgMIrAI"}]}`
		w = s.do("GET /?connect=v1&encoding=json&message=%7B%7D")
		assert.Equal(t, http.StatusTooManyRequests, w.Code)
		assert.JSONEq(t, want, w.Body.String())

		w = s.do("POST /", "Content-Type: application/connect+json", "Connect-Protocol-Version: 1")
		end := `{"error":` + want + "}"
		assert.Equal(t, append([]byte{2, 0, 0, 0, byte(len(end))}, end...), w.Body.Bytes())
	})
}

func TestOnlyAFinalRefusalStopsRetries(t *testing.T) {
	assert.Equal(t, "-1", refusingAll(t).do("POST /", "Content-Type: application/grpc").Header().Get("Grpc-Retry-Pushback-Ms"))

	store := newRemoteStore()
	store.err = limiter.ErrUnavailable
	s := newService(t, middleware.Config{Store: store, Layers: layers{{Name: "ip", Limit: perMinute(1), OnFailure: limiter.FailClosed}}}, nil)
	h := s.do("POST /", "Content-Type: application/grpc").Header()
	assert.Equal(t, "14", h.Get("Grpc-Status"))
	assert.NotContains(t, h, "Grpc-Retry-Pushback-Ms")
}
