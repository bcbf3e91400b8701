package redisstore_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"hash"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/internal/testkit/timeline"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

// A watched store makes each call on Redis and on the reference, and then
// compares the value that the script stored with the state that Go keeps.
type watched struct {
	t         *testing.T
	client    *redis.Client
	store     *redisstore.Store
	reference *timeline.Reference
	now       int64
	sizes     map[int]bool
}

func (w *watched) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	defer w.compare(checks...)
	require.NoError(w.t, w.reference.Decide(ctx, checks, slices.Clone(results)))
	return w.store.Decide(ctx, checks, results)
}

func (w *watched) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	defer w.compare(checks...)
	require.NoError(w.t, w.reference.Settle(ctx, checks, slices.Clone(results)))
	return w.store.Settle(ctx, checks, results)
}

func (w *watched) Reset(ctx context.Context, check limiter.Check) error {
	defer w.compare(check)
	require.NoError(w.t, w.reference.Reset(ctx, check))
	return w.store.Reset(ctx, check)
}

func (w *watched) compare(checks ...limiter.Check) {
	for _, c := range checks {
		value, err := w.client.Get(w.t.Context(), w.store.KeyName(c)).Bytes()
		if err != nil {
			require.ErrorIs(w.t, err, redis.Nil)
		}
		var stored limiter.State
		require.NoError(w.t, stored.UnmarshalBinary(value))
		if len(value) > 0 {
			w.sizes[len(value)] = true
			written := w.marshal(&stored)
			// Bytes 1 to 5 say how long the key is kept, which the script may stretch.
			require.GreaterOrEqual(w.t, string(value[1:6]), string(written[1:6]), c.Limit)
			copy(written[1:6], value[1:6])
			require.Equal(w.t, value, written, c.Limit)
		}

		// Go and the script drop what has expired at different moments, and a peek drops it all.
		kept := w.reference.State(&c)
		c.Mode = limiter.Peek
		stored.Decide(&c, w.now, false, new(limiter.Result))
		kept.Decide(&c, w.now, false, new(limiter.Result))
		require.Equal(w.t, w.marshal(kept), w.marshal(&stored), c.Limit)
	}
}

func (w *watched) marshal(s *limiter.State) []byte {
	const prefix = "kept"
	b, err := s.AppendBinary([]byte(prefix))
	require.NoError(w.t, err)
	require.Equal(w.t, prefix, string(b[:len(prefix)]))
	return b[len(prefix):]
}

func TestValuesAreTheBinaryFormOfState(t *testing.T) {
	client, sizes := redistest.Start(t).Client(), map[int]bool{}
	for seed := range uint64(100) {
		t.Log("seed", seed)
		store, advance := stopped(t, client)
		w := &watched{t, client, store, timeline.NewReference(epoch()), epoch().UnixMicro(), sizes}
		play(t, w, func(d time.Duration) {
			advance(d)
			w.reference.Advance(d)
			w.now += d.Microseconds()
		}, timeline.Generate(seed, 100))
	}
	const short = headBytes + moreBytes
	for _, size := range []int{headBytes, headBytes + entryBytes, short, short + carriersBytes, short + carriersBytes + entryBytes} {
		require.True(t, sizes[size], "no timeline stored a value of %d bytes", size)
	}
}

func TestKeysEndInADigestOfTheIdentity(t *testing.T) {
	client, random := fake(t)(), rand.New(rand.NewPCG(1, 2))
	text := func() string { return strings.Repeat("a{é", []int{0, 1, 32, 128, 129, 1000}[random.IntN(6)]) }
	addresses := []netip.Addr{{}, netip.MustParseAddr("203.0.113.9"), netip.MustParseAddr("2001:db8::1")}
	for secret, digest := range map[string]hash.Hash{"": sha256.New(), "pepper": hmac.New(sha256.New, []byte("pepper"))} {
		store := newStore(t, client, redisstore.Config{Namespace: "api", Secret: []byte(secret)})
		for range 500 {
			c := limiter.Check{Layer: text(), Scope: text(), Key: text(), IP: addresses[random.IntN(3)], Limit: timeline.Limit(random)}
			digest.Reset()
			digest.Write(c.AppendIdentity(nil))
			_, got, _ := strings.Cut(store.KeyName(c), "}")
			require.Equal(t, base64.RawURLEncoding.EncodeToString(digest.Sum(nil)[:12]), got)
		}
	}
}
