package client_test

import (
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/client"
	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/internal/testkit/bulktest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

// fiveWindows returns a job of five times the limit's count, against that limit
// and any further layers.
func fiveWindows(limit limiter.Limit, fields headers.Config, more ...middleware.Layer) bulktest.Job {
	return bulktest.Job{
		Server: func(t *testing.T) http.Handler {
			mw, err := middleware.New(middleware.Config{Headers: fields, Layers: append(more, middleware.Layer{Name: "all", Limit: limit})})
			require.NoError(t, err)
			return mw.Handler(http.HandlerFunc(bulktest.OK))
		},
		Request:  func(int) *http.Request { return bulktest.Request(http.MethodGet, "/") },
		Requests: 5 * limit.Count(),
	}
}

func algorithms(perMinute int) []limiter.Limit {
	return []limiter.Limit{
		limiter.FixedWindow(perMinute, time.Minute), limiter.AnchoredWindow(perMinute, time.Minute),
		limiter.SlidingWindow(perMinute, time.Minute), limiter.SlidingLog(perMinute, time.Minute),
		limiter.TokenBucket(perMinute, time.Minute),
	}
}

func bucket(perMinute, burst int) limiter.Limit {
	return limiter.TokenBucket(perMinute, time.Minute).WithBurst(burst)
}

func TestBulkJobAgainstEachAlgorithm(t *testing.T) {
	t.Parallel()
	limits := append(algorithms(30), algorithms(200)...)
	for _, limit := range append(limits, bucket(30, 2), bucket(60, 2), bucket(100, 3), bucket(600, 5)) {
		t.Run(limit.String(), func(t *testing.T) { fiveWindows(limit, headers.Config{}).AssertClean(t) })
	}
}

func TestBulkJobInEachDialect(t *testing.T) {
	t.Parallel()
	for name, fields := range map[string]headers.Config{
		"seconds": {Reset: headers.ResetSeconds},
		"draft 6": {Dialect: headers.Draft6},
		"draft 8": {Dialect: headers.Draft8},
	} {
		for _, limit := range append(algorithms(30), bucket(30, 1), bucket(100, 3)) {
			t.Run(name+"/"+limit.String(), func(t *testing.T) { fiveWindows(limit, fields).AssertClean(t) })
		}
	}
}

func assertOverByLessThan(t *testing.T, job bulktest.Job, percent float64) {
	for job := range job.Seeds() {
		report := job.Run(t)
		assert.Zero(t, report.Lost)
		assert.Empty(t, report.Refusals)
		over := report.Over(job.Ideal(t))
		assert.Less(t, over, percent)
		t.Logf("%.1f%% longer than the limit allows", over)
	}
}

var inSeconds = headers.Config{Reset: headers.ResetSeconds}

// longJob has 300 requests, or 30 seconds' worth if that is more.
func longJob(limit limiter.Limit, fields headers.Config) bulktest.Job {
	job := fiveWindows(limit, fields)
	job.Requests = max(300, int(time.Duration(limit.Count())*30*time.Second/limit.Period()))
	return job
}

func TestBulkJobAgainstLimitsFinerThanReset(t *testing.T) {
	t.Parallel()
	limits := []limiter.Limit{
		bucket(20, 1), bucket(30, 1), bucket(60, 1), limiter.SlidingLog(1, time.Second), limiter.FixedWindow(1, 2*time.Second),
		bucket(100, 2), bucket(120, 2), bucket(300, 3), limiter.TokenBucket(10, time.Second),
	}
	for _, window := range []func(int, time.Duration) limiter.Limit{limiter.FixedWindow, limiter.AnchoredWindow, limiter.SlidingLog, limiter.SlidingWindow} {
		limits = append(limits, window(2, time.Second), window(3, time.Second), window(10, time.Second), window(10, 2*time.Second), window(20, 5*time.Second))
	}
	for _, limit := range limits {
		t.Run(limit.String(), func(t *testing.T) { assertOverByLessThan(t, longJob(limit, headers.Config{}), 15) })
		t.Run(limit.String()+" in seconds", func(t *testing.T) { assertOverByLessThan(t, longJob(limit, inSeconds), 15) })
	}
}

func TestBulkJobAgainstFineLimitsOfOtherSizes(t *testing.T) {
	t.Parallel()
	for _, limit := range []limiter.Limit{
		bucket(45, 1), bucket(55, 1), limiter.SlidingLog(20, 2*time.Second), limiter.AnchoredWindow(5, 3*time.Second),
	} {
		t.Run(limit.String(), func(t *testing.T) {
			job := fiveWindows(limit, headers.Config{})
			job.Requests = 300
			assertOverByLessThan(t, job, 15)
		})
	}
	for _, limit := range []limiter.Limit{
		limiter.FixedWindow(10, 3*time.Second), limiter.SlidingLog(20, 2*time.Second), limiter.SlidingWindow(20, 5*time.Second),
	} {
		t.Run(limit.String()+" in seconds", func(t *testing.T) {
			job := fiveWindows(limit, inSeconds)
			job.Requests = 600
			assertOverByLessThan(t, job, 15)
		})
	}
}

// The transport sends only what it can show to be safe, so these cost time, but no 429.
func TestBulkJobAgainstLimitsTooFineToMeasure(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		limit   limiter.Limit
		fields  headers.Config
		percent float64
	}{
		"burst 1":            {bucket(100, 1), headers.Config{}, 25},
		"burst 1 in seconds": {bucket(100, 1), inSeconds, 80},
		"burst 2":            {bucket(200, 2), headers.Config{}, 25},
		"a window of 1.5 s":  {limiter.SlidingLog(10, 1500*time.Millisecond), headers.Config{}, 45},
	} {
		t.Run(name, func(t *testing.T) { assertOverByLessThan(t, longJob(c.limit, c.fields), c.percent) })
	}
}

