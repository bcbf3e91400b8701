package redis

import (
	"context"
	"crypto/tls"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
)

// increment is the least that a limiter can ask of Redis.
const increment = `local used = redis.call('INCRBY', KEYS[1], ARGV[1])
if used == tonumber(ARGV[1]) then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return used`

// baselines run that script on rueidis, which pipelines concurrent calls by itself.
// Its docs offer two settings for load, and which is best depends on the work and
// the machine. So each is here, and the fastest is the one to compare with.
func baselines() []library {
	return []library{
		{"rueidis", baseline(rueidis.ClientOption{})},
		{"rueidis-one-connection", baseline(rueidis.ClientOption{PipelineMultiplex: -1})},
		{"rueidis-flush-delay", baseline(rueidis.ClientOption{MaxFlushDelay: 20 * time.Microsecond})},
	}
}

func baseline(tuning rueidis.ClientOption) func(testing.TB, deployment, int) func() request {
	return peer(func(tb testing.TB, d deployment) func(string) bool {
		options := tuning
		options.InitAddress = []string{d.servers[0].Addr}
		options.DisableCache = true // Nothing is read, so Redis need not track keys.
		if dial := d.dialer(); dial != nil {
			options.DialCtxFn = func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
				return dial(ctx, "tcp", addr)
			}
		}
		client, err := rueidis.NewClient(options)
		require.NoError(tb, err)
		tb.Cleanup(client.Close)

		script, args := rueidis.NewLuaScript(increment), []string{"1", strconv.FormatInt(period.Milliseconds(), 10)}
		return func(key string) bool {
			used, err := script.Exec(context.Background(), client, []string{key}, args).AsInt64()
			return err == nil && used <= count
		}
	})
}
