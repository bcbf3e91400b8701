package redisstore_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

const (
	workers        = 16
	slowestRequest = 300 * time.Millisecond
	slowestResume  = 2 * time.Second
	greedyLimit    = 20
)

// traffic sends requests through a middleware, with every setting of the store
// and the client at its default, while a test breaks Redis.
//
// Most requests have a key of their own, which shows afterwards how often each
// was charged. The others are greedy: they share one key for each tenant.
type traffic struct {
	t       *testing.T
	store   *redisstore.Store
	handler http.Handler
	log     syncBuffer
	before  usage
	stop    func()
	serial  atomic.Int64

	mu         sync.Mutex
	answers    []answer
	stalls     []span
	goroutines int
}

type span struct{ from, to time.Time }

type answer struct {
	span
	tenant, key string
	status      int
	degraded    bool
}

type answerKey struct{}

const greedy = "greedy@example.com"

func tenantCheck(tenant string) limiter.Check { return hourly("tenant", "", tenant, limiter.MaxCount) }
func userCheck(tenant, key string) limiter.Check {
	return hourly("user", tenant, key, greedyLimit)
}

func newTraffic(t *testing.T, client redis.UniversalClient) *traffic {
	t.Helper()
	tr := &traffic{t: t}
	logger := slog.New(slog.NewTextHandler(&tr.log, nil))
	tr.store = newStore(t, client, redisstore.Config{Namespace: "faults", Failover: failover.Config{Logger: logger}})
	tenant := middleware.Header("Tenant")
	mw, err := middleware.New(middleware.Config{
		Store: tr.store, Logger: logger,
		Layers: []middleware.Layer{
			{Name: "tenant", Limit: tenantCheck("").Limit, Key: tenant},
			{Name: "user", Limit: userCheck("", "").Limit, Scope: tenant, Key: middleware.Header("User")},
		},
		Observe: func(r *http.Request, d *middleware.Decision) {
			degraded := func(l middleware.LayerResult) bool { return l.Degraded }
			r.Context().Value(answerKey{}).(*answer).degraded = slices.ContainsFunc(d.Layers, degraded)
		},
	})
	require.NoError(t, err)
	tr.handler = mw.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	return tr
}

