package redisstore_test

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/internal/testkit/timeline"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

// Key names never change, since that would reset every user's counters.
func TestKeyNamesAreStable(t *testing.T) {
	client, check := fake(t)(), hourly("user", "north", "ann@example.com", 5)
	assert.Equal(t, "api:1:user:{akjg}I8_mMItee8UY0Sje", newStore(t, client, redisstore.Config{Namespace: "api"}).KeyName(check))
	assert.Equal(t, "api:1:user:{BwDl}ywbSr2R47srjiDQ2", newStore(t, client, redisstore.Config{Namespace: "api", Secret: []byte("pepper")}).KeyName(check))
}

func TestLongKeysKeepTheirNames(t *testing.T) {
	client, names := fake(t)(), sha256.New()
	text := strings.Repeat("0123456789abcdefg", 200)
	for _, secret := range []string{"", "pepper"} {
		store := newStore(t, client, redisstore.Config{Namespace: "api", Secret: []byte(secret)})
		for size := range len(text) {
			fmt.Fprintln(names, store.KeyName(hourly("user", "", text[:size], 5)))
			fmt.Fprintln(names, store.KeyName(hourly(text[:size/2], text[:size], text[size:], 5)))
		}
	}
	assert.Equal(t, "6f7feaae722b5095426cdc130464f801", hex.EncodeToString(names.Sum(nil)[:16]))
}

func TestLongKeysAreNotCopied(t *testing.T) {
	long := strings.Repeat("x", 4<<20)
	server := redistest.Start(t)
	cfg := exact()
	cfg.Failover.Remember = 0
	store := newStore(t, server.Client(), cfg)
	decide(t, store, hourly("short", "", "", 1))
	for _, degraded := range []bool{false, true} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r := decide(t, store, hourly("tenant", "", long, 1), hourly("user", long, long, 1))[0]
		runtime.ReadMemStats(&after)
		assert.Equal(t, degraded, r.Degraded)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(len(long)/8))
		server.Do("config", "set", "maxmemory", 1)
		long = long[1:]
	}
}

// hashTag finds a key's tag by Redis's rule.
func hashTag(key string) string {
	_, rest, _ := strings.Cut(key, "{")
	tag, _, _ := strings.Cut(rest, "}")
	return tag
}

func TestHashTags(t *testing.T) {
	store := newStore(t, fake(t)(), exact())
	tag := func(c limiter.Check) string { return hashTag(store.KeyName(c)) }
	ip := netip.MustParseAddr("203.0.113.9")
	north := tag(limiter.Check{Layer: "tenant", Key: "north"})

	assert.Equal(t, north, tag(limiter.Check{Layer: "user", Scope: "north", Key: "ann", IP: ip}))
	assert.Equal(t, north, tag(limiter.Check{Layer: "{x} \n", Scope: "north", Key: "{y}"}), "callers cannot set a tag")
	assert.NotEqual(t, north, tag(limiter.Check{Layer: "tenant", Key: "south"}))
	assert.Equal(t, tag(limiter.Check{Layer: "ip", IP: ip}), tag(limiter.Check{Layer: "login", IP: ip, Key: "ann"}))

	assert.NotEqual(t, store.KeyName(limiter.Check{Layer: "{a"}), store.KeyName(limiter.Check{Layer: "}a"}))
	long := strings.Repeat("x", 1<<20)
	assert.Less(t, len(store.KeyName(limiter.Check{Layer: long, Scope: long, Key: long})), 128)
}

func TestEveryKeyOutlivesItsStateButNotForLong(t *testing.T) {
	server := redistest.Start(t)
	client := server.Client()
	for seed := range uint64(40) {
		store, advance := stopped(t, client)
		reference := timeline.NewReference(epoch())
		steps := timeline.Generate(seed, 100)
		play(t, store, advance, steps)
		play(t, reference, reference.Advance, steps)
		for _, step := range steps {
			for _, c := range step.Checks {
				ttl, state := client.PTTL(t.Context(), store.KeyName(c)).Val(), reference.State(&c)
				require.NotEqual(t, time.Duration(-1), ttl, "a key without a TTL")
				if state.Expires() > state.Updated && state.Updated != 0 {
					require.GreaterOrEqual(t, time.Now().Add(ttl+time.Millisecond).UnixMicro(), state.Expires(), "seed %d", seed)
				}
			}
		}
	}

	store := newStore(t, client, exact())
	bucket := limiter.Check{Layer: "bucket", Limit: limiter.TokenBucket(60, time.Hour), Cost: 1}
	ttl := func() time.Duration { return client.PTTL(t.Context(), store.KeyName(bucket)).Val() }
	decide(t, store, bucket)
	assert.LessOrEqual(t, ttl(), time.Minute+time.Second)
	decide(t, store, bucket)
	assert.LessOrEqual(t, ttl(), 2*time.Minute+time.Hour/16+time.Second)
}

