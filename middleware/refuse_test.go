package middleware_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/headers"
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

type refusal struct{ Error, Message string }

func refusalIn(t *testing.T, w *httptest.ResponseRecorder) (body refusal) {
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &body))
	return body
}

func TestTheMessageIsTrue(t *testing.T) {
	for _, tc := range []struct {
		count, cost int
		want        string
	}{
		{0, 1, "The limit allows no requests."},
		{5, 6, "The request costs more than the limit allows."},
		{5, -1, "The request does not say what it costs."},
	} {
		s := newService(t, middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(tc.count), Cost: func(*http.Request) int { return tc.cost }}}}, nil)
		assert.Equal(t, refusal{"rate_limited", tc.want}, refusalIn(t, s.do("GET /")))
	}
}

func TestARefusalInheritsNothingUntrue(t *testing.T) {
	for _, layer := range (layers{{Limit: perMinute(0)}, {Limit: perMinute(5), Key: user, RequireKey: true}}) {
		layer.Name = "ip"
		s := newService(t, middleware.Config{Headers: headers.Config{Dialect: headers.None}, Layers: layers{layer}}, nil)
		w := httptest.NewRecorder()
		for name := range strings.FieldsSeq(`Cache-Control CDN-Cache-Control Cloudflare-CDN-Cache-Control Surrogate-Control X-Accel-Expires
			Expires ETag Last-Modified Retry-After Content-Type Content-Length Content-Encoding Content-Disposition Vary`) {
			w.Header().Set(name, "inherited")
		}
		w.Header()["CDN-Cache-Control"] = []string{"not in canonical form"}
		s.handler.ServeHTTP(w, request("GET /"))
		assert.Equal(t, http.Header{"Cache-Control": {"no-store"}, "Content-Type": {"application/json"}, "Vary": {"inherited"}}, w.Header())
	}
}

func TestAWriterThatMayCompressKeepsItsEncoding(t *testing.T) {
	w := &struct{ http.ResponseWriter }{httptest.NewRecorder()}
	w.Header().Set("Content-Encoding", "gzip")
	newService(t, middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(0)}}}, nil).handler.ServeHTTP(w, request("GET /"))
	assert.Equal(t, "gzip", w.Header().Get("Content-Encoding"))
}
