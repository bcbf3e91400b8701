package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

type plan struct{ requests, rows, tokens limiter.Limit }

// The limited plans have the same algorithms and periods, so an account that
// changes plan keeps its counts.
var (
	free       = plan{limiter.SlidingWindow(10, time.Minute), limiter.Monthly(1000, time.UTC), limiter.Monthly(1000, time.UTC)}
	pro        = plan{limiter.SlidingWindow(100, time.Minute), limiter.Monthly(100_000, time.UTC), limiter.Monthly(50_000, time.UTC)}
	enterprise = plan{limiter.Unlimited(), limiter.Unlimited(), limiter.Unlimited()}
)

// A subscription is a plan whose months run from the moment of signing up.
type subscription struct {
	plan
	since time.Time
}

// billing stands in for another service, which all replicas would share.
type billing struct {
	mu       sync.Mutex
	accounts map[string]subscription
}

func newBilling() *billing {
	first := time.Date(1999, time.December, 1, 0, 0, 0, 0, time.UTC)
	return &billing{accounts: map[string]subscription{
		"free":       {free, first},
		"startup":    {free, time.Date(1999, time.December, 15, 9, 30, 0, 0, time.UTC)},
		"pro":        {pro, first},
		"enterprise": {enterprise, first},
	}}
}

var errBilling = errors.New("the billing service did not answer")

func (b *billing) planOf(_ context.Context, account string) (plan, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s, ok := b.accounts[account]
	if !ok {
		return plan{}, errBilling
	}
	if s.plan != enterprise { // Only a calendar limit has an anniversary.
		s.rows, s.tokens = s.rows.StartingAt(s.since), s.tokens.StartingAt(s.since)
	}
	return s.plan, nil
}

// upgrade moves a free account to the pro plan, and keeps its anniversary.
func (b *billing) upgrade(account string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	s, ok := b.accounts[account]
	if !ok {
		return errBilling
	}
	if s.plan == free {
		b.accounts[account] = subscription{pro, s.since}
	}
	return nil
}