// start spreads the workers over the tenants.
func (tr *traffic) start(tenants ...string) *traffic {
	tr.before = footprint()
	ctx, cancel := context.WithCancel(tr.t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { tr.watch(ctx) })
	for worker := range workers {
		wg.Go(func() {
			for ctx.Err() == nil {
				tr.send(tenants[worker%len(tenants)], "user"+strconv.FormatInt(tr.serial.Add(1), 10))
				tr.send(tenants[worker%len(tenants)], greedy)
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	tr.stop = func() { cancel(); wg.Wait() }
	tr.t.Cleanup(tr.stop)
	return tr
}

func (tr *traffic) send(tenant, key string) {
	a := answer{tenant: tenant, key: key}
	w := httptest.NewRecorder()
	r := httptest.NewRequestWithContext(context.WithValue(context.Background(), answerKey{}, &a), http.MethodGet, "/", nil)
	r.Header.Set("Tenant", tenant)
	r.Header.Set("User", key)
	a.from = time.Now()
	tr.handler.ServeHTTP(w, r)
	a.to, a.status = time.Now(), w.Code
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.answers = append(tr.answers, a)
}

// watch notes the times when a busy machine did not run this process, which no
// code can help, and the most goroutines that there were.
func (tr *traffic) watch(ctx context.Context) {
	const tick, noticeable = time.Millisecond, 10 * time.Millisecond
	for last := time.Now(); ctx.Err() == nil; {
		time.Sleep(tick)
		tr.mu.Lock()
		now := time.Now()
		if now.Sub(last) > noticeable {
			tr.stalls = append(tr.stalls, span{last.Add(tick), now})
		}
		last, tr.goroutines = now, max(tr.goroutines, runtime.NumGoroutine())
		tr.mu.Unlock()
	}
}

// length returns the time in s during which the process ran.
func (tr *traffic) length(s span) time.Duration {
	length := s.to.Sub(s.from)
	for _, stall := range tr.stalls {
		length -= max(min(s.to.Sub(stall.from), stall.to.Sub(s.from), stall.to.Sub(stall.from), s.to.Sub(s.from)), 0)
	}
	return length
}

// await waits for n of the tenant's requests, sent from now on with keys of
// their own, to be decided locally or in Redis. It returns the time to the first.
func (tr *traffic) await(tenant string, degraded bool, n int) (first time.Duration) {
	tr.t.Helper()
	now, seen, next := time.Now(), 0, 0
	eventually(tr.t, 20*time.Second, func() error {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		for _, a := range tr.answers[next:] {
			if a.tenant == tenant && a.key != greedy && a.degraded == degraded && a.from.After(now) {
				if seen++; seen == 1 {
					first = tr.length(span{now, a.to})
				}
			}
		}
		if next = len(tr.answers); seen < n {
			return fmt.Errorf("%d requests with Degraded=%v, and this log:\n%s", seen, degraded, tr.log.String())
		}
		return nil
	})
	return first
}

func (tr *traffic) awaitShared(tenant string) { tr.t.Helper(); tr.await(tenant, false, 3*greedyLimit) }

// awaitOutage waits for enough local decisions to put the local limit to the test.
func (tr *traffic) awaitOutage(tenant string) {
	tr.t.Helper()
	tr.await(tenant, true, 10*greedyLimit)
	require.True(tr.t, tr.store.Stats().Degraded)
}

// requireResumes is for the moment when Redis can serve again.
func (tr *traffic) requireResumes(tenant string) {
	tr.t.Helper()
	took := tr.await(tenant, false, 3*greedyLimit)
	tr.t.Logf("shared counting resumed after %v", took.Round(time.Millisecond))
	require.LessOrEqual(tr.t, took, slowestResume)
}

func (tr *traffic) greedyPassed(tenant string, degraded bool) int {
	return tr.count(func(a answer) bool {
		return a.tenant == tenant && a.key == greedy && a.degraded == degraded && a.status == http.StatusOK
	})
}

func (tr *traffic) count(match func(answer) bool) (n int) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, a := range tr.answers {
		if match(a) {
			n++
		}
	}
	return n
}

// An expectation is what differs from one fault to another.
type expectation struct {
	// outage says that the fault lasted long enough to open a breaker.
	outage bool
	// dataLost says that Redis may have forgotten what it had counted.
	dataLost bool
	// spentBefore says that the greedy key had spent its limit when the fault came.
	spentBefore bool
}

// finish stops the traffic and checks what must hold through every fault. It
// reads Redis through client.
func (tr *traffic) finish(client redis.UniversalClient, want expectation) {
	t := tr.t
	t.Helper()
	require.Eventually(t, func() bool { return !tr.store.Stats().Degraded }, slowestResume, time.Millisecond)
	tr.stop()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	require.NoError(t, tr.store.Flush(ctx))

	var slowest time.Duration
	tenants := map[string]bool{}
	for _, a := range tr.answers {
		slowest, tenants[a.tenant] = max(slowest, tr.length(a.span)), true
		if a.status != http.StatusOK && (a.key != greedy || a.status != http.StatusTooManyRequests) {
			require.Failf(t, "wrong status", "%+v", a)
		}
	}
	t.Logf("the slowest of %d requests took %v", len(tr.answers), slowest.Round(time.Millisecond))
	assert.LessOrEqual(t, slowest, slowestRequest)

	for tenant := range tenants {
		assert.LessOrEqual(t, tr.greedyPassed(tenant, true), greedyLimit, "the limit holds locally")
		if !want.dataLost {
			assert.LessOrEqual(t, tr.greedyPassed(tenant, false), greedyLimit, "the limit holds in Redis")
		}
		if want.spentBefore {
			assert.Zero(t, tr.greedyPassed(tenant, true), "what was spent stays spent")
		}
	}
	tr.checkCharges(client, want)

	log := tr.log.String()
	assert.NotContains(t, log, "example.com")
	if want.outage {
		assert.Equal(t, 1, strings.Count(log, "the store is failing"), log)
		assert.Equal(t, 1, strings.Count(log, "the store is back"), log)
		assert.Equal(t, 2+min(strings.Count(log, "missed the deadline"), 1), strings.Count(log, "\n"), log)
	}

	assert.Less(t, tr.goroutines-tr.before.goroutines, workers+64, "goroutines at the peak")
	tr.answers = nil
	requireFootprint(t, tr.before, 16<<20)
}

// checkCharges makes sure that Redis has each request once. One that was decided locally
// is there twice if Redis had decided it too, and the reply was lost.
func (tr *traffic) checkCharges(client redis.UniversalClient, want expectation) {
	cfg := exact()
	cfg.Namespace = "faults"
	observer := newStore(tr.t, client, cfg)
	own := slices.DeleteFunc(slices.Clone(tr.answers), func(a answer) bool { return a.key == greedy })
	for answers := range slices.Chunk(own, 200) {
		checks := make([]limiter.Check, len(answers))
		for i, a := range answers {
			checks[i] = userCheck(a.tenant, a.key)
			checks[i].Mode, checks[i].OnFailure = limiter.Peek, limiter.FailClosed
		}
		for i, r := range decide(tr.t, observer, checks...) {
			if charges := r.Limit - r.Remaining; charges > 2 || charges == 2 && !answers[i].degraded || charges == 0 && !want.dataLost {
				require.Failf(tr.t, "wrongly charged", "%d times: %+v", charges, answers[i])
			}
		}
	}
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
