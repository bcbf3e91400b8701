package redisstore_test

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/store/failover"
)

// These are the rules in docs/redis.md.
const (
	baseRules    = "+evalsha +eval +time +mget +set +setrange +del"
	clusterRules = baseRules + " +cluster|slots +cluster|shards +command +asking"
	ringRules    = baseRules + " +ping"
)

// restricted returns a process whose user has only these rules, on the
// namespace's keys.
func (s *site) restricted(rules string, newClient func(*redis.UniversalOptions) redis.UniversalClient) *process {
	options := &redis.UniversalOptions{Username: s.namespace, Password: "unchecked"}
	for _, server := range s.servers {
		args := []any{"acl", "setuser", s.namespace, "reset", "on", "nopass", "~" + s.namespace + ":*"}
		for rule := range strings.FieldsSeq(rules) {
			args = append(args, rule)
		}
		server.Do(args...)
		options.Addrs = append(options.Addrs, server.Addr)
	}
	client := newClient(options)
	s.t.Cleanup(func() { _ = client.Close() })
	return s.startWith(nil, client, failover.Config{Timeout: unhurried})
}

func plainClient(o *redis.UniversalOptions) redis.UniversalClient { return redis.NewClient(o.Simple()) }

func ringClient(o *redis.UniversalOptions) redis.UniversalClient {
	shards := map[string]string{"a": o.Addrs[0], "b": o.Addrs[1]}
	return redis.NewRing(&redis.RingOptions{Addrs: shards, Username: o.Username, Password: o.Password})
}

func TestCheckOnAServer(t *testing.T) {
	t.Parallel()
	s := singleSite(t)
	s.run("passes", func(t *testing.T, s *site) { requireSound(t, s, baseRules, plainClient) })
	s.run("names a command that the ACL lacks", func(t *testing.T, s *site) {
		requireDiagnosed(t, "setrange", func() *process { return s.restricted(baseRules+" -setrange", plainClient) })
	})
	s.run("fails while Redis is down", func(t *testing.T, s *site) {
		p := s.start(failover.Config{})
		p.link.Cut()
		require.Error(t, p.Check(t.Context()))
	})
}

func TestCheckOnACluster(t *testing.T) {
	t.Parallel()
	s := clusterSite(t)
	s.run("passes", func(t *testing.T, s *site) { requireSound(t, s, clusterRules, redis.NewUniversalClient) })
	s.run("names a plain client", func(t *testing.T, s *site) {
		requireDiagnosed(t, "cluster", func() *process { return s.restricted("+@all", plainClient) })
	})
	for i := range s.servers {
		s.run("asks master "+strconv.Itoa(i), func(t *testing.T, s *site) {
			p := s.restricted(clusterRules, redis.NewUniversalClient)
			s.servers[i].Do("acl", "setuser", s.namespace, "-setrange")
			require.Error(t, p.Check(t.Context()))
		})
	}
}

func TestCheckOnARing(t *testing.T) {
	t.Parallel()
	s := &site{servers: []*redistest.Server{redistest.Start(t), redistest.Start(t)}}
	requireSound(t, s.afresh(t), ringRules, ringClient)
}

// requireSound requires that Check passes with every right and with the
// documented rules, and that those are enough for the outbox too.
func requireSound(t *testing.T, s *site, rules string, newClient func(*redis.UniversalOptions) redis.UniversalClient) {
	for _, rules := range []string{"+@all allkeys", rules} {
		p := s.restricted(rules, newClient)
		require.NoError(t, p.Check(t.Context()), rules)

		slot, held := p.prepare(2, slotCheck(2))
		p.settle(slot, held[0], 0)
		p.flush()
		assert.Equal(t, 1, used(t, p, slot))
		assert.Zero(t, p.Stats().Errors)
		assert.Empty(t, p.log.String())
	}
	s.keys()
}

// requireDiagnosed requires that Check names the cause, and that a process which
// never calls Check logs one error, however many requests fail.
func requireDiagnosed(t *testing.T, cause string, start func() *process) {
	err := start().Check(t.Context())
	if assert.Error(t, err) {
		assert.Contains(t, strings.ToLower(err.Error()), cause)
	}

	p := start()
	for n := range 40 {
		assert.Equal(t, 3, p.passes(3, hourly("api", "", "secret"+strconv.Itoa(n), 100)))
		time.Sleep(10 * time.Millisecond) // A retry then fails too.
	}
	assert.Equal(t, 1, p.logged(slog.LevelError, ""))
	assert.NotContains(t, p.log.String(), "secret")
}
