package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/client"
)

type job struct {
	method, url, body string
	header            http.Header
	calls, workers    int
	perSecond         float64

	started, succeeded, failed atomic.Int64
	waits, waited, refusals    atomic.Int64
}

// run makes the calls, and stops at the first that fails for good.
func (j *job) run(ctx context.Context, base http.RoundTripper, progress, summary io.Writer) error {
	// All of the pacing and retrying is in this one shared client.
	httpClient := &http.Client{Transport: client.New(client.Config{
		Base:      refusalCounter{base, &j.refusals},
		PerSecond: j.perSecond,
		OnWait: func(w client.Wait) {
			j.waits.Add(1)
			j.waited.Add(int64(w.Duration))
		},
	})}

	start := time.Now()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var workers sync.WaitGroup
	for range min(j.workers, j.calls) {
		workers.Go(func() {
			for ctx.Err() == nil && j.started.Add(1) <= int64(j.calls) {
				if err := j.call(ctx, httpClient); err == nil {
					j.succeeded.Add(1)
				} else if ctx.Err() == nil {
					j.failed.Add(1)
					fail(err)
				}
			}
		})
	}
	j.showProgress(progress, start, workers.Wait)

	fmt.Fprintf(summary, "calls: %d of %d succeeded and %d failed, in %v\nwaits: %d, for %v over all workers\n429s:  %d\n",
		j.succeeded.Load(), j.calls, j.failed.Load(), time.Since(start).Round(time.Millisecond),
		j.waits.Load(), time.Duration(j.waited.Load()).Round(time.Millisecond), j.refusals.Load())
	return context.Cause(ctx)
}

func (j *job) call(ctx context.Context, httpClient *http.Client) error {
	r, err := http.NewRequestWithContext(ctx, j.method, j.url, strings.NewReader(j.body))
	if err != nil {
		return err
	}
	r.Header = j.header.Clone()
	resp, err := httpClient.Do(r)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // the URL may hold a key
	}
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("the server answered %s", resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

// showProgress keeps one line up to date until wait returns.
func (j *job) showProgress(w io.Writer, start time.Time, wait func()) {
	done := make(chan struct{})
	go func() {
		wait()
		close(done)
	}()
	for ticks, running := time.Tick(time.Second), true; running; {
		select {
		case <-ticks:
		case <-done:
			running = false
		}
		fmt.Fprintf(w, "\r%d/%d calls, %d refused, %.0f s", j.succeeded.Load(), j.calls, j.refusals.Load(), time.Since(start).Seconds())
	}
	fmt.Fprintln(w)
}

// A refusalCounter sits under the client's transport, where it sees every attempt.
type refusalCounter struct {
	base  http.RoundTripper
	count *atomic.Int64
}

func (c refusalCounter) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := c.base.RoundTrip(r)
	if err == nil && resp.StatusCode == http.StatusTooManyRequests {
		c.count.Add(1)
	}
	return resp, err
}
