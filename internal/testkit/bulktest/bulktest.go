// Package bulktest runs bulk jobs against a handler on fake time, to measure how
// well a client keeps to a rate limit.
package bulktest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelayer/ratelayer/client"
)

const defaultWorkers = 16

// OK answers 200.
func OK(http.ResponseWriter, *http.Request) {}

// A Job is a number of requests that goroutines send as fast as their client lets
// them.
type Job struct {
	// Server builds a fresh handler. It is called on fake time.
	Server func(*testing.T) http.Handler
	// Client wraps the network in the transport under test. Nil means package
	// client's, with its defaults.
	Client func(network http.RoundTripper) http.RoundTripper
	// Request builds request i of Requests.
	Request  func(i int) *http.Request
	Requests int
	// Workers is the number of goroutines. Zero means 16.
	Workers int
	// Instant takes away the network's delays.
	Instant bool
	// Seed chooses the network's delays, and when in a minute the job starts.
	Seed uint64
}

// A Report says how a job went.
type Report struct {
	// Lost is the requests that did not end in a 2xx.
	Lost int
	// Refusals is when the server answered 429 or 403.
	Refusals []time.Time
	Took     time.Duration
	Seed     uint64
}

func (r Report) String() string {
	return fmt.Sprintf("seed %d: %d refused, %d lost, %.1f s", r.Seed, len(r.Refusals), r.Lost, r.Took.Seconds())
}

// Over returns by how many percent the job took longer than ideal.
func (r Report) Over(ideal time.Duration) float64 {
	return 100 * (r.Took.Seconds()/ideal.Seconds() - 1)
}

// Run runs the job.
func (j Job) Run(t *testing.T) Report {
	report := Report{Seed: j.Seed}
	report.Took = j.timed(t, func(handler http.Handler) {
		network := NewNetwork(handler, j.Seed)
		network.instant = j.Instant
		sender := &http.Client{Transport: client.New(client.Config{Base: network})}
		if j.Client != nil {
			sender.Transport = j.Client(network)
		}
		var next, lost atomic.Int64
		var wg sync.WaitGroup
		for range cmp.Or(j.Workers, defaultWorkers) {
			wg.Go(func() {
				for i := int(next.Add(1)); i <= j.Requests; i = int(next.Add(1)) {
					if !succeeds(sender, j.Request(i-1)) {
						lost.Add(1)
					}
				}
			})
		}
		wg.Wait()
		report.Lost, report.Refusals = int(lost.Load()), slices.Clone(network.refusals)
	})
	return report
}

func succeeds(sender *http.Client, r *http.Request) bool {
	resp, err := sender.Do(r)
	if err != nil {
		return false
	}
	resp.Body.Close()
	return passes(resp.StatusCode)
}

func passes(status int) bool { return status/100 == 2 }

// Ideal measures the time that the limit allows: that of a caller with no
// latency, who offers each request every 20 ms, after 3 s every 100 ms and after
// two minutes every second, until it passes. The server must not hold refusals against it.
func (j Job) Ideal(t *testing.T) time.Duration {
	return j.timed(t, func(handler http.Handler) {
		for i := range j.Requests {
			r, start := received(j.Request(i)), time.Now()
			for !passes(serve(handler, r).Code) {
				switch waited := time.Since(start); {
				case waited > 2*time.Hour:
					panic("bulktest: a request has been refused for two hours")
				case waited > 2*time.Minute:
					time.Sleep(time.Second)
				case waited > 3*time.Second:
					time.Sleep(100 * time.Millisecond)
				default:
					time.Sleep(20 * time.Millisecond)
				}
			}
		}
	})
}

func (j Job) timed(t *testing.T, work func(http.Handler)) (took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		// Steps of 0.618 of a minute spread the seeds over minute and second alike.
		time.Sleep(time.Duration(j.Seed) * 37_082 * time.Millisecond % time.Minute)
		handler, start := j.Server(t), time.Now()
		work(handler)
		took = time.Since(start)
	})
	return took
}

// Request returns a request without a body. The header is pairs of name and value.
func Request(method, target string, header ...string) *http.Request {
	r, err := http.NewRequest(method, "http://api.test"+target, nil)
	if err != nil {
		panic(err)
	}
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return r
}
