package middleware_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func meterInto(lines *[]string) func(*http.Request, middleware.FinalCharge) {
	return func(_ *http.Request, c middleware.FinalCharge) {
		*lines = append(*lines, fmt.Sprintf("%s +%d = %d/%d", c.Name, c.Units, c.Used, c.Limit))
	}
}

func TestAStreamIsChargedAsItGoes(t *testing.T) {
	var metered []string
	sent := 0
	s := newService(t, middleware.Config{Meter: meterInto(&metered), Layers: layers{
		{Name: "tokens", Limit: perMinute(100), Key: user, Settles: true, Cost: func(*http.Request) int { return 10 }},
	}}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/total" {
			_, err := middleware.Charge(r.Context(), "tokens", 5)
			assert.NoError(t, errors.Join(err, middleware.Settle(r.Context(), "tokens", 8)))
			return
		}
		w.WriteHeader(http.StatusOK)
		for {
			sent++
			if res, err := middleware.Charge(r.Context(), "tokens", 30); !assert.NoError(t, err) || res.Remaining == 0 {
				assert.False(t, res.Allowed)
				return
			}
		}
	})
	assert.Equal(t, "92", remainingOf(s.do("GET /total", "X-User: ann")))
	s.do("GET /stream", "X-User: ann")
	assert.Zero(t, s.passing(1, "GET /stream", "X-User: ann"))
	assert.Equal(t, 3, sent)
	assert.Equal(t, []string{"tokens +8 = 8/100", "tokens +100 = 108/100"}, metered)
}

func TestChargeStopsNoStreamThatIsNotLimited(t *testing.T) {
	for _, layer := range (layers{{Limit: limiter.Unlimited()}, {Limit: perMinute(1), Shadow: true}}) {
		layer.Name, layer.Settles = "tokens", true
		var res limiter.Result
		newService(t, middleware.Config{Layers: layers{layer}}, func(_ http.ResponseWriter, r *http.Request) {
			res, _ = middleware.Charge(r.Context(), "tokens", 30)
		}).do("GET /")
		assert.True(t, res.Allowed && res.Remaining > 0)
	}
}

func TestTheMeterSeesOnlyWhatStands(t *testing.T) {
	var metered []string
	s := withRoute(t, middleware.Config{Meter: meterInto(&metered), Layers: layers{
		{Name: "all", Limit: perMinute(9), Key: user},
		{Name: "failures", Limit: perMinute(9), Key: user, CountIf: failure},
		{Name: "slots", Limit: limiter.InFlight(9), Key: user},
	}}, export)
	s.passing(4, "GET /export", "X-User: ann")
	s.do("GET /missing", "X-User: ann")
	assert.Equal(t, []string{"export +1 = 1/2", "all +1 = 1/9", "export +1 = 2/2", "all +1 = 2/9", "all +1 = 3/9", "failures +1 = 1/9"}, metered)

	metered = nil
	newService(t, middleware.Config{Meter: meterInto(&metered), Layers: layers{{Name: "ip", Limit: perMinute(1)}}}, nil).passing(3, "GET /")
	assert.Equal(t, []string{"ip +1 = 1/1"}, metered)
}

func TestACallerWhoseLimitIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		known, degraded := true, false
		s := newService(t, middleware.Config{
			Observe: func(_ *http.Request, d *middleware.Decision) { degraded = d.Layers[0].Degraded },
			Layers: layers{{Name: "month", Limit: limiter.Monthly(20, time.UTC), Key: user, LimitFor: func(*http.Request) (limiter.Limit, bool) {
				if known {
					return limiter.Monthly(200, time.UTC), true
				}
				return middleware.LimitUnknown(5 * time.Second)
			}}},
		}, nil)
		s.passing(51, "GET /", "X-User: ann")
		known = false
		assert.Equal(t, 20, s.passing(30, "GET /", "X-User: ann"))
		assert.Equal(t, "5", s.do("GET /", "X-User: ann").Header().Get("Retry-After"))
		assert.True(t, degraded)
		known = true
		assert.Equal(t, "148", remainingOf(s.do("GET /", "X-User: ann")))
		assert.False(t, degraded)
	})
}

func TestBlockHoldsWhileALimitIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var left limiter.Result
		s := newService(t, middleware.Config{Layers: layers{{
			Name: "month", Limit: limiter.Monthly(20, time.UTC), Key: user, Settles: true,
			LimitFor: func(*http.Request) (limiter.Limit, bool) { return middleware.LimitUnknown(5 * time.Second) },
		}}}, func(_ http.ResponseWriter, r *http.Request) {
			var err error
			left, err = middleware.Charge(r.Context(), "month", 30)
			assert.NoError(t, err)
		})
		require.NoError(t, s.Block(t.Context(), "month", ann, time.Hour))
		assert.Equal(t, 0, s.passing(1, "GET /", "X-User: ann"))
		require.NoError(t, s.Reset(t.Context(), "month", ann))
		assert.Equal(t, 1, s.passing(1, "GET /", "X-User: ann"))
		assert.Equal(t, 5*time.Second, left.RetryAfter, "a stream is not told to wait for the month's end either")
	})
}

func TestGrantAndBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{Layers: layers{
			{Name: "month", Limit: limiter.Monthly(2, time.UTC), Key: user},
			{Name: "pace", Limit: limiter.TokenBucket(99, time.Second), Key: user},
		}}, nil)
		s.passing(2, "GET /", "X-User: ann")
		require.NoError(t, s.Grant(t.Context(), "month", ann, 3))
		require.ErrorContains(t, s.Grant(t.Context(), "pace", ann, 3), "token bucket")
		require.NoError(t, s.Block(t.Context(), "pace", ann, time.Hour))
		assert.Equal(t, "3600", s.do("GET /", "X-User: ann").Header().Get("Retry-After"))
		require.NoError(t, s.Reset(t.Context(), "pace", ann))
		assert.Equal(t, "5", s.do("GET /", "X-User: ann").Header().Get("X-RateLimit-Limit"))
		assert.Equal(t, 2, s.passing(9, "GET /", "X-User: ann"))
	})
}

func TestAStreamKeepsToItsBudgetWhenTheStoreFails(t *testing.T) {
	for _, policy := range []limiter.FailurePolicy{limiter.CountLocally, limiter.FailOpen, limiter.FailClosed} {
		store := newRemoteStore()
		var metered middleware.FinalCharge
		newService(t, middleware.Config{
			Store:  store,
			Meter:  func(_ *http.Request, c middleware.FinalCharge) { metered = c },
			Layers: layers{{Name: "tokens", Limit: perMinute(100), Settles: true, OnFailure: policy}},
		}, func(_ http.ResponseWriter, r *http.Request) {
			store.err = errors.New("down")
			for _, remaining := range []int{39, 0} {
				res, err := middleware.Charge(r.Context(), "tokens", 60)
				assert.Equal(t, policy == limiter.FailClosed, errors.Is(err, limiter.ErrUnavailable), policy)
				assert.Equal(t, remaining, res.Remaining, policy)
				assert.True(t, res.Degraded, policy)
			}
		}).do("GET /")
		assert.Equal(t, []any{121, 121, true}, []any{metered.Units, metered.Used, metered.Degraded}, policy)
	}
}

func TestTheMeterSeesWhatPassedUncounted(t *testing.T) {
	store := newRemoteStore()
	store.err = errors.New("down")
	var metered middleware.FinalCharge
	newService(t, middleware.Config{
		Store:  store,
		Meter:  func(_ *http.Request, c middleware.FinalCharge) { metered = c },
		Layers: layers{{Name: "tokens", Limit: perMinute(100), Settles: true, OnFailure: limiter.FailOpen}},
	}, func(_ http.ResponseWriter, r *http.Request) {
		_, err := middleware.Charge(r.Context(), "tokens", 180)
		assert.NoError(t, errors.Join(err, middleware.Settle(r.Context(), "tokens", 200), middleware.Settle(r.Context(), "tokens", 900)))
	}).do("GET /")
	assert.Equal(t, 200, metered.Units)
	assert.True(t, metered.Degraded)
}

func TestTheMeterSeesNoRefusedRequest(t *testing.T) {
	var metered []string
	s := withRoute(t, middleware.Config{Meter: meterInto(&metered), Layers: layers{
		{Name: "all", Limit: perMinute(9), Key: user, ChargeRefused: true},
	}}, export)
	s.passing(2, "GET /export", "X-User: ann")
	metered = nil
	assert.Zero(t, s.passing(1, "GET /export", "X-User: ann"))
	assert.Empty(t, metered)
}

func TestHeadersShowCreditAndTheLayersOwnName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		known := true
		s := newService(t, middleware.Config{Headers: headers.Config{Dialect: headers.Draft8}, Layers: layers{{
			Name: "hour", Limit: limiter.AnchoredWindow(20, time.Hour), Key: user,
			LimitFor: func(*http.Request) (limiter.Limit, bool) {
				if known {
					return limiter.Limit{}, false
				}
				return middleware.LimitUnknown(time.Second)
			},
		}}}, nil)
		require.NoError(t, s.Grant(t.Context(), "hour", ann, 500))
		assert.Equal(t, `"hour";q=520;w=3600`, s.do("GET /", "X-User: ann").Header().Get("RateLimit-Policy"))
		known = false
		assert.Equal(t, `"hour";r=19;t=1`, s.do("GET /", "X-User: ann").Header().Get("RateLimit"))
	})
}