func TestDamagedKeysHeal(t *testing.T) {
	server := redistest.Start(t)
	client := server.Client()
	limits := []limiter.Limit{
		limiter.FixedWindow(2, time.Hour), limiter.TokenBucket(2, time.Hour), limiter.SlidingLog(2, time.Hour),
		limiter.SlidingWindow(2, time.Hour).WithLockout(time.Hour),
	}
	for name, damage := range map[string]func(key, good string){
		"another type":    func(key, _ string) { server.Do("del", key); server.Do("hset", key, "a", 1) },
		"a number":        func(key, _ string) { server.Do("set", key, 1000) },
		"empty":           func(key, _ string) { server.Do("set", key, "") },
		"text as long":    func(key, good string) { server.Do("set", key, strings.Repeat("x", len(good))) },
		"cut short":       func(key, good string) { server.Do("set", key, good[:len(good)-1]) },
		"too long":        func(key, good string) { server.Do("set", key, good+strings.Repeat("x", 100)) },
		"a distant time":  func(key, good string) { server.Do("set", key, good[:13]+"\x1f"+good[14:]) },
		"an unknown form": func(key, good string) { server.Do("set", key, "\x07"+good[1:]) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, limit := range limits {
				store, _ := stopped(t, client)
				hurt, beside := limiter.Check{Layer: "hurt", Limit: limit, Cost: 1}, hourly("beside", "", "", 10)
				key := store.KeyName(hurt)
				decide(t, store, hurt, beside)
				decide(t, store, hurt, beside)
				damage(key, client.Get(t.Context(), key).Val())

				for _, want := range []bool{true, true, false} {
					assert.Equal(t, want, decide(t, store, beside, hurt)[1].Allowed, limit)
				}
				assert.Equal(t, 4, used(t, store, beside))
				assert.Positive(t, client.PTTL(t.Context(), key).Val())
			}
		})
	}

	t.Run("no TTL", func(t *testing.T) {
		store, advance := stopped(t, client)
		check := hourly("spent", "", "", 1)
		decide(t, store, check)
		server.Do("persist", store.KeyName(check))
		require.False(t, decide(t, store, check)[0].Allowed)
		advance(time.Hour)
		assert.True(t, decide(t, store, check)[0].Allowed)
		assert.Positive(t, client.PTTL(t.Context(), store.KeyName(check)).Val())
	})
}

// Damage that passes for a state may miscount that key, but must fail no call.
func TestRandomDamageHarmsNoOtherKey(t *testing.T) {
	client := redistest.Start(t).Client()
	random := rand.New(rand.NewPCG(1, 2))
	for range 1500 {
		store, advance := stopped(t, client)
		hurt, beside := timeline.Layer(random, "hurt"), hourly("beside", "", "", 10)
		hurt.Mode |= limiter.Shadow
		charged := decide(t, store, hurt)
		advance(time.Microsecond)
		decide(t, store, hurt)
		if value := []byte(client.Get(t.Context(), store.KeyName(hurt)).Val()); len(value) > 0 {
			for range 1 + random.IntN(3) {
				value[random.IntN(len(value))] = byte(random.Uint32())
			}
			require.NoError(t, client.Set(t.Context(), store.KeyName(hurt), value, 0).Err())
		}

		require.Equal(t, 9, decide(t, store, hurt, beside)[1].Remaining)
		require.NoError(t, store.Settle(t.Context(), withCost([]limiter.Check{hurt}, 0), charged))
		require.Equal(t, 8, decide(t, store, hurt, beside)[1].Remaining)
	}
}
