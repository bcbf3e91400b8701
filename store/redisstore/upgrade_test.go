package redisstore_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

// The sizes of a value's parts, by which the tests know that they met the shape they meant to.
const (
	headBytes     = 28
	moreBytes     = 22
	entryBytes    = 11
	carriersBytes = 3 * entryBytes
)

// longLockout outlasts every window here.
const longLockout = 40 * 24 * time.Hour

// A deploy is a replica of the first release and one of today, with one key
// and one clock, which starts on the hour.
type deploy struct {
	*testing.T
	check   limiter.Check
	old     releasedReplica
	store   *redisstore.Store
	advance func(time.Duration)
}

func newDeploy(t *testing.T, client *redis.Client, limit limiter.Limit) *deploy {
	cfg := exact()
	cfg.Namespace = "api"
	micros := epoch().Truncate(time.Hour).UnixMicro()
	d := &deploy{
		T:       t,
		check:   limiter.Check{Layer: "user", Scope: "north", Key: "ann", Limit: limit, Cost: 1, OnFailure: limiter.FailClosed},
		old:     releasedReplica{t, client, func() int64 { return micros }},
		store:   newStore(t, client, cfg),
		advance: func(d time.Duration) { micros += d.Microseconds() },
	}
	d.store.SetClock(d.old.now)
	require.NoError(t, client.Del(t.Context(), releasedKey(d.check)).Err())
	return d
}

// eachDeploy runs a test under a limit of 10 of every algorithm that the first
// release had. With a lockout, it leaves out the in-flight limit, which takes none.
func eachDeploy(t *testing.T, client *redis.Client, name string, lockout time.Duration, test func(*deploy)) {
	for _, limit := range []limiter.Limit{
		limiter.FixedWindow(10, time.Hour), limiter.AnchoredWindow(10, time.Hour), limiter.SlidingWindow(10, time.Hour),
		limiter.TokenBucket(10, time.Hour), limiter.SlidingLog(10, time.Hour), limiter.InFlight(10).WithLease(time.Hour),
		limiter.Daily(10, time.UTC), limiter.Monthly(10, time.UTC),
	} {
		if lockout != 0 {
			if limit.HasSlots() {
				continue
			}
			limit = limit.WithLockout(lockout)
		}
		t.Run(name+"/"+limit.Algorithm().String(), func(t *testing.T) { test(newDeploy(t, client, limit)) })
	}
}

func (d *deploy) request(units int) limiter.Result {
	d.Helper()
	return decide(d.T, d.store, withCost([]limiter.Check{d.check}, units)...)[0]
}

func (d *deploy) settle(charge limiter.Result, final int) {
	d.Helper()
	require.NoError(d, d.store.Settle(d.Context(), withCost([]limiter.Check{d.check}, final), []limiter.Result{charge}))
}

func (d *deploy) peek() limiter.Result {
	d.Helper()
	c := d.check
	c.Mode = limiter.Peek
	return decide(d.T, d.store, c)[0]
}

func (d *deploy) wantUsed(units int) {
	d.Helper()
	require.Equal(d, units, d.peek().Used, "Used")
}

func (d *deploy) wantLockout(left time.Duration) {
	d.Helper()
	result := d.peek()
	require.True(d, result.Locked, "Locked")
	require.Equal(d, left, result.RetryAfter)
}

// wantSize takes the size of the value under a limit with a log, and under any other.
func (d *deploy) wantSize(withLog, other int) {
	d.Helper()
	want := other
	if d.check.Limit.KeepsLog() {
		want = withLog
	}
	require.EqualValues(d, want, d.old.client.StrLen(d.Context(), releasedKey(d.check)).Val(), "the value's size")
}

