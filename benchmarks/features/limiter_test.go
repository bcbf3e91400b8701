package features

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/benchmarks/internal/drive"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/memstore"
)

type operation func(ctx context.Context, l *limiter.Limiter, key string) bool

func allow(ctx context.Context, l *limiter.Limiter, key string) bool {
	res, err := l.Allow(ctx, key)
	return err == nil && res.Allowed
}

func reserve(ctx context.Context, l *limiter.Limiter, key string) bool {
	r, err := l.Reserve(ctx, key, 1)
	return err == nil && r.Allowed && r.Settle(ctx, 2) == nil
}

func BenchmarkLimiter(b *testing.B) {
	eachBackend(b, func(b *testing.B, backend backend) {
		run := func(name string, limit limiter.Limit, keyFormat string, call operation) {
			b.Run(name, func(b *testing.B) {
				l, err := limiter.New(backend.newStore(), "subject", limit)
				require.NoError(b, err)
				keys := make([]string, clients)
				for i := range keys {
					keys[i] = fmt.Sprintf(keyFormat, i)
				}
				drive.Each(b, clients, func() func(int) bool {
					return func(i int) bool { return call(b.Context(), l, keys[i]) }
				})
			})
		}
		const short = "user-%d"
		run("plain", roomy, short, allow)
		run("1KB-key", roomy, "%01024d", allow)
		run("one-tenant-key", roomy, short, func(ctx context.Context, l *limiter.Limiter, _ string) bool { return allow(ctx, l, "tenant") })
		run("lockout", roomy.WithLockout(time.Hour), short, allow)
		run("sliding-log", limiter.SlidingLog(limiter.MaxLogCount, backend.logPeriod/4), short, allow)
		run("monthly", limiter.Monthly(limiter.MaxCount, time.UTC), short, allow)
		run("cost", roomy, short, func(ctx context.Context, l *limiter.Limiter, key string) bool {
			res, err := l.AllowN(ctx, key, 3)
			return err == nil && res.Allowed
		})
		run("peek", roomy, short, func(ctx context.Context, l *limiter.Limiter, key string) bool {
			res, err := l.Peek(ctx, key)
			return err == nil && res.Allowed
		})
		run("reset", roomy, short, func(ctx context.Context, l *limiter.Limiter, key string) bool { return l.Reset(ctx, key) == nil })
		run("wait", roomy, short, func(ctx context.Context, l *limiter.Limiter, key string) bool { return l.Wait(ctx, key) == nil })
		run("settle", roomy, short, reserve)
		run("in-flight", limiter.InFlight(100), short, reserve)
		run("sliding-window", limiter.SlidingWindow(limiter.MaxCount, time.Second/10), short, allow)
		run("far-under", limiter.TokenBucket(limiter.MaxCount, time.Second), short, allow)
		run("tolerance", roomy.WithTolerance(100), short, allow)
		group := limiter.NewGroup(backend.newStore())
		run("group-of-two", roomy, short, func(ctx context.Context, l *limiter.Limiter, key string) bool {
			v, err := group.Allow(ctx, l.Check("tenant", 1), l.Check(key, 1))
			return err == nil && v.Allowed
		})
		run("grant", limiter.Monthly(5, time.UTC), short, func(ctx context.Context, l *limiter.Limiter, key string) bool {
			return group.Grant(ctx, l.Check(key, 0), 1) == nil
		})
		run("block", roomy, short, func(ctx context.Context, l *limiter.Limiter, key string) bool {
			return group.Block(ctx, l.Check(key, 0), time.Hour) == nil
		})
	})
}

// BenchmarkNewKeys makes each key as it goes, which the plain case does too.
func BenchmarkNewKeys(b *testing.B) {
	const endless = 1 << 30
	slow := limiter.TokenBucket(1_000_000, limiter.MaxPeriod)
	eachBackend(b, func(b *testing.B, backend backend) {
		run := func(name string, limit limiter.Limit, before, distinct int) {
			runNewKeys(b, name, backend.newStore, limit, before, distinct)
		}
		run("plain", slow, clients, clients)
		run("growing", slow, 0, endless)
		run("expiring", limiter.TokenBucket(1, 100*time.Millisecond), 0, endless)
		run("monthly", limiter.Monthly(5, time.Local), 0, endless)
		run("sliding-log", limiter.SlidingLog(5, time.Hour), 0, endless)
	})
	runNewKeys(b, "memory/at-cap", func() limiter.Store { return memstore.New(memstore.Config{}) }, slow, memstore.DefaultMaxEntries, endless)
}

func runNewKeys(b *testing.B, name string, newStore func() limiter.Store, limit limiter.Limit, before, distinct int) {
	b.Run(name, func(b *testing.B) {
		l, err := limiter.New(newStore(), "subject", limit)
		require.NoError(b, err)
		var last atomic.Int64
		step := func(int) bool { return allow(b.Context(), l, strconv.FormatInt(1e9+last.Add(1)%int64(distinct), 10)) }
		for range before {
			step(0)
		}
		drive.Each(b, 1, func() func(int) bool { return step })
	})
}
