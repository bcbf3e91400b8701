package middleware_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func TestTheDefaultRefusal(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{{Name: "user", Limit: perMinute(1), Key: user}}}, nil)
	s.do("GET /", "X-User: secret")
	w := httptest.NewRecorder()
	w.Header().Set("Cache-Control", "public")
	s.handler.ServeHTTP(w, request("GET /", "X-User: secret"))

	assert.Equal(t, http.StatusTooManyRequests, w.Code)
	assert.Equal(t, []string{"no-store"}, w.Header().Values("Cache-Control"))
	assert.Equal(t, "application/json", w.Header().Get("Content-Type"))
	var body map[string]string
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &body))
	assert.NotEmpty(t, body["message"])
	assert.NotContains(t, fmt.Sprint(w.Header(), w.Body, s.log), "secret")
}

func TestProblemDetails(t *testing.T) {
	s := newService(t, middleware.Config{Refuse: middleware.ProblemDetails, Layers: layers{
		{Name: "burst", Limit: perMinute(1), Key: user, RequireKey: true},
		{Name: "roomy", Limit: perMinute(9)},
		{Name: "shadow", Limit: perMinute(0), Shadow: true},
		{Name: "day", Limit: perMinute(1)},
	}}, nil)
	assert.JSONEq(t, `{"type": "about:blank", "title": "Bad Request", "status": 400}`, s.do("GET /").Body.String())
	s.do("GET /", "X-User: ann")
	w := s.do("GET /", "X-User: ann")
	assert.Equal(t, "application/problem+json", w.Header().Get("Content-Type"))
	assert.JSONEq(t, `{"type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
		"title": "Quota exceeded", "status": 429, "violated-policies": ["burst", "day"]}`, w.Body.String())
}

func TestTheTightestRefuserAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		says := func(who string) middleware.RefuseFunc {
			return func(w http.ResponseWriter, _ *http.Request, d *middleware.Decision) {
				_, _ = fmt.Fprint(w, who, " ", d.Status, " ", d.Tightest, " ", d.RetryAfter)
			}
		}
		s := newService(t, middleware.Config{Refuse: says("config"), Layers: layers{
			{Name: "short", Limit: limiter.AnchoredWindow(1, 5*time.Second)},
			{Name: "long", Limit: limiter.AnchoredWindow(1, 40*time.Second), Routes: []string{"/long"}, Refuse: says("layer")},
		}}, nil)
		s.do("GET /long")
		assert.Equal(t, "config 429 short 5s", s.do("GET /").Body.String())
		assert.Equal(t, "layer 429 long 40s", s.do("GET /long").Body.String())
	})
}

func TestRetryAfterIncludesAChargedRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{Layers: layers{
			{Name: "second", Limit: limiter.AnchoredWindow(4, time.Second)},
			{Name: "minute", Limit: limiter.TokenBucket(5, time.Minute), ChargeRefused: true},
		}}, nil)
		require.Equal(t, 4, s.passing(4, "GET /"))
		assert.Equal(t, "12", s.do("GET /").Header().Get("Retry-After"))
	})
}
