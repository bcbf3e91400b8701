package redisstore_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
)

// A new connection takes several round trips, which together outlast a request's deadline.
func TestConnectsToADistantRedis(t *testing.T) {
	onBothSites(t, func(s *site) {
		link := redistest.StartProxy(s.t, s.servers...)
		link.SetDelay(70 * time.Millisecond)
		s.startWith(link, s.clientVia(link), failover.Config{}).awaitShared(3*time.Second, hourly("api", "", "key", 10_000))
	})
}

func TestConnectsWithSlowCredentials(t *testing.T) {
	s := singleSite(t)
	s.servers[0].Do("acl", "setuser", "limits", "on", ">token", "~*", "+@all")
	client := redis.NewClient(&redis.Options{
		Addr: s.servers[0].Addr,
		CredentialsProviderContext: func(ctx context.Context) (user, password string, err error) {
			select {
			case <-time.After(300 * time.Millisecond):
				return "limits", "token", nil
			case <-ctx.Done():
				return "", "", ctx.Err()
			}
		},
	})
	defer client.Close()
	s.startWith(nil, client, failover.Config{}).awaitShared(3*time.Second, hourly("api", "", "key", 10_000))
}

// afterIdleClose returns a process whose pool is full of connections that the
// server has closed. Over TLS, go-redis finds that out only by using them.
func (s *site) afterIdleClose(connections int, cfg failover.Config) *process {
	link := redistest.StartTLSProxy(s.t, s.servers...)
	client := redis.NewClient(&redis.Options{Addr: s.servers[0].Addr, Dialer: link.Dial, PoolSize: connections})
	s.t.Cleanup(func() { _ = client.Close() })
	p := s.startWith(link, client, cfg)
	p.awaitShared(unhurried, hourly("hello", "", "", 10_000))

	taken := make([]*redis.Conn, connections)
	for i := range taken {
		taken[i] = client.Conn()
		require.NoError(s.t, taken[i].Ping(s.t.Context()).Err())
	}
	for _, conn := range taken {
		require.NoError(s.t, conn.Close())
	}
	require.GreaterOrEqual(s.t, link.DropConnections(), connections)
	return p
}

func TestSharesAgainSoonAfterAPoolIsDropped(t *testing.T) {
	singleSite(t).afterIdleClose(20, failover.Config{}).awaitShared(2*time.Second, hourly("api", "", "key", 10_000))
}

func TestAnIdleCloseFailsNoRequest(t *testing.T) {
	t.Parallel()
	s := singleSite(t)
	for _, connections := range []int{1, 20} {
		s.run(fmt.Sprint(connections, " connections"), func(t *testing.T, s *site) {
			p, c := s.afterIdleClose(connections, failover.Config{Timeout: unhurried}), hourly("api", "", "key", 100)
			c.OnFailure = limiter.FailClosed
			assert.Equal(t, 25, p.passes(25, c))
			p.flush()
			assert.Equal(t, 25, s.peek(c).Used)
		})
	}
}
