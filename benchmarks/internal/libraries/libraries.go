// Package libraries puts ratelayer and other Go rate limiters behind one shape,
// so that they can be measured on the same work.
package libraries

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/go-chi/httprate"
	sethvargo "github.com/sethvargo/go-limiter"
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	throttledstore "github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	ululehttp "github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	ululestore "github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/store/memstore"
)

// A Quota is a count and a period, in any library's terms.
type Quota struct {
	Count  int
	Period time.Duration
}

// A KeyFunc that is nil means the client's address, read the library's own way.
type KeyFunc = func(*http.Request) string

// A Library is set up as its own documentation shows, with its defaults.
type Library struct {
	Name string
	// Allow returns a function that charges one request to a key.
	Allow func(Quota) func(key string) bool
	// Handler limits next with one layer for each key.
	Handler func(q Quota, keys []KeyFunc, next http.Handler) http.Handler
}

// All returns ratelayer, once for each main algorithm, and its peers.
func All() []Library {
	return []Library{
		ratelayer("fixed", limiter.FixedWindow),
		ratelayer("sliding", limiter.SlidingWindow),
		ratelayer("bucket", limiter.TokenBucket),
		{"httprate", httprateAllow, stacked(httprateLayer)},
		{"sethvargo", sethvargoAllow, stacked(sethvargoLayer)},
		{"ulule", ululeAllow, stacked(ululeLayer)},
		{"throttled", throttledAllow, stacked(throttledLayer)},
		{"x-time", xtimeAllow, stacked(xtimeLayer)},
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func ratelayer(name string, algorithm func(int, time.Duration) limiter.Limit) Library {
	return Library{
		Name: "ratelayer-" + name,
		Allow: func(q Quota) func(string) bool {
			l, err := limiter.New(memstore.New(memstore.Config{}), "bench", algorithm(q.Count, q.Period))
			must(err)
			ctx := context.Background()
			return func(key string) bool {
				res, err := l.Allow(ctx, key)
				return err == nil && res.Allowed
			}
		},
		Handler: func(q Quota, keys []KeyFunc, next http.Handler) http.Handler {
			var layers []middleware.Layer
			for i, key := range keys {
				layers = append(layers, middleware.Layer{Name: fmt.Sprint("layer", i), Limit: algorithm(q.Count, q.Period), Key: key})
			}
			mw, err := middleware.New(middleware.Config{Layers: layers})
			must(err)
			return mw.Handler(next)
		},
	}
}

// stacked layers a library that has one limit to a middleware.
func stacked(layer func(Quota, KeyFunc, http.Handler) http.Handler) func(Quota, []KeyFunc, http.Handler) http.Handler {
	return func(q Quota, keys []KeyFunc, next http.Handler) http.Handler {
		for _, key := range keys {
			next = layer(q, key, next)
		}
		return next
	}
}

func orPeer(key KeyFunc) KeyFunc {
	if key != nil {
		return key
	}
	return func(r *http.Request) string {
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		return host
	}
}

func neverFailing(key KeyFunc) func(*http.Request) (string, error) {
	return func(r *http.Request) (string, error) { return key(r), nil }
}

// httprateAllow does what its middleware does with its counter, as it has no
// call that decides outside HTTP.
func httprateAllow(q Quota) func(string) bool {
	counter := httprate.NewLocalLimitCounter(q.Period)
	var mu sync.Mutex
	return func(key string) bool {
		now := time.Now().UTC()
		window := now.Truncate(q.Period)
		mu.Lock()
		defer mu.Unlock()
		current, previous, err := counter.Get(key, window, window.Add(-q.Period))
		used := float64(previous)*float64(q.Period-now.Sub(window))/float64(q.Period) + float64(current)
		return err == nil && used+1 <= float64(q.Count) && counter.Increment(key, window) == nil
	}
}

func httprateLayer(q Quota, key KeyFunc, next http.Handler) http.Handler {
	return httprate.LimitBy(q.Count, q.Period, neverFailing(orPeer(key)))(next)
}

func sethvargoStore(q Quota) sethvargo.Store {
	store, err := memorystore.New(&memorystore.Config{Tokens: uint64(q.Count), Interval: q.Period})
	must(err)
	return store
}

func sethvargoAllow(q Quota) func(string) bool {
	// Unless it is closed, the store's goroutine keeps millions of keys alive
	// into later measurements.
	handle := &struct{ store sethvargo.Store }{sethvargoStore(q)}
	runtime.AddCleanup(handle, func(s sethvargo.Store) { must(s.Close(context.Background())) }, handle.store)
	return func(key string) bool {
		_, _, _, ok, err := handle.store.Take(context.Background(), key)
		return err == nil && ok
	}
}

func sethvargoLayer(q Quota, key KeyFunc, next http.Handler) http.Handler {
	keyOf := httplimit.IPKeyFunc()
	if key != nil {
		keyOf = neverFailing(key)
	}
	mw, err := httplimit.NewMiddleware(sethvargoStore(q), keyOf)
	must(err)
	return mw.Handle(next)
}

func ululeLimiter(q Quota) *ulule.Limiter {
	return ulule.New(ululestore.NewStore(), ulule.Rate{Limit: int64(q.Count), Period: q.Period})
}

func ululeAllow(q Quota) func(string) bool {
	l := ululeLimiter(q)
	return func(key string) bool {
		res, err := l.Get(context.Background(), key)
		return err == nil && !res.Reached
	}
}

func ululeLayer(q Quota, key KeyFunc, next http.Handler) http.Handler {
	mw := ululehttp.NewMiddleware(ululeLimiter(q))
	if key != nil {
		mw.KeyGetter = key
	}
	return mw.Handler(next)
}

func throttledLimiter(q Quota) *throttled.GCRARateLimiterCtx {
	store, err := throttledstore.NewCtx(0) // a plain map, which is faster than its LRU
	must(err)
	l, err := throttled.NewGCRARateLimiterCtx(store, throttled.RateQuota{MaxRate: throttled.PerDuration(q.Count, q.Period), MaxBurst: q.Count - 1})
	must(err)
	l.SetMaxCASAttemptsLimit(1 << 20) // its default of 10 gives up under contention
	return l
}

func throttledAllow(q Quota) func(string) bool {
	l := throttledLimiter(q)
	return func(key string) bool {
		limited, _, err := l.RateLimitCtx(context.Background(), key, 1)
		return err == nil && !limited
	}
}

func throttledLayer(q Quota, key KeyFunc, next http.Handler) http.Handler {
	mw := throttled.HTTPRateLimiterCtx{RateLimiter: throttledLimiter(q), VaryBy: &throttled.VaryBy{Custom: orPeer(key)}}
	return mw.RateLimit(next)
}

// xtimeLimiters is the usual map of x/time/rate limiters under one lock.
func xtimeLimiters(q Quota) func(key string) *rate.Limiter {
	var mu sync.Mutex
	limiters := map[string]*rate.Limiter{}
	return func(key string) *rate.Limiter {
		mu.Lock()
		defer mu.Unlock()
		l := limiters[key]
		if l == nil {
			l = rate.NewLimiter(rate.Every(q.Period/time.Duration(q.Count)), q.Count)
			limiters[key] = l
		}
		return l
	}
}

func xtimeAllow(q Quota) func(string) bool {
	limiterOf := xtimeLimiters(q)
	return func(key string) bool { return limiterOf(key).Allow() }
}

// xtimeLayer is hand-written, as x/time/rate has no middleware. It sends the
// same three headers as the others.
func xtimeLayer(q Quota, key KeyFunc, next http.Handler) http.Handler {
	limiterOf, key := xtimeLimiters(q), orPeer(key)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l, now := limiterOf(key(r)), time.Now()
		allowed, tokens := l.AllowN(now, 1), l.TokensAt(now)
		w.Header().Set("X-RateLimit-Limit", strconv.Itoa(q.Count))
		w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(int(tokens)))
		w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(now.Unix()+int64((float64(q.Count)-tokens)/float64(l.Limit())), 10))
		if !allowed {
			w.Header().Set("Retry-After", strconv.Itoa(int((1-tokens)/float64(l.Limit()))+1))
			http.Error(w, "Too Many Requests", http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
}