func TestReleasedStatesOpenWhole(t *testing.T) {
	client := redistest.Start(t).Client()
	eachDeploy(t, client, "a count", 0, func(d *deploy) {
		require.Equal(d, releasedKey(d.check), d.store.KeyName(d.check))
		d.old.request(d.check, 3)
		d.advance(time.Second)
		d.old.request(d.check, 4)
		d.wantSize(headBytes+2*entryBytes, headBytes)
		d.wantUsed(7)

		const sinceNoon = 12*time.Hour + time.Second
		whole := map[limiter.Algorithm]time.Duration{
			limiter.AlgorithmFixedWindow:    time.Hour - time.Second,
			limiter.AlgorithmAnchoredWindow: time.Hour - time.Second,
			limiter.AlgorithmSlidingWindow:  2*time.Hour - time.Second,
			limiter.AlgorithmTokenBucket:    42*time.Minute - time.Second,
			limiter.AlgorithmSlidingLog:     time.Hour,
			limiter.AlgorithmInFlight:       time.Hour,
			limiter.AlgorithmDaily:          24*time.Hour - sinceNoon,
			limiter.AlgorithmMonthly:        31*24*time.Hour - sinceNoon,
		}
		assert.Equal(d, whole[d.check.Limit.Algorithm()], d.peek().ResetAfter)
		assert.False(d, d.request(4).Allowed)
		assert.True(d, d.request(3).Allowed)
		d.wantUsed(10)
	})
	eachDeploy(t, client, "a lockout", longLockout, func(d *deploy) {
		d.old.request(d.check, 8)
		d.old.request(d.check, 3)
		d.wantSize(headBytes+moreBytes+entryBytes, headBytes+moreBytes)
		d.wantUsed(8)
		d.wantLockout(longLockout)
		d.advance(longLockout - time.Second)
		assert.False(d, d.request(1).Allowed)
		d.advance(time.Second)
		assert.True(d, d.request(10).Allowed)
	})
	eachDeploy(t, client, "pending charges", longLockout, func(d *deploy) {
		d.check.Mode = limiter.Provisional
		d.old.settle(d.check, d.old.request(d.check, 4), 4)
		d.old.request(d.check, 6)
		d.wantSize(headBytes+moreBytes+2*entryBytes, headBytes+moreBytes+entryBytes)
		d.wantUsed(10)
		assert.False(d, d.request(6).Locked, "the pending charges may yet make room")
		assert.True(d, d.request(7).Locked)
	})
	t.Run("each entry of a log", func(t *testing.T) {
		d := newDeploy(t, client, limiter.SlidingLog(10, time.Hour))
		for units := range byte(4) {
			d.old.request(d.check, units+1)
			d.advance(time.Minute)
		}
		d.advance(55 * time.Minute)
		for _, left := range []int{10, 9, 7, 4, 0} {
			d.wantUsed(left)
			d.advance(time.Minute)
		}
	})
	t.Run("both windows of a sliding window", func(t *testing.T) {
		d := newDeploy(t, client, limiter.SlidingWindow(10, time.Hour))
		d.old.request(d.check, 8)
		d.advance(90 * time.Minute)
		d.old.request(d.check, 3)
		d.wantUsed(8/2 + 3)
	})
}

