package main

import (
	"context"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/demotest"
	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/middleware/limitcache"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

func TestTwoReplicasForgiveNothingInAnOutage(t *testing.T) {
	server := redistest.Start(t)
	link := redistest.StartProxy(t, server)
	var stores []*redisstore.Store
	replica := func() demotest.Client {
		// A busy machine must not start the outage early, and a remembered refusal must not outlast it.
		store, err := redisstore.New(link.Client(), redisstore.Config{Namespace: "plans", Failover: failover.Config{
			Timeout: 5 * time.Second, Replicas: 2, Remember: -1, Logger: slog.New(slog.DiscardHandler),
		}})
		require.NoError(t, err)
		require.NoError(t, store.Check(t.Context()))
		handler, err := newHandler(store, newBilling(), limitcache.Config{MaxWait: 5 * time.Second}, func(string, string) {})
		require.NoError(t, err)
		stores = append(stores, store)
		return demotest.Client{T: t, Handler: handler}
	}
	replicas := []demotest.Client{replica(), replica()}

	// One account spends its month, and another has only begun. Both replicas learn of that.
	replicas[0].WithToken("free").Expect(1, http.StatusOK, "GET /generate?tokens=900")
	for _, c := range replicas {
		c.WithToken("free").Exhaust(0, "GET /generate?tokens=100")
		c.WithToken("pro").Expect(1, http.StatusOK, "GET /generate?tokens=100")
	}

	link.Cut()
	for _, c := range replicas {
		c.WithToken("free").Expect(3, http.StatusTooManyRequests, "GET /generate?tokens=100")
		c.WithToken("pro").Expect(5, http.StatusOK, "GET /generate?tokens=200")
	}

	link.Restore()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	for _, store := range stores {
		require.NoError(t, store.Flush(ctx))
	}
	// A replica that starts now knows only what Redis holds. A prompt costs 100 tokens.
	newcomer := replica()
	expectTokens(newcomer.WithToken("free"), 1000, 1000)
	expectTokens(newcomer.WithToken("pro"), 2*200+2*5*300, 50_000)
}
