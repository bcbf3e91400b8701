package middleware_test

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/store/memstore"
)

var (
	user   = middleware.Header("X-User")
	tenant = middleware.Header("X-Tenant")
)

type layers = []middleware.Layer

func perMinute(count int) limiter.Limit { return limiter.AnchoredWindow(count, time.Minute) }

// A service is a middleware around a handler, with its log.
type service struct {
	*middleware.Middleware
	t       *testing.T
	handler http.Handler
	log     *bytes.Buffer
}

// newService wraps next, or if that is nil a handler that answers with the
// status in the X-Status header.
func newService(t *testing.T, cfg middleware.Config, next http.HandlerFunc) *service {
	s := &service{t: t, log: new(bytes.Buffer)}
	cfg.Logger = slog.New(slog.NewTextHandler(s.log, nil))
	var err error
	s.Middleware, err = middleware.New(cfg)
	require.NoError(t, err)
	if next == nil {
		next = func(w http.ResponseWriter, r *http.Request) {
			if status, err := strconv.Atoi(r.Header.Get("X-Status")); err == nil {
				w.WriteHeader(status)
			}
		}
	}
	s.handler = s.Handler(next)
	return s
}

// request builds "GET /path" with fields such as "X-User: ann". The field "From"
// is the peer's address.
func request(line string, fields ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, nil)
	for _, field := range fields {
		if name, value, _ := strings.Cut(field, ": "); name == "From" {
			r.RemoteAddr = value + ":1234"
		} else {
			r.Header.Add(name, value)
		}
	}
	return r
}

func (s *service) serve(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.handler.ServeHTTP(w, r)
	return w
}

func (s *service) do(line string, fields ...string) *httptest.ResponseRecorder {
	return s.serve(request(line, fields...))
}

// passing returns how many of n requests get 200.
func (s *service) passing(n int, line string, fields ...string) (passed int) {
	for range n {
		if s.do(line, fields...).Code == http.StatusOK {
			passed++
		}
	}
	return passed
}

func (s *service) remaining(layer string, caller middleware.Caller) int {
	res, err := s.Peek(s.t.Context(), layer, caller)
	require.NoError(s.t, err)
	return res.Remaining
}

func remainingOf(w *httptest.ResponseRecorder) string { return w.Header().Get("X-RateLimit-Remaining") }

// A remoteStore fails as one across a network does: when it is down, and when
// the context has ended.
type remoteStore struct {
	limiter.Store
	err     error
	settles int
}

func (s *remoteStore) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	if len(results) != len(checks) {
		panic("the results do not line up with the checks")
	}
	if err := cmp.Or(ctx.Err(), s.err); err != nil {
		return err
	}
	return s.Store.Decide(ctx, checks, results)
}

func (s *remoteStore) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	s.settles++
	if err := cmp.Or(ctx.Err(), s.err); err != nil {
		return err
	}
	return s.Store.Settle(ctx, checks, results)
}

func newRemoteStore() *remoteStore {
	return &remoteStore{Store: memstore.New(memstore.Config{})}
}
