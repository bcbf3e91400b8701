package main

import (
	"errors"
	"sync"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

type plan struct{ requests, rows limiter.Limit }

// The limited plans have the same algorithms and periods, so an account that
// changes plan keeps its counts.
var (
	free       = plan{limiter.SlidingWindow(10, time.Minute), limiter.Monthly(1000, time.UTC)}
	pro        = plan{limiter.SlidingWindow(100, time.Minute), limiter.Monthly(100_000, time.UTC)}
	enterprise = plan{limiter.Unlimited(), limiter.Unlimited()}
)

// askBilling stands in for a call to another service.
func askBilling(account string) (plan, error) {
	p, ok := map[string]plan{"free": free, "pro": pro, "enterprise": enterprise}[account]
	if !ok {
		return plan{}, errors.New("the billing service did not answer")
	}
	return p, nil
}

// A planCache spares the billing service, as LimitFor runs on every request.
type planCache struct {
	lookUp   func(account string) (plan, error)
	accounts sync.Map // of *cachedPlan, for authenticated accounts only
}

type cachedPlan struct {
	mu      sync.Mutex // one lookup at a time for each account
	plan    plan
	err     error
	expires time.Time
}

func newPlanCache(lookUp func(account string) (plan, error)) *planCache {
	return &planCache{lookUp: lookUp}
}

// get keeps a plan for a minute, and beyond that for as long as lookups fail.
func (c *planCache) get(account string) (plan, error) {
	entry, _ := c.accounts.LoadOrStore(account, new(cachedPlan))
	cached := entry.(*cachedPlan)
	cached.mu.Lock()
	defer cached.mu.Unlock()
	if time.Now().After(cached.expires) {
		if p, err := c.lookUp(account); err == nil || cached.plan == (plan{}) {
			cached.plan, cached.err = p, err
		}
		cached.expires = time.Now().Add(time.Minute)
	}
	return cached.plan, cached.err
}
