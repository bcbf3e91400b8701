package redisstore_test

import (
	_ "embed"
	"encoding/binary"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
)

// releasedScript is the script of the first release, byte for byte. Never edit it.
//
//go:embed testdata/507c2d0.lua
var releasedScript string

// releasedKey returns the name that the first release gave the key of ann's
// check, under a limit of an hour or of the calendar.
func releasedKey(c limiter.Check) string {
	return "api:1:user:{akjg}" + map[limiter.Algorithm]string{
		limiter.AlgorithmFixedWindow:    "6z94vCH8UHzUiyZY",
		limiter.AlgorithmAnchoredWindow: "54haeenjb4D4doge",
		limiter.AlgorithmSlidingWindow:  "GnX63sUz5269n_uo",
		limiter.AlgorithmTokenBucket:    "CtrjcIrjcqQaw28n",
		limiter.AlgorithmSlidingLog:     "w-nmhc4qlQOf24tb",
		limiter.AlgorithmInFlight:       "UajVmkM48X5FBpII",
		limiter.AlgorithmDaily:          "dyfxsx1q_OpVMbq8",
		limiter.AlgorithmMonthly:        "dSMLtDXIuCQhTkev",
	}[c.Limit.Algorithm()]
}

// A releasedReplica calls the script as the first release did, one check at a
// time. It shares no encoding with the store, so that it cannot change with it.
type releasedReplica struct {
	t      *testing.T
	client *redis.Client
	now    func() int64
}

// A releasedReceipt is a charge as a settling step spells it.
type releasedReceipt []byte

// request asks for units, which the script may refuse.
func (r releasedReplica) request(c limiter.Check, units byte) releasedReceipt {
	r.t.Helper()
	r.call(c, 0, []byte{1, 1, 1, units})
	value, err := r.client.Get(r.t.Context(), releasedKey(c)).Bytes()
	require.NoError(r.t, err)
	expires, aux := value[13:20], value[24:28]
	receipt := append(append(appendMicros(nil, r.now()), expires...), aux...)
	return append(receipt, 0, 0, 0, units)
}

func (r releasedReplica) settle(c limiter.Check, receipt releasedReceipt, final byte) {
	r.t.Helper()
	r.call(c, 1, append([]byte{2, 1, 1, final}, receipt...))
}

func (r releasedReplica) call(c limiter.Check, settles byte, step []byte) {
	r.t.Helper()
	l, now := c.Limit, r.now()
	var sliding, bucket, window byte
	switch algorithm := l.Algorithm(); algorithm {
	case limiter.AlgorithmSlidingWindow:
		sliding = 1
	case limiter.AlgorithmTokenBucket:
		bucket = 1
	default:
		window = 1
	}
	input := appendMicros(nil, now, now, now)
	input = append(input, 0, settles, sliding, bucket, window, 1, byte(l.Algorithm()), byte(c.Mode))
	input = binary.BigEndian.AppendUint32(input, uint32(l.Count()))
	input = binary.BigEndian.AppendUint32(input, uint32(l.Burst()))
	input = appendMicros(input, l.Period().Microseconds(), l.Lockout().Microseconds())
	if zone := l.Zone(); zone != nil {
		year, month, day := time.UnixMicro(now).In(zone).Date()
		for n := 1; n <= 3; n++ {
			end := time.Date(year, month, day+n, 0, 0, 0, 0, zone)
			if l.Algorithm() == limiter.AlgorithmMonthly {
				end = time.Date(year, month+time.Month(n), 1, 0, 0, 0, 0, zone)
			}
			input = appendMicros(input, end.UnixMicro())
		}
	}
	reply, err := r.client.Eval(r.t.Context(), releasedScript, []string{releasedKey(c)}, append(input, step...)).Slice()
	require.NoError(r.t, err)
	require.Len(r.t, reply, 2, "the value and the time")
}

func appendMicros(b []byte, times ...int64) []byte {
	for _, micros := range times {
		b = append(b, binary.BigEndian.AppendUint64(nil, uint64(micros))[1:]...)
	}
	return b
}
