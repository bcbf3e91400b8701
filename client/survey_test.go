package client_test

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/client"
	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/internal/testkit/bulktest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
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

func TestLimitOfANamedQuotaChangesDuringASurvey(t *testing.T) {
	for name, changed := range map[string]reply{
		"to 1":               gitHub("core", 1, 0, 1),
		"to 1 in a refusal":  gitHub("core", 1, 0, 1).saying(429, ""),
		"to 1 without Reset": gitHub("core", 1, 1, -1),
		"to 0":               gitHub("core", 0, 0, 1),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := play(exact(), gitHub("core", 5, 4, 2), changed, gitHub("core", 1, 0, 1))
				for range 3 {
					require.NoError(t, s.call(t, "GET /"))
				}
				assert.Less(t, s.elapsed(), 3*time.Second)
			})
		})
	}
}

// farAway adds a delay to each way of a job's round trips.
func farAway(job bulktest.Job, delay time.Duration) bulktest.Job {
	job.Client = func(network http.RoundTripper) http.RoundTripper {
		return client.New(client.Config{Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			time.Sleep(delay)
			defer time.Sleep(delay)
			return network.RoundTrip(r)
		})})
	}
	return job
}

// Reset alone allows a window's worth every 2 s, since it rounds the end of a second up.
func TestQuotaThatCannotBeSurveyedGoesByReset(t *testing.T) {
	limit := limiter.SlidingLog(10, time.Second)

	costly := fiveWindows(limit, headers.Config{})
	costly.Requests = 100
	costly.Server = func(t *testing.T) http.Handler {
		mw, err := middleware.New(middleware.Config{Layers: []middleware.Layer{
			{Name: "all", Limit: limit, Cost: func(*http.Request) int { return 2 }},
		}})
		require.NoError(t, err)
		return mw.Handler(http.HandlerFunc(bulktest.OK))
	}
	costly.Request = func(int) *http.Request {
		return bulktest.Request(http.MethodGet, "/").WithContext(client.WithCost(context.Background(), client.Cost{Units: 2}))
	}

	noLimit := fiveWindows(limit, headers.Config{})
	noLimit.Requests = 200
	noLimit.Client = func(network http.RoundTripper) http.RoundTripper {
		return client.New(client.Config{Base: network, Interpret: func(_ *http.Response, a *client.Answer) {
			a.Quotas[0].Limit, a.Quotas[0].HasLimit = 0, false
		}})
	}

	for name, job := range map[string]bulktest.Job{"a cost of 2": costly, "no Limit": noLimit} {
		for job := range job.Seeds() {
			report := job.Run(t)
			assert.Empty(t, report.Refusals, name)
			assert.Less(t, report.Took, 20*2*time.Second, name)
		}
	}
}

func TestSurveyThatTeachesNothingIsGivenUp(t *testing.T) {
	job := longJob(limiter.FixedWindow(2, time.Second), headers.Config{})
	assertOverByLessThan(t, farAway(job, 120*ms), 15)
}

func TestSlowAnswersDoNotMakeABucketSeemAWindow(t *testing.T) {
	job := farAway(longJob(limiter.TokenBucket(10, 2*time.Second), inSeconds), 120*ms)
	for job.Seed = range uint64(8) {
		assert.Empty(t, job.Run(t).Refusals, "seed %d", job.Seed)
	}
}

func TestAnswersOutOfOrderDoNotShortenAFixedWindow(t *testing.T) {
	job := fiveWindows(limiter.FixedWindow(1000, time.Second), headers.Config{})
	job.Requests, job.Workers = 3000, 100
	// With these seeds the first window ends about when the survey does.
	for _, job.Seed = range []uint64{3, 28} {
		assert.Empty(t, job.Run(t).Refusals, "seed %d", job.Seed)
	}
}

// A sliding window rounds a request's time up, so a unit is back a hair after its window.
func TestSlidingWindowIsMeasuredWithoutLatency(t *testing.T) {
	for _, limit := range []limiter.Limit{limiter.SlidingWindow(3, time.Second), limiter.SlidingWindow(10, time.Second), limiter.SlidingWindow(5, 3*time.Second)} {
		job := longJob(limit, headers.Config{})
		job.Instant = true
		assertOverByLessThan(t, job, 15)
	}
}