func TestReleasesTakeTurns(t *testing.T) {
	client := redistest.Start(t).Client()
	eachDeploy(t, client, "a count", 0, func(d *deploy) {
		d.request(1)
		d.wantSize(headBytes+entryBytes, headBytes+moreBytes)
		for used := 1; used < 9; used += 2 {
			d.advance(time.Second)
			d.old.request(d.check, 1)
			d.wantUsed(used + 1)
			d.advance(time.Second)
			d.request(1)
			d.wantUsed(used + 2)
		}
		d.old.request(d.check, 2)
		d.wantUsed(9)
	})
	eachDeploy(t, client, "refunds", 0, func(d *deploy) {
		ours := d.request(5)
		theirs := d.old.request(d.check, 3)
		d.settle(ours, 1)
		d.wantUsed(4)
		d.old.settle(d.check, theirs, 1)
		d.wantUsed(2)
	})
	eachDeploy(t, client, "a lockout of today's", longLockout, func(d *deploy) {
		d.request(8)
		d.request(3)
		d.wantSize(headBytes+moreBytes+entryBytes, headBytes+moreBytes+carriersBytes)
		d.advance(time.Second)
		d.old.request(d.check, 1)
		d.wantUsed(8)
		d.wantLockout(longLockout - time.Second)
	})
	eachDeploy(t, client, "a lockout of the release's", longLockout, func(d *deploy) {
		charge := d.request(8)
		d.old.request(d.check, 3)
		d.wantLockout(longLockout)
		d.settle(charge, 5)
		d.old.request(d.check, 1)
		d.wantUsed(5)
		d.wantLockout(longLockout)
	})
	eachDeploy(t, client, "pending charges", longLockout, func(d *deploy) {
		d.check.Mode = limiter.Provisional
		ours := d.request(6)
		d.wantSize(headBytes+moreBytes+2*entryBytes, headBytes+moreBytes+carriersBytes+entryBytes)
		d.old.request(d.check, 10)
		require.False(d, d.peek().Locked, "the release sees today's pending charge")
		theirs := d.old.request(d.check, 4)
		d.wantUsed(10)
		require.False(d, d.request(10).Locked, "both charges are still pending")
		d.settle(ours, 6)
		d.old.request(d.check, 4)
		require.False(d, d.peek().Locked, "one charge is still pending")
		d.old.settle(d.check, theirs, 4)
		d.wantUsed(10)
		require.True(d, d.request(1).Locked)
	})
	eachDeploy(t, client, "a block", 0, func(d *deploy) {
		theirs := d.old.request(d.check, 2)
		d.request(3)
		require.NoError(d, limiter.NewGroup(d.store).Block(d.Context(), d.check, time.Minute))
		d.old.request(d.check, 1)
		d.wantUsed(5)
		d.old.settle(d.check, theirs, 1) // The release writes the value, lockout and all.
		d.wantUsed(4)
		d.wantLockout(time.Minute)
		d.advance(time.Minute)
		d.old.request(d.check, 1)
		d.wantUsed(5)
	})
	eachDeploy(t, client, "a block with carriers that ends", 0, func(d *deploy) {
		d.request(3)
		require.NoError(d, limiter.NewGroup(d.store).Block(d.Context(), d.check, time.Minute))
		d.wantSize(headBytes+moreBytes+entryBytes, headBytes+moreBytes+carriersBytes)
		d.old.request(d.check, 1)
		d.advance(time.Minute)
		d.old.request(d.check, 2)
		d.wantUsed(5)
	})
	eachDeploy(t, client, "a block on a fresh key", 0, func(d *deploy) {
		require.NoError(d, limiter.NewGroup(d.store).Block(d.Context(), d.check, time.Minute))
		d.wantSize(headBytes+moreBytes, headBytes+moreBytes)
		d.old.request(d.check, 1)
		d.wantUsed(0)
		d.wantLockout(time.Minute)
	})
	t.Run("both windows of a sliding window", func(t *testing.T) {
		d := newDeploy(t, client, limiter.SlidingWindow(10, time.Hour))
		d.advance(45 * time.Minute)
		d.request(8)
		d.advance(45 * time.Minute)
		d.request(1)
		d.wantUsed(8 + 1)
		d.old.request(d.check, 2) // It drops the times, so the 8 are spread over their window.
		d.wantUsed(8/2 + 3)
	})
	t.Run("the release drops a grant, and keeps the count", func(t *testing.T) {
		d := newDeploy(t, client, limiter.Monthly(10, time.UTC))
		d.request(4)
		require.NoError(d, limiter.NewGroup(d.store).Grant(d.Context(), d.check, 5))
		require.Equal(d, 15, d.peek().Limit)
		d.old.request(d.check, 1)
		d.wantUsed(5)
		assert.Equal(d, 10, d.peek().Limit)
	})
}
