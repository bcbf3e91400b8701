package redisstore_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func TestDelayedRequestsOnTwoReplicasKeepTheLimit(t *testing.T) {
	for name, start := range map[string]topology{"standalone": standalone, "cluster": cluster} {
		t.Run(name, func(t *testing.T) {
			newClient, cfg := start(t), exact()
			var served atomic.Int64
			var wg sync.WaitGroup
			var mw *middleware.Middleware
			began := time.Now()
			for range 2 {
				var err error
				mw, err = middleware.New(middleware.Config{Store: newStore(t, newClient(), cfg), Layers: []middleware.Layer{
					{Name: "api", Limit: limiter.TokenBucket(10, time.Second).WithBurst(1), Key: middleware.Everyone, MaxDelay: time.Second},
					{Name: "total", Limit: limiter.AnchoredWindow(1000, time.Hour)},
				}})
				require.NoError(t, err)
				handler := mw.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
					nth := served.Add(1)
					assert.GreaterOrEqual(t, time.Since(began), time.Duration(nth-1)*100*time.Millisecond, "request %d came early", nth)
				}))
				for range 30 {
					wg.Go(func() { handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)) })
				}
			}
			wg.Wait()
			assert.Greater(t, served.Load(), int64(3), "nobody was delayed")
			assert.Eventually(t, func() bool {
				usage, err := mw.Usage(httptest.NewRequest(http.MethodGet, "/", nil))
				return err == nil && usage[1].Remaining == 1000-int(served.Load())
			}, 10*time.Second, 10*time.Millisecond, "a request that waited in vain was charged")
		})
	}
}
