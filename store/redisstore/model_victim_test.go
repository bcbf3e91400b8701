package redisstore_test

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/limiter"
)

// A victim is a process whose link fails, with a record of when it did.
type victim struct {
	*process
	degraded atomic.Int64

	mu   sync.Mutex
	past history
}

// A history tells, by how it differs before and after a request, whether that
// request's reply can have been lost.
type history struct {
	// losses counts the events that can each lose a reply on its way.
	losses int
	// severed is odd while no request reaches Redis.
	severed int
}

func (v *victim) history() history {
	v.mu.Lock()
	defer v.mu.Unlock()
	return history{v.past.losses + v.link.Lost(), v.past.severed}
}

// record makes a change to the link and to its history in one step.
func (v *victim) record(change func(), losses, severed int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change()
	v.past.losses, v.past.severed = v.past.losses+losses, v.past.severed+severed
}

// suffer breaks and mends the link for about the length of a run.
func (v *victim) suffer(random *rand.Rand, onlyPauses bool) {
	sleep := func(most time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(most)))) }
	pause := func(hold func()) { hold(); sleep(modelLength / 3); v.link.Restore() }
	sever := func(how func()) { v.record(how, 1, 1); sleep(modelLength / 2); v.record(v.link.Restore, 0, 1) }
	faults := []func(){
		func() { pause(v.link.HoldReplies) },
		func() { pause(v.link.HoldRequests) },
		func() { pause(func() { v.link.LoseReplies(1 + random.IntN(3)) }) },
		func() { v.record(func() { v.link.DropConnections() }, 1, 0) },
		func() { sever(v.link.Cut) },
		func() {
			sever(v.link.BlackHole)
			v.record(func() { v.link.DropConnections() }, 1, 0) // The run need not wait for the client to give them up.
		},
	}
	if onlyPauses {
		faults = faults[:2]
	}
	v.link.SetDelay(time.Duration(random.IntN(3)) * time.Millisecond / 2)
	for range 3 {
		sleep(modelLength / 4)
		faults[random.IntN(len(faults))]()
	}
}

// request makes one request on the accounts, and settles what it leaves open.
func (v *victim) request(random *rand.Rand, accounts []*account) {
	checks, finals := make([]limiter.Check, len(accounts)), make([]int, len(accounts))
	for i, a := range accounts {
		c := a.check
		c.Cost = 1 + random.IntN(modelMaxCost)
		switch finals[i] = c.Cost; {
		case c.Limit.HasSlots():
			c.Mode, c.Cost, finals[i] = limiter.Provisional, 1, 0
		case random.IntN(3) == 0:
			c.Mode, finals[i] = limiter.Provisional, []int{0, 1, c.Cost + 2}[random.IntN(3)]
		}
		checks[i] = c
	}
	work := time.Duration(random.IntN(2)) * time.Millisecond

	results, doubts := v.decide(checks)
	passed := admitted(checks, results)
	for i, a := range accounts {
		a.decided(checks[i].Cost, passed, doubts)
	}
	if !passed || !slices.ContainsFunc(checks, func(c limiter.Check) bool { return c.Mode == limiter.Provisional }) {
		return
	}

	time.Sleep(work)
	var open []limiter.Check
	var charges []limiter.Result
	for i, c := range checks {
		if c.Mode == limiter.Provisional {
			accounts[i].settled(c.Cost, finals[i])
			c.Cost = finals[i]
			open, charges = append(open, c), append(charges, results[i])
		}
	}
	assert.NoError(v.t, v.Settle(v.t.Context(), open, charges))
}

// decide also returns how many times Redis may have charged the request without
// the process learning of it in time.
func (v *victim) decide(checks []limiter.Check) (results []limiter.Result, doubts int) {
	results = make([]limiter.Result, len(checks))
	before, start := v.history(), time.Now()
	assert.NoError(v.t, v.Decide(v.t.Context(), checks, results)) //nolint:testifylint // This is not the test's goroutine.
	waited, after := time.Since(start), v.history()

	degraded := slices.ContainsFunc(results, func(r limiter.Result) bool { return r.Degraded })
	if degraded {
		v.degraded.Add(1)
	}
	doubts = after.losses - before.losses
	// Requests that share a call share its deadline, so a late one may have waited less than the timeout.
	neverArrived := before.severed%2 == 1 && before.severed == after.severed
	if waited > v.Timeout()/2 && !neverArrived {
		doubts++
	}
	return results, doubts
}
