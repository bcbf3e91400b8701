package middleware_test

import (
	"context"
	"errors"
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
	"github.com/ratelayer/ratelayer/store/memstore"
)

func TestAdmit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		observed := 0
		s := newService(t, middleware.Config{Layers: layers{
			{Name: "failures", Limit: perMinute(5), Key: user, CountIf: failure},
			{Name: "rows", Limit: perMinute(100), Key: user, Settles: true},
			{Name: "slots", Limit: limiter.InFlight(1), Key: user},
		}, Observe: func(*http.Request, *middleware.Decision) { observed++ }}, nil)

		first, header := s.Admit(request("GET /", "X-User: ann")), http.Header{}
		require.Zero(t, first.Status)
		time.Sleep(45 * time.Second)
		second := s.Admit(request("GET /", "X-User: ann"))
		assert.Equal(t, http.StatusTooManyRequests, second.Status)
		assert.Equal(t, "slots", second.Tightest)
		assert.Contains(t, second.Message(), "Too many requests")
		second.WriteHeaders(header)
		assert.Equal(t, "1", header.Get("Retry-After"))
		w := httptest.NewRecorder()
		second.Refuse(w)
		assert.Equal(t, s.do("GET /", "X-User: ann").Header(), w.Header())
		second.Done()

		header = http.Header{}
		require.NoError(t, middleware.Settle(first.Request().Context(), "rows", 30))
		first.Answer(http.StatusOK, header)
		first.Answer(http.StatusUnauthorized, header)
		assert.Equal(t, "5", header.Get("X-RateLimit-Remaining"))
		for range 2 {
			first.Done()
		}
		assert.Equal(t, [3]int{5, 70, 1}, [3]int{s.remaining("failures", ann), s.remaining("rows", ann), s.remaining("slots", ann)})
		assert.Equal(t, 3, observed)

		unanswered := s.Admit(request("GET /", "X-User: ann"))
		unanswered.Done()
		unanswered.Answer(http.StatusOK, header)
		assert.Equal(t, 4, s.remaining("failures", ann))
		assert.Equal(t, 4, first.Layers[0].Remaining, "a later request changed the decision")
	})
}

func TestAdmitAfterAHangUp(t *testing.T) {
	for status, want := range map[int]int{0: 4, http.StatusBadGateway: 4, http.StatusOK: 5} {
		s := newService(t, middleware.Config{Layers: layers{
			{Name: "failures", Limit: perMinute(5), Key: user, CountIf: func(status int) bool { return status == http.StatusUnauthorized }},
		}}, nil)
		ctx, hangUp := context.WithCancel(t.Context())
		admission := s.Admit(request("GET /", "X-User: ann").WithContext(ctx))
		hangUp()
		admission.Answer(status, nil)
		admission.Done()
		assert.Equal(t, want, s.remaining("failures", ann), status)
	}
}

func TestAdmitFreesTheSlotIfObservePanics(t *testing.T) {
	s := newService(t, middleware.Config{
		Layers:  layers{{Name: "slots", Limit: limiter.InFlight(1), Key: user}},
		Observe: func(*http.Request, *middleware.Decision) { panic("observe") },
	}, nil)
	assert.Panics(t, func() { s.Admit(request("GET /", "X-User: ann")) })
	assert.Equal(t, 1, s.remaining("slots", ann))
}

func TestAGroupSharesALayersCounters(t *testing.T) {
	store := memstore.New(memstore.Config{})
	s := newService(t, middleware.Config{Store: store, Layers: layers{{Name: "user", Limit: perMinute(5), Scope: tenant, Key: user}}}, nil)
	l, err := limiter.New(store, "user", perMinute(5))
	require.NoError(t, err)
	_, err = limiter.NewGroup(store).Allow(t.Context(), l.WithScope("acme").Check("ann", 3))
	require.NoError(t, err)
	assert.Equal(t, 2, s.passing(5, "GET /", "X-Tenant: acme", "X-User: ann"))
}

func TestFailingClosedIsErrUnavailable(t *testing.T) {
	store := newRemoteStore()
	store.err = errors.New("down")
	s := newService(t, middleware.Config{Store: store, Layers: layers{{Name: "ip", Limit: perMinute(5), OnFailure: limiter.FailClosed}}}, nil)
	admission := s.Admit(request("GET /"))
	defer admission.Done()
	assert.Equal(t, http.StatusServiceUnavailable, admission.Status)
	require.ErrorIs(t, admission.Err, limiter.ErrUnavailable)
	assert.Contains(t, s.log.String(), "down")
}

func TestAHandlersOwnRefusalCarriesTheQuota(t *testing.T) {
	admission, header := newService(t, middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(5)}}}, nil).Admit(request("GET /")), http.Header{}
	defer admission.Done()
	admission.Answer(http.StatusTooManyRequests, header)
	assert.Equal(t, "4", header.Get("X-RateLimit-Remaining"))
}

func TestAnInnerRefusalIsNoSuccessInAnyProtocol(t *testing.T) {
	for _, contentType := range []string{"text/plain", "application/grpc", "application/connect+proto"} {
		inner := newService(t, middleware.Config{Layers: layers{{Name: "inner", Limit: perMinute(1)}}}, nil)
		outer := newService(t, middleware.Config{Layers: layers{
			{Name: "billed", Limit: perMinute(9), Key: user, CountIf: func(status int) bool { return !failure(status) }},
		}}, inner.handler.ServeHTTP)
		outer.passing(5, "POST /", "X-User: ann", "Content-Type: "+contentType)
		assert.Equal(t, 8, outer.remaining("billed", ann), contentType)
	}
}

func TestADecisionHoldsNothingOfAnEarlierResponse(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{{Name: "api", Limit: perMinute(1), Key: user}}}, nil)
	for range 2 {
		admission, w := s.Admit(request("GET /", "X-User: ann")), httptest.NewRecorder()
		admission.Refuse(w)
		admission.Done()
		for _, values := range w.Header() {
			values[0] = "for ann"
		}
	}
	admission := s.Admit(request("GET /", "X-User: bob"))
	defer admission.Done()
	assert.NotContains(t, fmt.Sprint(admission.Decision), "for ann")
}
