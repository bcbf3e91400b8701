package failover_test

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
)

// asks reports whether a request reaches the remote store.
func (r *rig) asks(checks ...limiter.Check) bool {
	r.Helper()
	before := r.remote.calls.Load()
	r.decide(checks...)
	return r.remote.calls.Load() > before
}

func TestRefusalIsRememberedForASecond(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		spent, other := hourly("spent", 1), hourly("other", 5)
		r.decide(spent, other)
		r.decide(spent, other)

		time.Sleep(time.Second - time.Microsecond)
		want := make([]limiter.Result, 2)
		require.NoError(r, r.remote.counters.Decide(r.Context(), []limiter.Check{spent, other}, want))
		assert.Equal(r, want, r.decide(spent, other), "the waits count down")
		assert.EqualValues(r, 2, r.remote.calls.Load())
		assert.EqualValues(r, 1, r.store.Stats().Remembered)

		time.Sleep(time.Microsecond)
		assert.True(r, r.asks(spent, other))
	})
}

func TestRememberedRefusalEndsWithTheTrueWait(t *testing.T) {
	for _, latency := range []time.Duration{0, 30 * time.Millisecond} {
		run(t, failover.Config{}, func(r *rig) {
			c := check("bucket", limiter.TokenBucket(1, 300*time.Millisecond))
			r.remote.delay.Store(int64(latency))
			r.decide(c)
			r.decide(c)
			assert.False(r, r.asks(c))
			time.Sleep(r.decide(c)[0].RetryAfter)
			assert.True(r, r.decide(c)[0].Allowed)
		})
	}
}

func TestARefusalIsRememberedForItsCounter(t *testing.T) {
	for name, change := range map[string]func(*limiter.Check){
		"layer": func(c *limiter.Check) { c.Layer = "x" },
		"scope": func(c *limiter.Check) { c.Scope, c.Key = c.Key, "" },
		"key":   func(c *limiter.Check) { c.Key = "x" },
		"ip":    func(c *limiter.Check) { c.IP = netip.MustParseAddr("203.0.113.9") },
		"cost":  func(c *limiter.Check) { c.Cost = 0 },
		"count": func(c *limiter.Check) { c.Limit = c.Limit.WithCount(2) },
	} {
		run(t, failover.Config{}, func(r *rig) {
			c := hourly("layer", 1)
			r.passes(2, c)
			require.False(r, r.asks(c))
			assert.False(r, r.asks(hourly("more", 1), c), "whichever other layers the request has")
			change(&c)
			assert.True(r, r.asks(c), name)
		})
	}
}

func TestSomeRefusalsAreNeverRemembered(t *testing.T) {
	closed := hourly("closed", 0)
	run(t, failover.Config{}, func(r *rig) {
		counted, provisional := hourly("counted", 100), hourly("provisional", 1)
		counted.Mode, provisional.Mode = limiter.ChargeRefused, limiter.Provisional
		for _, checks := range [][]limiter.Check{{closed, counted}, {provisional}, {check("slot", limiter.InFlight(1))}} {
			r.decide(checks...)
			r.decide(checks...)
			assert.True(r, r.asks(checks...), checks[len(checks)-1].Layer)
		}
		assert.False(r, r.asks(closed, provisional))

		login := check("login", limiter.FixedWindow(1, time.Hour).WithLockout(2*time.Hour))
		r.decide(login)
		assert.True(r, r.asks(closed, login), "only the remote store starts a lockout")
		login.Mode = limiter.Provisional
		assert.False(r, r.asks(login), "no refund ends a lockout")
	})
	run(t, failover.Config{Remember: -1}, func(r *rig) {
		r.decide(closed)
		assert.True(r, r.asks(closed))
	})
}

func TestResetAndRefundEndARememberedRefusal(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c, other := hourly("layer", 1), hourly("other", 10)
		for _, release := range []func([]limiter.Result) error{
			func(charged []limiter.Result) error { return r.refund(c, charged) },
			func([]limiter.Result) error { return r.store.Reset(r.Context(), c) },
		} {
			require.NoError(r, r.store.Reset(r.Context(), c))
			charged := r.decide(c)
			require.False(r, r.decide(other, c)[1].Allowed)
			require.NoError(r, release(charged))
			assert.True(r, r.decide(other, c)[1].Allowed)
		}
	})
}

func TestRefusalThatArrivesMeanwhileBeatsTheFailurePolicy(t *testing.T) {
	run(t, failover.Config{}, func(r *rig) {
		c := hourly("layer", 1)
		r.decide(c)
		r.remote.delay.Store(int64(time.Second))
		slow := make(chan []limiter.Result)
		go func() { slow <- r.decide(c) }()
		synctest.Wait()
		r.remote.delay.Store(0)
		r.decide(c)
		assert.False(r, (<-slow)[0].Allowed)
	})
}
