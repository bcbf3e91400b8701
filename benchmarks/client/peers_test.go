package client_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/go-chi/httprate"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/stretchr/testify/assert"
	ulule "github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	"github.com/ulule/limiter/v3/drivers/store/memory"

	"github.com/ratelayer/ratelayer/internal/testkit/bulktest"
	"github.com/ratelayer/ratelayer/internal/testkit/vendortest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

var servers = []struct {
	name  string
	limit func(perMinute int) func(http.Handler) http.Handler
}{
	{"httprate", func(perMinute int) func(http.Handler) http.Handler {
		return httprate.NewRateLimiter(perMinute, time.Minute).Handler
	}},
	{"ulule", func(perMinute int) func(http.Handler) http.Handler {
		// Without a clean-up interval it starts no goroutine, which fake time would wait for.
		store := memory.NewStoreWithOptions(ulule.StoreOptions{})
		return stdlib.NewMiddleware(ulule.New(store, ulule.Rate{Limit: int64(perMinute), Period: time.Minute})).Handler
	}},
	{"ratelayer bucket", func(perMinute int) func(http.Handler) http.Handler {
		return middleware.ByIP(limiter.TokenBucket(perMinute, time.Minute))
	}},
}

// baseline is go-retryablehttp with its default five attempts and backoff.
func baseline(network http.RoundTripper) http.RoundTripper {
	c := retryablehttp.NewClient()
	c.HTTPClient, c.Logger = &http.Client{Transport: network}, nil
	return &retryablehttp.RoundTripper{Client: c}
}

// TestBulkJobs sends five windows' worth of requests, and prints the means.
func TestBulkJobs(t *testing.T) {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "server\tper minute\tlimit allows\tclient\t429s\tlost\ttook")
	for _, server := range servers {
		for _, perMinute := range []int{30, 100, 600} {
			job := bulktest.Job{
				Server:   func(*testing.T) http.Handler { return server.limit(perMinute)(http.HandlerFunc(bulktest.OK)) },
				Request:  func(int) *http.Request { return bulktest.Request(http.MethodGet, "/") },
				Requests: 5 * perMinute,
			}
			t.Run(fmt.Sprint(server.name, "/", perMinute), func(t *testing.T) {
				job.AssertClean(t)
				// These servers count from their start, so the seed does not change this.
				row := fmt.Sprintf("%s\t%d\t%.0f s", server.name, perMinute, job.Ideal(t).Seconds())
				fmt.Fprintf(w, "%s\tratelayer\t%v\n", row, measure(t, job))
				job.Client = baseline
				theirs := measure(t, job)
				assert.Positive(t, theirs.refused, "the job is too small to meet the limit")
				fmt.Fprintf(w, "%s\tretryablehttp\t%v\n", row, theirs)
			})
		}
	}
	w.Flush()
	t.Log("\n" + table.String())
}

// ulule rounds Reset down, so its first window's Reset brings a refusal.
func TestShortWindowWhoseResetIsRoundedDown(t *testing.T) {
	for _, rate := range []ulule.Rate{{Limit: 10, Period: time.Second}, {Limit: 5, Period: 2 * time.Second}} {
		job := bulktest.Job{
			Server: func(*testing.T) http.Handler {
				store := memory.NewStoreWithOptions(ulule.StoreOptions{})
				return stdlib.NewMiddleware(ulule.New(store, rate)).Handler(http.HandlerFunc(bulktest.OK))
			},
			Request:  func(int) *http.Request { return bulktest.Request(http.MethodGet, "/") },
			Requests: 300,
		}
		for job := range job.Seeds() {
			report := job.Run(t)
			over := report.Over(job.Ideal(t))
			assert.Zero(t, report.Lost)
			assert.LessOrEqual(t, len(report.Refusals), 1)
			assert.Less(t, over, 15.0)
			t.Logf("%d in %v: %v, %.1f%% longer than the limit allows", rate.Limit, rate.Period, report, over)
		}
	}
}

// TestVendors does the same against the mocks of public APIs.
func TestVendors(t *testing.T) {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "job\trequests\tlimit allows\trefused\tlost\ttook\tretryablehttp: refused\tlost\ttook")
	for _, c := range vendortest.Cases() {
		ours, allowed := measure(t, c.Job), c.Ideal(t)
		assert.Zero(t, ours.lost, c.Name)
		c.Client = baseline
		fmt.Fprintf(w, "%s\t%d\t%.1f s\t%v\t%v\n", c.Name, c.Requests, allowed.Seconds(), ours, measure(t, c.Job))
	}
	w.Flush()
	t.Log("\n" + table.String())
}

type totals struct{ runs, refused, lost, seconds float64 }

func measure(t *testing.T, job bulktest.Job) totals {
	var sum totals
	for job := range job.Seeds() {
		report := job.Run(t)
		sum.runs++
		sum.refused += float64(len(report.Refusals))
		sum.lost += float64(report.Lost)
		sum.seconds += report.Took.Seconds()
	}
	return sum
}

func (s totals) String() string {
	return fmt.Sprintf("%.0f\t%.0f\t%.1f s", s.refused/s.runs, s.lost/s.runs, s.seconds/s.runs)
}
