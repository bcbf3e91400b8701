package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/demotest"
	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/limitcache"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/memstore"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

func TestAMonthOnTwoReplicasInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		a, b, renewal := liveAMonth(t, func() limiter.Store { return store })

		time.Sleep(time.Until(renewal) - time.Second)
		assert.Equal(t, quota{50_500, 2000, 48_500, 1}, tokensOf(a))
		time.Sleep(time.Second)
		expectTokens(b, 0, 50_000) // The top-up has ended with the month.
	})
}

func TestAMonthOnTwoReplicasOnRedis(t *testing.T) {
	server := redistest.Start(t)
	liveAMonth(t, func() limiter.Store {
		// A busy machine must not make a replica count on its own.
		store, err := redisstore.New(server.Client(), redisstore.Config{Namespace: "plans", Failover: failover.Config{Timeout: 5 * time.Second}})
		require.NoError(t, err)
		return store
	})
}

// liveAMonth takes an account from the free plan through a top-up, an upgrade and an
// outage of billing. It returns the two replicas, and the account's next anniversary.
func liveAMonth(t *testing.T, newStore func() limiter.Store) (a, b demotest.Client, renewal time.Time) {
	const refresh = 20 * time.Millisecond
	renewal = time.Now().UTC().Add(10 * 24 * time.Hour).Truncate(time.Second)
	bills := newBilling()
	bills.accounts["startup"] = subscription{free, renewal.AddDate(-4, 0, 0)}
	var warnings []string
	replica := func() demotest.Client {
		handler, err := newHandler(newStore(), bills, limitcache.Config{RefreshAfter: refresh, MaxWait: 5 * time.Second},
			func(account, quota string) { warnings = append(warnings, account+" "+quota) })
		require.NoError(t, err)
		return demotest.Client{T: t, Handler: handler}.WithToken("startup")
	}
	a, b = replica(), replica()

	// The replicas share one budget, and warn once between them.
	a.Expect(1, http.StatusOK, "GET /generate?tokens=400")
	expectTokens(b, 500, 1000)
	assert.Empty(t, warnings)
	b.Expect(1, http.StatusOK, "GET /generate?tokens=200")
	assert.Equal(t, []string{"startup tokens"}, warnings)

	// A stream stops when the budget is spent, and the wait is until the anniversary.
	stream := a.Expect(1, http.StatusOK, "GET /generate?tokens=5000").Body.String()
	assert.Equal(t, 1, strings.Count(stream, "100 tokens"))
	assert.Contains(t, stream, "the budget is spent")
	assert.Len(t, warnings, 1)
	wait, err := time.ParseDuration(b.Exhaust(0, "GET /generate?tokens=1").Header().Get("Retry-After") + "s")
	require.NoError(t, err)
	assert.WithinDuration(t, renewal, time.Now().Add(wait), 5*time.Second)

	// A top-up on one replica is spent on the other.
	a.Expect(1, http.StatusOK, "POST /top-up")
	expectTokens(b, 1000, 1500)
	b.Exhaust(1, "GET /generate?tokens=5000")
	assert.Len(t, warnings, 2)

	// An upgrade keeps what was used, and the top-up.
	a.Expect(1, http.StatusOK, "POST /upgrade")
	expectTokens(a, 1500, 50_500)
	for tries := 0; tokensOf(b).Limit != 50_500; tries++ {
		require.Less(t, tries, 250, "the other replica never learned of the upgrade")
		time.Sleep(refresh)
	}

	// While billing is down, the plan last known applies.
	bills.mu.Lock()
	clear(bills.accounts)
	bills.mu.Unlock()
	for range 3 {
		time.Sleep(2 * refresh)
		expectTokens(b, 1500, 50_500)
	}
	b.Expect(1, http.StatusOK, "GET /generate?tokens=400")
	expectTokens(a, 2000, 50_500)

	// A replica that starts now has no plan, and leaves the real counter alone.
	replica().Expect(1, http.StatusOK, "GET /generate?tokens=800")
	expectTokens(a, 2000, 50_500)
	assert.Len(t, warnings, 2)
	return a, b, renewal
}

func tokensOf(c demotest.Client) quota {
	var quotas map[string]quota
	require.NoError(c, json.Unmarshal(c.Expect(1, http.StatusOK, "GET /rate_limit").Body.Bytes(), &quotas))
	return quotas["tokens"]
}

func expectTokens(c demotest.Client, used, limit int) {
	c.Helper()
	q := tokensOf(c)
	require.Equal(c, quota{limit, used, limit - used, q.ResetIn}, q)
}
