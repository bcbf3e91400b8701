package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

var ann = middleware.Caller{Key: "ann"}

func failure(status int) bool { return status >= http.StatusBadRequest }

func number(name string) func(*http.Request) int {
	return func(r *http.Request) int {
		n, _ := strconv.Atoi(r.Header.Get(name))
		return n
	}
}

func TestCost(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{{Name: "units", Limit: perMinute(10), Cost: number("X-Cost")}}}, nil)
	for _, step := range []struct {
		cost int
		want string
	}{{4, "200 6 "}, {0, "200 6 "}, {-1, "429 6 "}, {math.MinInt, "429 6 "}, {1, "200 5 "}, {6, "429 5 60"}, {11, "429 5 "}, {math.MaxInt, "429 5 "}, {5, "200 0 "}} {
		w := s.do("GET /", fmt.Sprint("X-Cost: ", step.cost))
		assert.Equal(t, step.want, fmt.Sprint(w.Code, " ", remainingOf(w), " ", w.Header().Get("Retry-After")), "cost %d", step.cost)
	}
}

func TestSettle(t *testing.T) {
	var ctx context.Context
	inner := newService(t, middleware.Config{ExposeDecision: true, Layers: layers{{Name: "calls", Limit: perMinute(999), Key: user}}},
		func(w http.ResponseWriter, r *http.Request) {
			ctx = r.Context()
			if r.URL.Path == "/stream" {
				assert.NoError(t, http.NewResponseController(w).Flush())
			}
			if r.URL.Path != "/unsettled" {
				assert.ErrorContains(t, middleware.Settle(ctx, "rows", -1), "negative")
				assert.ErrorContains(t, middleware.Settle(ctx, "calls", 1), "with Settles set")
				assert.NoError(t, middleware.Settle(ctx, "rows", number("X-Rows")(r)))
				assert.NoError(t, middleware.Settle(ctx, "rows", 0), "only the first counts")
			}
		})
	s := newService(t, middleware.Config{Layers: layers{
		{Name: "rows", Limit: perMinute(100), Key: user, Cost: func(*http.Request) int { return 10 }, Settles: true},
	}}, inner.handler.ServeHTTP)

	assert.Equal(t, "97", remainingOf(s.do("GET /", "X-User: ann", "X-Rows: 3")))
	assert.Equal(t, "87", remainingOf(s.do("GET /stream", "X-User: ann", "X-Rows: 27")), "the headers had gone")
	assert.Equal(t, "60", remainingOf(s.do("GET /unsettled", "X-User: ann")))
	require.ErrorContains(t, middleware.Settle(ctx, "rows", 0), "running request")
	assert.Equal(t, 60, s.remaining("rows", ann), "a request that is over cannot be settled")
	assert.Equal(t, "0", remainingOf(s.do("GET /", "X-User: ann", "X-Rows: 500")))
	assert.Zero(t, s.passing(1, "GET /", "X-User: ann"))
}

func TestSettleTellsAMistakeFromALayerThatDidNotApply(t *testing.T) {
	for _, tc := range []struct {
		layer   middleware.Layer
		mistake bool
	}{
		{middleware.Layer{Name: "rows", Limit: perMinute(9), Settles: true, Routes: []string{"/elsewhere"}}, false},
		{middleware.Layer{Name: "rows", Limit: limiter.Unlimited(), Settles: true}, false},
		{middleware.Layer{Name: "Rows", Limit: perMinute(9), Settles: true}, true},
		{middleware.Layer{Name: "rows", Limit: perMinute(9)}, true},
	} {
		err := errors.New("the handler did not run")
		newService(t, middleware.Config{Layers: layers{tc.layer}}, func(_ http.ResponseWriter, r *http.Request) {
			err = middleware.Settle(r.Context(), "rows", 5)
		}).do("GET /")
		if tc.mistake {
			require.ErrorContains(t, err, `layer "rows" with Settles set`)
		} else {
			require.NoError(t, err)
		}
	}
}

func TestCountIf(t *testing.T) {
	store := newRemoteStore()
	s := newService(t, middleware.Config{Store: store, Layers: layers{
		{Name: "failures", Limit: perMinute(2), Key: user, CountIf: failure},
		{Name: "all", Limit: perMinute(99), Key: user},
	}}, nil)
	assert.Equal(t, "1", remainingOf(s.do("GET /", "X-User: ann", "X-Status: 401")))
	assert.Zero(t, store.settles, "a charge that stands needs no second call")
	assert.Equal(t, "1", remainingOf(s.do("GET /", "X-User: ann", "X-Status: 204")))
	assert.Equal(t, 10, s.passing(10, "GET /", "X-User: ann"))
	assert.Equal(t, "0", remainingOf(s.do("GET /", "X-User: ann", "X-Status: 401")))
	assert.Zero(t, s.passing(1, "GET /", "X-User: ann"))
	assert.Equal(t, 99-13, s.remaining("all", ann))
}

func runInBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestWhatBecomesOfOpenCharges(t *testing.T) {
	for name, tc := range map[string]struct {
		handler         func(w http.ResponseWriter, hangUp func(), store *remoteStore)
		failures, slots int
	}{
		"the caller hangs up": {func(_ http.ResponseWriter, hangUp func(), _ *remoteStore) { hangUp() }, 4, 5},
		"the caller hangs up, and the handler succeeds": {func(w http.ResponseWriter, hangUp func(), _ *remoteStore) {
			hangUp()
			w.WriteHeader(http.StatusFound)
		}, 5, 5},
		"the handler panics": {func(http.ResponseWriter, func(), *remoteStore) { panic(http.ErrAbortHandler) }, 4, 5},
		"an interim status is sent": {func(w http.ResponseWriter, _ func(), _ *remoteStore) {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusUnauthorized)
		}, 4, 5},
		"a copy fails before its first byte": {func(w http.ResponseWriter, _ func(), _ *remoteStore) {
			_, _ = w.(io.ReaderFrom).ReadFrom(iotest.ErrReader(io.ErrClosedPipe))
			w.WriteHeader(http.StatusForbidden)
		}, 4, 5},
		"a stream waits for the caller to leave": {func(w http.ResponseWriter, hangUp func(), _ *remoteStore) {
			closed := w.(interface{ CloseNotify() <-chan bool }).CloseNotify()
			hangUp()
			<-closed
		}, 4, 5},
		"the store fails": {func(_ http.ResponseWriter, _ func(), s *remoteStore) { s.err = errors.New("down") }, 4, 4},
	} {
		runInBubble(t, name, func(t *testing.T) {
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			store := newRemoteStore()
			s := newService(t, middleware.Config{Store: store, Layers: layers{
				{Name: "failures", Limit: perMinute(5), Key: user, CountIf: failure},
				{Name: "slots", Limit: limiter.InFlight(5), Key: user},
			}}, func(w http.ResponseWriter, _ *http.Request) { tc.handler(w, hangUp, store) })
			serve := func() { s.serve(request("GET /", "X-User: ann").WithContext(ctx)) }
			if name == "the handler panics" {
				assert.PanicsWithError(t, http.ErrAbortHandler.Error(), serve)
			} else {
				serve()
			}
			synctest.Wait()
			store.err = nil
			assert.Equal(t, tc.failures, s.remaining("failures", ann))
			assert.Equal(t, tc.slots, s.remaining("slots", ann))
		})
	}
}

func TestALateRefundLeavesTheNewWindowAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{Layers: layers{{Name: "failures", Limit: perMinute(5), Key: user, CountIf: failure}}},
			func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/slow" {
					time.Sleep(90 * time.Second)
				} else {
					w.WriteHeader(http.StatusUnauthorized)
				}
			})
		time.AfterFunc(70*time.Second, func() { s.do("GET /", "X-User: ann") })
		assert.Equal(t, "4", remainingOf(s.do("GET /slow", "X-User: ann")))
	})
}

func TestInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{Layers: layers{
			{Name: "slots", Limit: limiter.InFlight(2), Key: user},
			{Name: "calls", Limit: limiter.AnchoredWindow(50, 24*time.Hour), Key: user},
		}}, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Hour) })
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() { assert.Equal(t, "50", s.do("GET /", "X-User: ann").Header().Get("X-RateLimit-Limit")) })
		}
		time.Sleep(59 * time.Minute)
		w := s.do("GET /", "X-User: ann")
		assert.Equal(t, http.StatusTooManyRequests, w.Code, "long requests keep their slots")
		assert.Equal(t, "1", w.Header().Get("Retry-After"))
		wg.Wait()
		assert.Equal(t, 2, s.remaining("slots", ann))
		assert.Equal(t, 48, s.remaining("calls", ann))
	})
}

// A limpingStore settles, and then times out waiting for some other shard.
type limpingStore struct{ limiter.Store }

func (s limpingStore) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	defer time.Sleep(250 * time.Millisecond)
	return errors.Join(s.Store.Settle(ctx, checks, results), limiter.ErrUnavailable)
}

func TestARequestWaitsOutOneFailedSettlement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{Store: limpingStore{newRemoteStore()}, Layers: layers{
			{Name: "failures", Limit: perMinute(5), Key: user, CountIf: failure},
			{Name: "slots", Limit: limiter.InFlight(5), Key: user},
		}}, nil)
		began := time.Now()
		s.do("GET /", "X-User: ann")
		assert.Equal(t, 250*time.Millisecond, time.Since(began))
		time.Sleep(time.Second)
		assert.Equal(t, 5, s.remaining("slots", ann))
	})
}

func TestARenewalThatPartlyFailsLeaksNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{
			Store: limpingStore{newRemoteStore()}, Layers: layers{{Name: "slots", Limit: limiter.InFlight(5), Key: user}},
		}, func(http.ResponseWriter, *http.Request) { time.Sleep(25 * time.Second) })
		s.do("GET /", "X-User: ann")
		time.Sleep(time.Second)
		assert.Equal(t, 5, s.remaining("slots", ann))
	})
}

func TestACallersOwnLimitKeepsTheLockout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{Layers: layers{{
			Name: "user", Limit: perMinute(1).WithLockout(time.Hour),
			LimitFor: func(*http.Request) (limiter.Limit, bool) { return perMinute(3), true },
		}}}, nil)
		assert.Equal(t, 3, s.passing(3, "GET /"))
		assert.Equal(t, "3600", s.do("GET /").Header().Get("Retry-After"))
	})
}

func TestShadow(t *testing.T) {
	wouldRefuse := 0
	enforced := middleware.Layer{Name: "real", Limit: perMinute(5)}
	plain := newService(t, middleware.Config{Layers: layers{enforced}}, nil)
	shadowed := newService(t, middleware.Config{
		Layers: layers{{Name: "trial", Limit: perMinute(2), Shadow: true}, enforced, {Name: "keyed", Limit: perMinute(9), Key: user, RequireKey: true, Shadow: true}},
		Observe: func(_ *http.Request, d *middleware.Decision) {
			assert.True(t, d.Layers[2].NoKey)
			if trial := d.Layers[0]; trial.Shadow && !trial.Allowed && d.Status == 0 {
				wouldRefuse++
			}
		},
	}, nil)
	for range 8 {
		want, got := plain.do("GET /"), shadowed.do("GET /")
		assert.Equal(t, want.Code, got.Code)
		assert.Equal(t, remainingOf(want), remainingOf(got))
	}
	assert.Equal(t, 3, wouldRefuse)
}

func TestAShadowLayerDelaysNoHeader(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{
		{Name: "enforced", Limit: perMinute(5)},
		{Name: "trial", Limit: perMinute(5), Key: user, Shadow: true, CountIf: failure},
	}}, func(w http.ResponseWriter, _ *http.Request) {
		assert.Equal(t, "4", w.Header().Get("X-RateLimit-Remaining"))
	})
	assert.Equal(t, 1, s.passing(1, "GET /", "X-User: ann"))
	assert.Equal(t, 5, s.remaining("trial", ann))
}

func TestDecisionFrom(t *testing.T) {
	type key struct{}
	for _, exposed := range []bool{false, true} {
		var ctx context.Context
		var kept middleware.Decision
		s := newService(t, middleware.Config{ExposeDecision: exposed, Layers: layers{{Name: "ip", Limit: perMinute(5), Settles: true}}},
			func(_ http.ResponseWriter, r *http.Request) {
				ctx = r.Context()
				d, ok := middleware.DecisionFrom(ctx)
				assert.Equal(t, exposed, ok)
				if ctx.Value(key{}) == "first" {
					kept = d
				}
			})
		s.serve(request("GET /").WithContext(context.WithValue(t.Context(), key{}, "first")))
		s.do("GET /")
		if exposed {
			assert.Equal(t, "ip", kept.Tightest)
			assert.Equal(t, 4, kept.Layers[0].Remaining, "a later request changed it")
		}
		_, ok := middleware.DecisionFrom(ctx)
		assert.False(t, ok, "the request is over")
	}
}

func TestAPanicInAHookFreesTheSlot(t *testing.T) {
	slots := middleware.Layer{Name: "slots", Limit: limiter.InFlight(1), Key: user}
	observed := newService(t, middleware.Config{Layers: layers{slots}, Observe: func(*http.Request, *middleware.Decision) { panic("observe") }}, nil)
	assert.PanicsWithValue(t, "observe", func() { observed.do("GET /", "X-User: ann") })
	assert.Equal(t, 1, observed.remaining("slots", ann))

	inner := newService(t, middleware.Config{
		Layers: layers{{Name: "closed", Limit: perMinute(0)}},
		Refuse: func(http.ResponseWriter, *http.Request, *middleware.Decision) { panic("refuse") },
	}, nil)
	outer := newService(t, middleware.Config{Layers: layers{slots}}, inner.handler.ServeHTTP)
	assert.PanicsWithValue(t, "refuse", func() { outer.do("GET /", "X-User: ann") })
	assert.Equal(t, 1, outer.remaining("slots", ann))
}
