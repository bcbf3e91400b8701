package client_test

import (
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/client"
	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/internal/testkit/bulktest"
	"github.com/ratelayer/ratelayer/limiter"
)

func TestCallerWellUnderAShortLimitIsSurveyedOnce(t *testing.T) {
	for _, fields := range []headers.Config{{}, inSeconds} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var lastWait time.Time
			transport := client.New(client.Config{
				Base: bulktest.NewNetwork(fiveWindows(limiter.SlidingLog(20, 2*time.Second), fields).Server(t), 0),
				OnWait: func(client.Wait) {
					mu.Lock()
					defer mu.Unlock()
					lastWait = time.Now()
				},
			})
			start := time.Now()
			for range 20 {
				var wg sync.WaitGroup
				for range 5 {
					wg.Go(func() {
						status, err := statusOf(transport, bulktest.Request(http.MethodGet, "/"))
						assert.Equal(t, http.StatusOK, status, err)
					})
				}
				wg.Wait()
				time.Sleep(5 * time.Second)
			}
			assert.Less(t, lastWait.Sub(start), time.Second)
		})
	}
}
