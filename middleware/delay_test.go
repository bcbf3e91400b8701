package middleware_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

const ms = time.Millisecond

var delayed = middleware.Layer{Name: "api", Limit: limiter.TokenBucket(10, time.Second).WithBurst(1), Key: user, MaxDelay: 500 * ms}

// atOnce makes requests that arrive in order, at one instant. It returns the
// status of each, and how long it took.
func (s *service) atOnce(requests ...*http.Request) []string {
	outcomes := make([]string, len(requests))
	var wg sync.WaitGroup
	for i, r := range requests {
		wg.Go(func() {
			began := time.Now()
			outcomes[i] = fmt.Sprint(s.serve(r).Code, " ", time.Since(began))
		})
		synctest.Wait()
	}
	wg.Wait()
	return outcomes
}

func from(users ...string) (requests []*http.Request) {
	for _, name := range users {
		requests = append(requests, request("GET /", "X-User: "+name))
	}
	return requests
}

func fromAnn(n int) (requests []*http.Request) {
	for range n {
		requests = append(requests, from("ann")...)
	}
	return requests
}

func TestMaxDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var observed atomic.Int64
		s := newService(t, middleware.Config{
			Layers:  layers{delayed, {Name: "all", Limit: perMinute(99), Key: user}},
			Observe: func(*http.Request, *middleware.Decision) { observed.Add(1) },
		}, nil)
		outcomes := s.atOnce(fromAnn(30)...)
		assert.Equal(t, []string{"200 0s", "200 100ms", "200 200ms", "200 300ms", "200 400ms", "200 500ms"}, outcomes[:6])
		for _, outcome := range outcomes[6:] {
			assert.Equal(t, "429 0s", outcome)
		}
		assert.EqualValues(t, 30, observed.Load())
		assert.Equal(t, 99-6, s.remaining("all", ann))
	})
}

func TestADelayedWindowLetsItsWholeCountThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{Layers: layers{{Name: "api", Limit: limiter.FixedWindow(2, time.Second), MaxDelay: time.Second}}}, nil)
		assert.Equal(t, []string{"200 0s", "200 0s", "200 1s", "200 1s", "429 0s"}, s.atOnce(fromAnn(5)...))
	})
}

func TestARefusalBehindAQueueGivesTheQueuesWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{Layers: layers{{Name: "api", Limit: limiter.TokenBucket(1, time.Second), MaxDelay: 3 * time.Second}}}, nil)
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() { s.do("GET /") })
		}
		synctest.Wait()
		assert.Equal(t, "4", s.do("GET /").Header().Get("Retry-After"))
		wg.Wait()
	})
}

func TestACallerWhoLeavesTheQueueIsChargedNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{Layers: layers{delayed, {Name: "all", Limit: perMinute(99), Key: user, ChargeRefused: true}}}, nil)
		ctx, hangUp := context.WithCancel(t.Context())
		time.AfterFunc(30*ms, hangUp)
		requests := fromAnn(4)
		requests[1] = requests[1].WithContext(ctx)
		assert.Equal(t, []string{"200 0s", "503 30ms", "200 100ms", "200 200ms"}, s.atOnce(requests...))
		assert.Equal(t, 99-3, s.remaining("all", ann))
		assert.Empty(t, s.log.String())
	})
}

func TestALayerWithoutMaxDelayRefusesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		everyone := delayed
		everyone.Key = middleware.Everyone
		s := newService(t, middleware.Config{Layers: layers{everyone, {Name: "user", Limit: perMinute(1), Key: user}}}, nil)
		assert.Equal(t, []string{"200 0s", "429 0s", "200 100ms", "429 0s", "200 200ms"}, s.atOnce(from("ann", "ann", "bob", "ann", "cy")...))
	})
}

func TestOnlyARealRefusalIsChargedOrLocksOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locking := delayed
		locking.Limit, locking.CountIf = locking.Limit.WithLockout(time.Hour), func(int) bool { return true }
		s := newService(t, middleware.Config{Layers: layers{locking, {Name: "all", Limit: perMinute(99), Key: user, ChargeRefused: true}}}, nil)
		assert.Equal(t, []string{"200 0s", "200 100ms", "200 200ms"}, s.atOnce(fromAnn(3)...))
		assert.Equal(t, 99-3, s.remaining("all", ann))

		time.Sleep(time.Second)
		assert.Equal(t, "429 0s", s.atOnce(fromAnn(7)...)[6])
		assert.Equal(t, 99-3-7, s.remaining("all", ann))
		assert.Equal(t, "3600", s.do("GET /", "X-User: ann").Header().Get("Retry-After"))
	})
}

func TestAFreedSlotWakesTheHead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{Layers: layers{{Name: "slots", Limit: limiter.InFlight(1), MaxDelay: 500 * ms}}},
			func(http.ResponseWriter, *http.Request) { time.Sleep(230 * ms) })
		assert.Equal(t, []string{"200 230ms", "200 460ms", "200 690ms", "429 500ms", "429 500ms"}, s.atOnce(fromAnn(5)...))
	})
}

func TestAShadowLayerDelaysNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trial := delayed
		trial.Shadow = true
		assert.Equal(t, []string{"200 0s", "200 0s"}, newService(t, middleware.Config{Layers: layers{trial}}, nil).atOnce(fromAnn(2)...))
	})
}

func TestAStoresLatencyCostsNoWaiterItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, middleware.Config{Store: slowStore{newRemoteStore()}, Layers: layers{delayed}}, nil)
		var served atomic.Int64
		var wg sync.WaitGroup
		for range 30 {
			wg.Go(func() { served.Add(int64(s.passing(1, "GET /", "X-User: ann"))) })
		}
		wg.Wait()
		assert.EqualValues(t, 6, served.Load())
	})
}

type slowStore struct{ limiter.Store }

func (s slowStore) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	time.Sleep(ms)
	return s.Store.Decide(ctx, checks, results)
}
