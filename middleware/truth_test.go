package middleware_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/internal/testkit/timeline"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

// TestTheHeadersAreTrue drives random mixes of layers, and after each response
// tries what its headers promise on a copy of the store.
func TestTheHeadersAreTrue(t *testing.T) {
	refusals := 0
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		cfg := middleware.Config{Headers: headers.Config{Reset: headers.ResetSeconds}, Layers: randomLayers(r)}
		store := timeline.NewReference(time.Date(2026, time.March, 7, 23, 58, 0, 0, time.UTC))
		after := func(seconds int) *service {
			future, copied := cfg, store.Clone()
			copied.Advance(time.Duration(seconds) * time.Second)
			future.Store = copied
			return newService(t, future, nil)
		}
		cfg.Store = store
		s := newService(t, cfg, nil)

		for step := range 30 {
			store.Advance(time.Duration(r.IntN(2)*r.IntN(8_000_000)) * time.Microsecond)
			status := []int{http.StatusOK, http.StatusOK, http.StatusAccepted}[r.IntN(3)]
			w := s.do("GET /", fmt.Sprint("X-Status: ", status))
			number := func(name string) int {
				n, err := strconv.Atoi(w.Header().Get(name))
				require.NoError(t, err)
				return n
			}
			where := fmt.Sprintf("seed %d, step %d: %v", seed, step, w.Header())

			remaining, wait := number("X-RateLimit-Remaining"), number("X-RateLimit-Reset")
			require.Equal(t, remaining, after(0).passing(remaining+1, "GET /"), where)
			if w.Code == http.StatusTooManyRequests {
				refusals++
				require.Equal(t, wait, number("Retry-After"), where)
			}
			if remaining == 0 {
				require.Equal(t, 1, after(wait).passing(1, "GET /"), where)
				require.Zero(t, after(wait-1).passing(1, "GET /"), where)
			}
		}
	}
	require.Greater(t, refusals, 1000)
}

func randomLayers(r *rand.Rand) layers {
	mix := make(layers, 1+r.IntN(4))
	for i := range mix {
		count, period := 1+r.IntN(12), time.Duration(500+r.IntN(90_000))*time.Millisecond
		limit := []limiter.Limit{
			limiter.FixedWindow(count, period), limiter.AnchoredWindow(count, period), limiter.SlidingWindow(count, period),
			limiter.TokenBucket(count, period), limiter.TokenBucket(count, period).WithBurst(1 + r.IntN(15)),
			limiter.SlidingLog(count, period), limiter.Daily(count, time.UTC),
		}[r.IntN(7)]
		if r.IntN(5) == 0 {
			limit = limit.WithLockout(time.Duration(1+r.IntN(60)) * time.Second)
		}
		mix[i] = middleware.Layer{Name: fmt.Sprint("layer", i), Limit: limit, ChargeRefused: r.IntN(3) == 0, Shadow: i > 0 && r.IntN(5) == 0}
		if r.IntN(4) == 0 {
			mix[i].CountIf = func(status int) bool { return status == http.StatusOK }
		}
	}
	return mix
}
