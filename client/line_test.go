package client_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/client"
)

func TestRequestThatGivesUpLeavesNobodyWaitingBehindIt(t *testing.T) {
	both := func(heavy string) reply { return reply{}.with("RateLimit", `"all";r=40;t=100, "heavy";`+heavy) }
	for name, spent := range map[string]string{"past MaxWait": "r=0;t=3600", "past its deadline": "r=0;t=250"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				light := reply{}.with("RateLimit", `"all";r=40;t=100`)
				s := play(exact(), light, both("r=90;t=100"), both(spent).taking(time.Second), light)
				require.NoError(t, s.call(t, "GET /light"))
				require.NoError(t, s.call(t, "GET /heavy"))
				var wg sync.WaitGroup
				wg.Go(func() { assert.NoError(t, s.call(t, "GET /heavy")) })
				synctest.Wait()
				wg.Go(func() {
					r := within(t, 200*time.Second, newRequest(t, http.MethodGet, "http://api.test/heavy", nil))
					_, err := s.send(r.WithContext(client.WithCost(r.Context(), client.Cost{Units: 50})))
					assert.Error(t, err)
				})
				synctest.Wait()
				_, err := s.send(within(t, time.Hour, newRequest(t, http.MethodGet, "http://api.test/light", nil)))
				require.NoError(t, err)
				assert.Equal(t, time.Second, s.elapsed())
				wg.Wait()
			})
		})
	}
}

// fixedWindows is a server that allows each path so many requests a minute.
func fixedWindows(limit int) roundTripFunc {
	var mu sync.Mutex
	used := map[string]int{}
	return func(r *http.Request) (*http.Response, error) {
		time.Sleep(50 * ms)
		mu.Lock()
		defer mu.Unlock()
		now := time.Now().Unix()
		window := fmt.Sprint(r.URL.Path, now/60)
		used[window]++
		resp := &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Header: http.Header{
			"X-Ratelimit-Resource": {r.URL.Path}, "X-Ratelimit-Limit": {strconv.Itoa(limit)},
			"X-Ratelimit-Remaining": {strconv.Itoa(max(limit-used[window], 0))}, "X-Ratelimit-Reset": {fmt.Sprint(60 - now%60)},
		}}
		if used[window] > limit {
			resp.StatusCode = http.StatusTooManyRequests
		}
		return resp, nil
	}
}

// A waiter that is never woken fails this test as a deadlock.
func TestEveryWaiterOfAMixedLineIsServed(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			transport := client.New(client.Config{Base: fixedWindows(10), PerSecond: float64(seed % 3), Attempts: 20})
			var wg sync.WaitGroup
			for range 150 {
				ctx, cancel := context.WithCancel(client.WithCost(t.Context(), client.Cost{Units: random.IntN(4)}))
				defer cancel()
				r := newRequest(t, http.MethodGet, fmt.Sprintf("http://api.test/%c", 'a'+random.IntN(3)), nil).WithContext(ctx)
				kind, patience := random.IntN(4), time.Duration(random.IntN(90_000))*ms
				switch kind {
				case 0:
					r = within(t, patience, r)
				case 1:
					time.AfterFunc(patience, cancel)
				}
				wg.Go(func() {
					start := time.Now()
					status, err := statusOf(transport, r)
					if kind <= 1 {
						assert.LessOrEqual(t, time.Since(start), patience+50*ms, "seed %d", seed)
					} else if assert.NoError(t, err, "seed %d", seed) {
						assert.Equal(t, http.StatusOK, status, "seed %d", seed)
					}
				})
				time.Sleep(time.Duration(random.IntN(3)) * 200 * ms)
			}
			wg.Wait()
		})
	}
}
