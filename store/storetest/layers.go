package storetest

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

func layerRules() []rule {
	return slices.Concat(
		forEachAlgorithm("concurrent requests get exactly the limit", 100, concurrent),
		forEachAlgorithm("a refusal costs the other layers nothing", 600, func(t *trial, tenant limiter.Check) {
			caller := layer("caller", limiter.FixedWindow(30, time.Minute))
			t.allow(30, tenant, caller)
			for range 20 {
				equal(t, "the tenant's own verdict", t.refuse(tenant, caller).Allowed, true)
				t.refuse(caller, tenant)
			}
			t.remaining(tenant, 570)
		}),
		forEachAlgorithm("ChargeRefused counts another layer's refusals", 5, func(t *trial, c limiter.Check) {
			t.refuse(inMode(limiter.ChargeRefused, c), layer("closed", limiter.FixedWindow(0, time.Minute)))
			t.remaining(c, 4)
		}),
		forEachAlgorithm("ChargeRefused adds no wait beyond a period", 5, hammering),
		forEachAlgorithm("Reset forgets one counter", 5, reset),
		[]rule{
			{"a wait includes the refusal's own charge", waitAfterCharge},
			{"different identities share nothing", identities},
		},
	)
}

func concurrent(t *trial, tight limiter.Check) {
	loose := layer("loose", limiter.FixedWindow(1000, time.Minute))
	var passed atomic.Int64
	var wg sync.WaitGroup
	for worker := range 16 {
		checks := []limiter.Check{tight, loose}
		if worker%2 == 1 {
			slices.Reverse(checks) // a store that locks in the order given deadlocks
		}
		wg.Go(func() {
			results := make([]limiter.Result, len(checks))
			for range 20 {
				if err := t.store.Decide(t.Context(), checks, results); err != nil {
					t.Errorf("the store failed: %v", err)
				} else if passes(checks, results) {
					passed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	equal(t, "the number that passed", passed.Load(), 100)
	t.remaining(loose, 900)
}

func hammering(t *trial, c limiter.Check) {
	c = inMode(limiter.ChargeRefused, c)
	t.advance(30 * time.Second)
	t.allow(5, c)
	var wait time.Duration
	for range 50 {
		t.advance(100 * time.Millisecond)
		wait = t.refuse(c).RetryAfter
		equal(t, "a wait of over a minute", wait > time.Minute, false)
	}
	t.waitOut(c, wait)
}

func reset(t *trial, c limiter.Check) {
	other := layer("other", c.Limit)
	t.ok(t.store.Reset(t.Context(), c))
	t.allow(5, c, other)
	t.refuse(c)
	t.ok(t.store.Reset(t.Context(), c))
	t.allow(5, c)
	t.remaining(other, 0)
}

func waitAfterCharge(t *trial) {
	slow := inMode(limiter.ChargeRefused, layer("slow", limiter.TokenBucket(5, time.Minute)))
	fast := layer("fast", limiter.AnchoredWindow(4, time.Second))
	t.allow(4, slow, fast)
	equal(t, "RetryAfter", t.refuse(slow, fast).RetryAfter, 12*time.Second)
	equal(t, "RetryAfter", t.refuse(slow).RetryAfter, 24*time.Second)
}

func identities(t *trial) {
	limit := limiter.AnchoredWindow(1, time.Minute)
	ip, long := netip.MustParseAddr("203.0.113.9"), strings.Repeat("k", 1<<20)
	checks := []limiter.Check{
		{Layer: "a"}, {Layer: "b"}, {Layer: "a", Key: "b"}, {Layer: "b", Key: "a"}, {Layer: "ab"},
		{Layer: "a", Scope: "x:y", Key: "z"}, {Layer: "a", Scope: "x", Key: "y:z"},
		{Layer: "a", Scope: "x", Key: "yz"}, {Layer: "a", Scope: "xy", Key: "z"}, {Layer: "a", Scope: "z", Key: "xy"},
		{Layer: "a", Scope: "x"}, {Layer: "a", Key: "x"}, {Layer: "a", Scope: "x", Key: "x"},
		{Layer: "a", Key: "{x}"}, {Layer: "a", Key: "x\x00"}, {Layer: "a", Key: "X"}, {Layer: "a", Key: "\xff"},
		{Layer: "a", IP: ip}, {Layer: "a", IP: ip.Next()}, {Layer: "a", IP: ip, Key: "x"}, {Layer: "a", IP: ip, Scope: "x"},
		{Layer: "a", Key: ip.String()}, {Layer: "a", Key: string(ip.AsSlice())},
		{Layer: "a", IP: netip.IPv4Unspecified()}, {Layer: "a", IP: netip.IPv6Unspecified()},
		{Layer: "a", Key: long + "1"}, {Layer: "a", Key: long + "2"},
		{Layer: "a", Limit: limiter.AnchoredWindow(1, 24*time.Hour)}, {Layer: "a", Limit: limiter.TokenBucket(1, time.Minute)},
	}
	for _, want := range []bool{true, false} {
		for i, c := range checks {
			if c.Limit == (limiter.Limit{}) {
				c.Limit = limit
			}
			if passed, _ := t.decide(costing(1, c)); passed != want {
				t.Fatalf("identity %d (%q, %.10q, %.10q, %v): passed is %t, want %t", i, c.Layer, c.Scope, c.Key, c.IP, passed, want)
			}
		}
	}
}
