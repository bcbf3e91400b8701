package redisstore_test

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/limiter"
)

// An account is what the model knows of one counter, from the answers alone.
type account struct {
	check limiter.Check

	mu sync.Mutex
	// standing is the final costs of the requests that passed.
	standing int
	// charged is all the units that those requests were ever charged, before any refund.
	charged int
	// granted is the units that decisions let through and nobody gave back. It
	// leaves out what a settlement added, since no limit refuses that.
	granted int
	// mostHeld is the most that granted has been. It matters only for slots.
	mostHeld int
	// doubtful is the units of requests whose reply may have been lost or late.
	doubtful int
}

// A ledger has the accounts of one run.
type ledger []*account

// newLedger makes two counters of every algorithm for each of two tenants: one
// in the tenant's scope, and one in a hash slot of its own. Half soon run out.
func newLedger(random *rand.Rand, tolerance int) (l ledger) {
	for _, tenant := range []string{"north", "south"} {
		for _, scope := range []string{tenant, ""} {
			limits := lasting(5000)
			for i := range limits {
				if random.IntN(2) == 0 {
					limits[i] = limits[i].WithCount(20 + random.IntN(100))
				}
				limits[i] = limits[i].WithTolerance(tolerance)
			}
			if tolerance == 0 {
				limits = append(limits, limiter.InFlight(4+random.IntN(8)).WithLease(limiter.MaxPeriod))
			}
			for _, limit := range limits {
				name := strconv.Itoa(len(l))
				l = append(l, &account{check: limiter.Check{Layer: "layer" + name, Scope: scope, Key: name, Limit: limit}})
			}
		}
	}
	return l
}

// pick returns up to three accounts of one tenant.
func (l ledger) pick(random *rand.Rand) (picked []*account) {
	half := len(l) / 2
	tenant := l[random.IntN(2)*half:][:half]
	for _, i := range random.Perm(half)[:1+random.IntN(3)] {
		picked = append(picked, tenant[i])
	}
	return picked
}

func (a *account) decided(cost int, passed bool, doubts int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.doubtful += doubts * cost; passed {
		a.standing, a.charged, a.granted = a.standing+cost, a.charged+cost, a.granted+cost
		a.mostHeld = max(a.mostHeld, a.granted)
	}
}

func (a *account) settled(cost, final int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.standing, a.granted = a.standing+final-cost, a.granted-max(cost-final, 0)
	a.charged += max(final-cost, 0)
}

// audit compares an account with the units that Redis holds, and with the most that may pass.
func (a *account) audit(t *testing.T, inRedis, bound int) {
	limit, least := a.check.Limit, a.standing
	if limit.Algorithm() == limiter.AlgorithmTokenBucket && a.charged+a.doubtful >= 2*limit.Count() {
		least = min(least, limit.Count()) // A bucket forgives debt beyond one period.
	}
	assert.GreaterOrEqual(t, inRedis, least, "%s, %v: Redis lacks units that passed", a.check.Layer, limit)
	assert.LessOrEqual(t, inRedis, a.standing+a.doubtful+roundingOf(limit),
		"%s, %v: Redis holds more than the %d units that passed and the %d in doubt", a.check.Layer, limit, a.standing, a.doubtful)
	granted := a.granted
	if limit.HasSlots() {
		granted = a.mostHeld
	}
	assert.LessOrEqual(t, granted, bound, "%s, %v: too much passed", a.check.Layer, limit)
}
