// Package storetest checks that a [limiter.Store] keeps the rules that limiters
// and middleware rely on. Each subtest is named after one rule.
package storetest

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// A Subject is the store under test.
type Subject struct {
	// New returns an empty store and the way to advance its clock, which must
	// stand still otherwise. The suite advances it by as little as a microsecond,
	// and by years.
	//
	// One rule passes advance a negative duration, to step the clock back. That
	// rule is skipped if advance ignores it, as time.Sleep does, or panics.
	New func(t *testing.T) (store limiter.Store, advance func(time.Duration))
	// Synctest runs each rule, New included, in a [testing/synctest] bubble. A
	// store that reads the process's clock can then be advanced with time.Sleep.
	Synctest bool
}

// Run checks every rule. Checks that are decided together always have one
// scope, so a sharded store need be atomic only within a scope.
func Run(t *testing.T, subject Subject) {
	for _, rule := range slices.Concat(algorithmRules(), layerRules(), settleRules(), backdateRules(), quotaRules(), changeRules(), adjustRules(), clockRules(), timelineRules()) {
		t.Run(rule.name, func(t *testing.T) {
			run := func(t *testing.T) {
				store, advance := subject.New(t)
				rule.check(&trial{T: t, store: store, advance: advance})
			}
			if subject.Synctest {
				synctest.Test(t, run)
			} else {
				run(t)
			}
		})
	}
}

type rule struct {
	name  string
	check func(*trial)
}

// forEachAlgorithm makes a rule for each algorithm that counts over time, with
// a limit of count a minute and the clock at the start of a minute.
func forEachAlgorithm(name string, count int, check func(*trial, limiter.Check)) []rule {
	return forEachLimit(name, check,
		limiter.FixedWindow(count, time.Minute), limiter.AnchoredWindow(count, time.Minute),
		limiter.SlidingWindow(count, time.Minute), limiter.TokenBucket(count, time.Minute), limiter.SlidingLog(count, time.Minute))
}

// forEachWindow makes a rule for each fixed, anchored and calendar window.
func forEachWindow(name string, count int, check func(*trial, limiter.Check)) []rule {
	return slices.Concat(
		forEachLimit(name, check, limiter.FixedWindow(count, time.Minute), limiter.AnchoredWindow(count, time.Minute)),
		forEachCalendar(name, count, check),
	)
}

// forEveryCounter is forEachAlgorithm with the calendar and in-flight limits too.
func forEveryCounter(name string, count int, check func(*trial, limiter.Check)) []rule {
	return slices.Concat(
		forEachAlgorithm(name, count, check),
		forEachCalendar(name, count, check),
		forEachLimit(name, check, limiter.InFlight(count)),
	)
}

func forEachCalendar(name string, count int, check func(*trial, limiter.Check)) []rule {
	return forEachLimit(name, check,
		limiter.Daily(count, time.UTC), limiter.Weekly(count, time.UTC), limiter.Monthly(count, time.UTC), limiter.Yearly(count, time.UTC))
}

// forEachLimit starts each rule at midnight in UTC, so that no window ends by chance.
func forEachLimit(name string, check func(*trial, limiter.Check), limits ...limiter.Limit) []rule {
	var rules []rule
	for _, limit := range limits {
		rules = append(rules, rule{name + "/" + limit.Algorithm().String(), func(t *trial) {
			t.align(24 * time.Hour)
			check(t, layer("subject", limit))
		}})
	}
	return rules
}
