package limitcache_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/demotest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/limitcache"
	"github.com/ratelayer/ratelayer/store/memstore"
)

const get = "GET /"

var errDown = errors.New("down")

func monthly(count int) limiter.Limit { return limiter.Monthly(count, time.UTC) }

// An answer is what the lookup does, as of the moment at which it is called.
type answer struct {
	count int
	err   error
	delay time.Duration
	first func()
}

// A rig is two layers, each with a limit of 20 of its own, on one cache.
type rig struct {
	demotest.Client
	cache *limitcache.Cache[int]
	store limiter.Store

	mu       sync.Mutex
	answer   answer
	calls    int
	degraded bool
	logs     bytes.Buffer
}

func run(t *testing.T, cfg limitcache.Config, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		g := &rig{store: memstore.New(memstore.Config{}), answer: answer{count: 200}}
		g.T = t
		g.restart(cfg)
		test(g)
		time.Sleep(time.Minute) // A goroutine that outlasts this fails the test.
	})
}

// restart gives the rig an empty cache, and keeps its store.
func (g *rig) restart(cfg limitcache.Config) {
	cfg.Logger = slog.New(slog.NewTextHandler(&g.logs, nil))
	var err error
	g.cache, err = limitcache.New(g.lookup, cfg)
	require.NoError(g, err)
	key := middleware.BearerToken
	mw, err := middleware.New(middleware.Config{
		Store: g.store, Logger: slog.New(slog.DiscardHandler),
		Layers: []middleware.Layer{
			{Name: "a", Limit: monthly(20), Key: key, LimitFor: g.cache.LimitFor(key, monthly)},
			{Name: "b", Limit: monthly(20), Key: key, LimitFor: g.cache.LimitFor(key, func(n int) limiter.Limit { return monthly(2 * n) })},
		},
		Observe: func(_ *http.Request, d *middleware.Decision) {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.degraded = d.Layers[0].Degraded
		},
	})
	require.NoError(g, err)
	g.Handler = mw.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

func (g *rig) lookup(ctx context.Context, _ string) (int, error) {
	g.mu.Lock()
	a := g.answer
	g.calls++
	g.mu.Unlock()
	if a.first != nil {
		a.first()
	}
	select {
	case <-time.After(a.delay):
		return a.count, a.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (g *rig) set(a answer) {
	synctest.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.answer = a
}

func (g *rig) lookups() int {
	synctest.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.calls
}

// expect makes a request, and checks the limit that it got and how long it waited.
func (g *rig) expect(key string, limit int, wait time.Duration) {
	g.Helper()
	start := time.Now()
	assert.Equal(g, strconv.Itoa(limit), g.WithToken(key).Do(get).Header().Get("X-RateLimit-Limit"))
	assert.Equal(g, wait, time.Since(start))
}

func TestTheLastKnownPlanOutlastsFailedLookups(t *testing.T) {
	run(t, limitcache.Config{}, func(g *rig) {
		tenant := g.WithToken("acme")
		tenant.Expect(51, http.StatusOK, get)
		g.set(answer{err: errDown})
		for i := range 3 {
			time.Sleep(24 * time.Hour)
			assert.Contains(g, demotest.Quota(tenant.Expect(1, http.StatusOK, get)), fmt.Sprintf("Limit=200 Remaining=%d ", 148-i))
			assert.False(g, g.degraded)
		}
		assert.Equal(g, 4, g.lookups())
	})
}

func TestANeverSeenCallerIsCountedApart(t *testing.T) {
	run(t, limitcache.Config{}, func(g *rig) {
		g.WithToken("acme").Expect(51, http.StatusOK, get)
		g.restart(limitcache.Config{})
		g.set(answer{err: errDown})
		tenant := g.WithToken("acme")
		assert.Equal(g, "5", tenant.Exhaust(20, get).Header().Get("Retry-After"))
		assert.True(g, g.degraded)
		time.Sleep(3 * time.Second)
		assert.Equal(g, "2", tenant.Exhaust(0, get).Header().Get("Retry-After"))
		assert.Equal(g, 2, g.lookups())

		g.set(answer{count: 200, delay: time.Millisecond})
		time.Sleep(2 * time.Second)
		assert.Contains(g, demotest.Quota(tenant.Expect(1, http.StatusOK, get)), "Limit=200 Remaining=148 ")
		assert.False(g, g.degraded)
	})
}

func TestRequestsShareALookupThatNoneCanCancel(t *testing.T) {
	run(t, limitcache.Config{}, func(g *rig) {
		g.set(answer{count: 200, delay: 100 * time.Millisecond})
		ctx, hangUp := context.WithCancel(g.Context())
		var wg sync.WaitGroup
		wg.Go(func() {
			_, err := g.cache.Get(ctx, "acme")
			assert.ErrorIs(g, err, context.Canceled)
		})
		synctest.Wait()
		for range 50 {
			wg.Go(func() { g.expect("acme", 200, 100*time.Millisecond) })
		}
		hangUp()
		wg.Wait()
		assert.Equal(g, 1, g.lookups())
	})
}

func TestOnlyAFirstLookupIsWaitedFor(t *testing.T) {
	run(t, limitcache.Config{}, func(g *rig) {
		g.set(answer{count: 200, delay: time.Second})
		g.expect("acme", 20, 250*time.Millisecond) // Two layers wait once.
		assert.True(g, g.degraded)
		g.expect("acme", 20, 0)
		g.set(answer{count: 300, delay: time.Second})
		time.Sleep(2 * time.Minute)
		g.expect("acme", 200, 0)
		time.Sleep(2 * time.Second)
		g.expect("acme", 300, 0)
		assert.Equal(g, 2, g.lookups())
	})
}

func TestFailuresAreRetriedAtAPaceAndHoldNoKey(t *testing.T) {
	for logged, a := range map[string]answer{
		"wrapError":     {err: fmt.Errorf("GET /plans/acme: %w", errDown)},
		"timed out":     {delay: time.Hour},
		"cache_test.go": {first: func() { panic("acme") }},
		"panicked":      {first: runtime.Goexit},
	} {
		t.Run(logged, func(t *testing.T) {
			run(t, limitcache.Config{Timeout: time.Millisecond}, func(g *rig) {
				g.set(a)
				for range 30 {
					_, err := g.cache.Get(g.Context(), "acme")
					require.Error(g, err)
					assert.NotContains(g, err.Error(), "acme")
					time.Sleep(time.Second)
				}
				assert.Equal(g, 6, g.lookups())
				assert.Equal(g, 1, strings.Count(g.logs.String(), "level=WARN"))
				assert.Contains(g, g.logs.String(), logged)
				assert.NotContains(g, g.logs.String(), "acme")
			})
		})
	}
}

func TestNoLimitIsAnAnswer(t *testing.T) {
	run(t, limitcache.Config{}, func(g *rig) {
		g.WithToken("acme").Expect(15, http.StatusOK, get)
		g.set(answer{err: fmt.Errorf("cancelled: %w", limitcache.ErrNoLimit)})
		require.NoError(g, g.cache.Refresh(g.Context(), "acme"))
		time.Sleep(30 * time.Second)
		g.WithToken("acme").Exhaust(5, get)
		assert.False(g, g.degraded)
		assert.Equal(g, 2, g.lookups())
		assert.Empty(g, g.logs.String())
	})
}

func TestAnEmptyKeyMakesNoLookup(t *testing.T) {
	run(t, limitcache.Config{}, func(g *rig) {
		g.Exhaust(20, get)
		assert.False(g, g.degraded)
		require.NoError(g, g.cache.Refresh(g.Context(), ""))
		assert.Zero(g, g.lookups())
	})
}

func TestAFailedRefreshKeepsTheValue(t *testing.T) {
	run(t, limitcache.Config{}, func(g *rig) {
		g.expect("acme", 200, 0)
		g.set(answer{err: errDown})
		require.ErrorIs(g, g.cache.Refresh(g.Context(), "acme"), errDown)
		g.expect("acme", 200, 0)
		g.set(answer{count: 500})
		require.NoError(g, g.cache.Refresh(g.Context(), "acme"))
		g.expect("acme", 500, 0)
	})
}

func TestRefreshDistrustsAnOlderLookup(t *testing.T) {
	run(t, limitcache.Config{}, func(g *rig) {
		g.set(answer{count: 200, delay: time.Second})
		g.expect("patient", 20, 250*time.Millisecond)
		g.expect("hasty", 20, 250*time.Millisecond)
		g.set(answer{count: 500})
		gone, cancel := context.WithCancel(g.Context())
		cancel()
		require.ErrorIs(g, g.cache.Refresh(gone, "hasty"), context.Canceled)
		require.NoError(g, g.cache.Refresh(g.Context(), "patient"))
		g.expect("patient", 500, 0)

		time.Sleep(time.Second)
		g.WithToken("hasty").Do(get)
		synctest.Wait()
		g.expect("hasty", 500, 0)
	})
}

func TestLookupsAreBounded(t *testing.T) {
	run(t, limitcache.Config{MaxLookups: 2}, func(g *rig) {
		burst := func(prefix string, n, limit int) {
			var wg sync.WaitGroup
			for i := range n {
				wg.Go(func() {
					w := g.WithToken(prefix + strconv.Itoa(i)).Do(get)
					assert.Equal(g, strconv.Itoa(limit), w.Header().Get("X-RateLimit-Limit"))
				})
			}
			wg.Wait()
		}
		start := time.Now()
		g.set(answer{count: 200, delay: 50 * time.Millisecond})
		burst("quick", 8, 200)
		assert.Equal(g, 200*time.Millisecond, time.Since(start), "callers take turns")

		g.set(answer{delay: time.Hour})
		burst("slow", 50, 20)
		assert.Equal(g, 450*time.Millisecond, time.Since(start))
		assert.Equal(g, 8+2, g.lookups())
	})
}

func TestKeysAreBounded(t *testing.T) {
	run(t, limitcache.Config{MaxKeys: 2}, func(g *rig) {
		long := strings.Repeat("k", 1<<16)
		for _, key := range []string{"oldest", long + "1", long + "2"} {
			g.expect(key, 200, 0)
		}
		for i, err := range []error{errDown, errDown, limitcache.ErrNoLimit, limitcache.ErrNoLimit, errDown} {
			g.set(answer{err: err})
			g.expect(strconv.Itoa(i), 20, 0)
		}
		g.expect(long+"1", 200, 0)
		g.expect(long+"2", 200, 0)
		g.expect("oldest", 20, 0)
	})
}

func TestEvictionStartsNoSecondLookup(t *testing.T) {
	run(t, limitcache.Config{MaxKeys: 1}, func(g *rig) {
		g.set(answer{delay: time.Hour})
		g.expect("one", 20, 250*time.Millisecond)
		g.expect("two", 20, 250*time.Millisecond)
		g.expect("one", 20, 0)
		assert.Equal(g, 2, g.lookups())
	})
}

func TestEvictionDoesNotLengthenAWait(t *testing.T) {
	run(t, limitcache.Config{MaxKeys: 1, MaxLookups: 1}, func(g *rig) {
		g.set(answer{delay: time.Hour})
		var wg sync.WaitGroup
		for i := range 5 {
			wg.Go(func() {
				start := time.Now()
				_, err := g.cache.Get(g.Context(), strconv.Itoa(i))
				assert.Equal(g, 250*time.Millisecond, time.Since(start))
				assert.Error(g, err)
			})
			time.Sleep(10 * time.Millisecond)
		}
		wg.Wait()
	})
}

func TestBadSettings(t *testing.T) {
	_, err := limitcache.New[int](nil, limitcache.Config{RefreshAfter: -1, RetryAfter: -1, MaxWait: -time.Second, Timeout: -1, MaxKeys: -1, MaxLookups: -1})
	for _, fault := range []string{"lookup is nil", "RefreshAfter", "RetryAfter", "MaxWait is -1s", "Timeout", "MaxKeys is -1", "MaxLookups"} {
		require.ErrorContains(t, err, fault)
	}
	assert.Panics(t, func() { limitcache.LimitFor(middleware.BearerToken, nil) })
}
