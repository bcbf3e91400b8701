package vendortest

import (
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// The mocks count for themselves and write their own fields, so that they share
// no mistake with the library.

// serial makes a handler of a function that is not safe for concurrent use.
func serial(serve func(h http.Header, r *http.Request) (status int, body string)) http.Handler {
	var mu sync.Mutex
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		status, body := serve(w.Header(), r)
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	})
}

// A window starts at its first request.
type window struct {
	limit, used int
	length      time.Duration
	end         time.Time
}

func (w *window) left() int {
	if !time.Now().Before(w.end) {
		w.used, w.end = 0, time.Now().Add(w.length)
	}
	return w.limit - w.used
}

// A bucket refills at an even rate, from empty to full in its period.
type bucket struct {
	limit  int
	period time.Duration
	fullAt time.Time
}

func (b *bucket) timeFor(units int) time.Duration {
	return time.Duration(float64(b.period) * float64(units) / float64(b.limit))
}

func (b *bucket) untilFull() time.Duration { return max(time.Until(b.fullAt), 0) }

func (b *bucket) left() int {
	return int(float64(b.limit) * float64(b.period-b.untilFull()) / float64(b.period))
}

func (b *bucket) wait(units int) time.Duration { return b.untilFull() + b.timeFor(units) - b.period }

func (b *bucket) take(units int) { b.fullAt = time.Now().Add(b.untilFull() + b.timeFor(units)) }

// takeAll takes each cost from its bucket, or else returns the wait for them all.
func takeAll(costs map[*bucket]int) (wait time.Duration) {
	for b, units := range costs {
		wait = max(wait, b.wait(units))
	}
	if wait == 0 {
		for b, units := range costs {
			b.take(units)
		}
	}
	return wait
}

func setCount(h http.Header, name string, n int) { h.Set(name, strconv.Itoa(n)) }

func setRetryAfter(h http.Header, wait time.Duration) {
	setCount(h, "Retry-After", int(math.Ceil(wait.Seconds())))
}
