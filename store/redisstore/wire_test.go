package redisstore

import (
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
)

// A scriptRun calls the script directly, on a counter and two marks.
type scriptRun struct {
	t      *testing.T
	client *redis.Client
	header header
	check  limiter.Check
}

// The positions of a scriptRun's keys.
const (
	counterAt = iota
	firstMarkAt
	secondMarkAt
)

func newScriptRun(t *testing.T, options *redis.Options) *scriptRun {
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	now := time.Now().UnixMicro()
	check := limiter.Check{Limit: limiter.AnchoredWindow(10_000, time.Hour), Mode: limiter.Backdated}
	return &scriptRun{t, client, header{now: now, latest: now, settles: true}, check}
}

// report appends a settlement that adds units to the counter.
func (r *scriptRun) report(steps []byte, units int) []byte {
	c, now := r.check, r.header.now
	c.Cost = units
	return appendStep(steps, stepSettle, counterAt, 0, &c, &limiter.Receipt{Open: true, At: now, Expires: now + 60e6})
}

func (r *scriptRun) send(steps []byte) (found []string, err error) {
	input := append(appendHeader(nil, r.header, []rule{{r.check.Limit, r.check.Mode}}), steps...)
	cmd := newScriptCmd(r.t.Context(), true, []string{"counter", "first", "second"}, input)
	if err := r.client.Process(r.t.Context(), cmd); err != nil {
		return nil, err
	}
	found, now, err := readReply(cmd.Val(), []string{"stale"})
	require.Equal(r.t, r.header.now, now)
	return found, err
}

func (r *scriptRun) mustSend(steps []byte) []string {
	r.t.Helper()
	found, err := r.send(steps)
	require.NoError(r.t, err)
	return found
}

func (r *scriptRun) used() int64 {
	var state limiter.State
	require.NoError(r.t, state.UnmarshalBinary([]byte(r.client.Get(r.t.Context(), "counter").Val())))
	return state.Counter.Used
}

func TestMarkDropsARepeat(t *testing.T) {
	for name, addr := range map[string]string{"miniredis": miniredis.RunT(t).Addr(), "standalone": redistest.Start(t).Addr} {
		t.Run(name, func(t *testing.T) {
			r := newScriptRun(t, &redis.Options{Addr: addr})
			marked := r.report(r.report(appendMark(nil, firstMarkAt, 2), 1), 300)
			assert.Equal(t, []string{"", "", ""}, r.mustSend(r.report(append(marked, marked...), 20)))
			assert.EqualValues(t, 321, r.used(), "the repeat within the call is dropped, and the step after it runs")
			assert.InDelta(t, markLife.Seconds(), r.client.PTTL(t.Context(), "first").Val().Seconds(), 60)

			found := r.mustSend(r.report(appendMark(marked, secondMarkAt, 1), 4000))
			assert.EqualValues(t, 4321, r.used())
			assert.NotEmpty(t, found[firstMarkAt])
			assert.Empty(t, found[secondMarkAt])

			require.NoError(t, r.client.Set(t.Context(), "counter", "not a state", 0).Err())
			assert.Empty(t, r.mustSend(marked)[counterAt], "a skipped step's key still reads as a state")
		})
	}
}

func TestMarkAloneIsAProbe(t *testing.T) {
	r := newScriptRun(t, &redis.Options{Addr: redistest.Start(t).Addr})
	r.header.settles, r.header.mustWrite, r.check.Mode = false, true, 0
	probe := appendMark(nil, 0, 0)
	assert.Empty(t, r.mustSend(probe)[0])
	assert.NotEmpty(t, r.mustSend(probe)[0])
	assert.Greater(t, r.client.PTTL(t.Context(), "counter").Val(), markLife/2)
}

func TestMarkedCallThatCannotWriteWritesNothing(t *testing.T) {
	for name, fault := range map[string][]any{
		"no SETRANGE": {"acl", "setuser", "limits", "-setrange"},
		"no SET":      {"acl", "setuser", "limits", "-set"},
		"OOM":         {"config", "set", "maxmemory", "1"},
		"READONLY":    {"replicaof", "127.0.0.1", nil},
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Start(t)
			server.Do("acl", "setuser", "limits", "on", "nopass", "~*", "+eval", "+time", "+mget", "+set", "+setrange", "+del")
			r := newScriptRun(t, &redis.Options{Addr: server.Addr, Username: "limits", Password: "unchecked"})
			r.mustSend(r.report(nil, 1))
			if name == "READONLY" {
				master := redistest.Start(t)
				master.Kill() // so that it sends no data
				fault[2] = master.Addr[len("127.0.0.1:"):]
			}
			before := server.Do("get", "counter").Val()
			server.Do(fault...)

			r.header.mustWrite = true
			_, err := r.send(r.report(appendMark(nil, firstMarkAt, 1), 1))
			require.Error(t, err)
			assert.EqualValues(t, 1, server.Do("dbsize").Val())
			assert.Equal(t, before, server.Do("get", "counter").Val())
		})
	}
}

func TestLateCallSetsNoMark(t *testing.T) {
	r := newScriptRun(t, &redis.Options{Addr: redistest.Start(t).Addr})
	r.header.latest--
	assert.Empty(t, r.mustSend(r.report(appendMark(nil, firstMarkAt, 1), 1)))
	assert.Zero(t, r.client.DBSize(t.Context()).Val())
}

func TestAToleranceIsNothingToRedis(t *testing.T) {
	exact := limiter.Check{Layer: "api", Key: "ann", Limit: limiter.TokenBucket(5, time.Hour), Cost: 1}
	tolerant := exact
	tolerant.Limit = exact.Limit.WithTolerance(50)
	var names namer
	assert.Equal(t, names.key(&exact), names.key(&tolerant))
	assert.Equal(t, appendHeader(nil, header{}, []rule{{limit: exact.Limit}}), appendHeader(nil, header{}, []rule{{limit: tolerant.Limit}}))
}

func TestBadRepliesAreRefused(t *testing.T) {
	for _, reply := range []any{
		nil, int64(1), "", "short", "\x02 cut short", "\x00\xff\xff\xff\xff1234567", "\x00\x00\x00\x00\x031234567",
		[]any{}, []any{int64(1)}, []any{"", "short"}, []any{nil, "1234567"},
	} {
		_, _, err := readReply(reply, nil)
		assert.ErrorIs(t, err, errBadReply, "%#v", reply)
	}
}