func TestBulkJobWithoutReset(t *testing.T) {
	t.Parallel()
	for _, limit := range []limiter.Limit{limiter.FixedWindow(30, time.Minute), limiter.AnchoredWindow(200, time.Minute)} {
		t.Run(limit.String(), func(t *testing.T) {
			fiveWindows(limit, headers.Config{Reset: headers.ResetUnixOnRefusal}).AssertOneRefusalPerWindow(t)
		})
	}
}

func TestBulkJobWithoutQuotaFields(t *testing.T) {
	t.Parallel()
	for _, limit := range append(algorithms(30), bucket(100, 3)) {
		t.Run(limit.String(), func(t *testing.T) {
			fiveWindows(limit, headers.Config{Dialect: headers.None}).AssertNoneLost(t)
		})
	}
}

func TestBulkJobOverHeavyAndLightRoutes(t *testing.T) {
	t.Parallel()
	for _, heavy := range algorithms(30) {
		for _, every := range []int{2, 10} {
			t.Run(heavy.String()+"/one in "+strconv.Itoa(every), func(t *testing.T) {
				job := fiveWindows(limiter.AnchoredWindow(120, time.Minute), headers.Config{},
					middleware.Layer{Name: "heavy", Limit: heavy, Routes: []string{"/search"}})
				job.Request = func(i int) *http.Request {
					if i%every == 0 {
						return bulktest.Request(http.MethodGet, "/search")
					}
					return bulktest.Request(http.MethodGet, "/")
				}
				job.AssertClean(t)
			})
		}
	}
}

func slowJob(limit limiter.Limit) bulktest.Job {
	job := fiveWindows(limit, headers.Config{})
	server := job.Server
	job.Server = func(t *testing.T) http.Handler {
		handler := server(t)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handler.ServeHTTP(w, r)
			time.Sleep(5 * time.Second)
		})
	}
	return job
}

func TestBulkJobAgainstASlowHandler(t *testing.T) {
	t.Parallel()
	for _, limit := range algorithms(30) {
		t.Run(limit.String(), func(t *testing.T) {
			report := slowJob(limit).Run(t)
			assert.Zero(t, report.Lost)
			assert.Empty(t, report.Refusals)
			t.Log(report)
		})
	}
}

// The 16 first requests cannot both go before the first answer and keep to a limit of 10.
func TestBulkJobAgainstASlowHandlerWithASmallLimit(t *testing.T) {
	t.Parallel()
	for firstWait, refusals := range map[time.Duration]int{0: 16 - 10, 10 * time.Second: 0} {
		job := slowJob(limiter.TokenBucket(10, time.Minute))
		job.Client = func(network http.RoundTripper) http.RoundTripper {
			return client.New(client.Config{Base: network, FirstWait: firstWait})
		}
		report := job.Run(t)
		assert.Zero(t, report.Lost)
		assert.Len(t, report.Refusals, refusals)
	}
}

func TestBulkJobWithSkewedServerClock(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-time.Hour - 300*time.Millisecond, 700 * time.Millisecond, 24 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			job := fiveWindows(bucket(60, 3), headers.Config{})
			job.Server = func(*testing.T) http.Handler { return skewedServer(bucket(60, 3), skew) }
			job.AssertClean(t)
		})
	}
}

func skewedServer(limit limiter.Limit, skew time.Duration) http.Handler {
	var mu sync.Mutex
	var state limiter.State
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		now := time.Now().Add(skew)
		checks, results := []limiter.Check{{Layer: "all", Limit: limit, Cost: 1}}, make([]limiter.Result, 1)
		state.Decide(&checks[0], now.UnixMicro(), false, &results[0])
		w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
		if (headers.Config{}).Write(w.Header(), checks, results).Refused {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
}
