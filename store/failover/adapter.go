package failover

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// maxCalls bounds the goroutines that a store which never returns can hold.
const maxCalls = 1 << 14

// An adapter makes a [remote.Store] of any store, by running each part on a goroutine
// of its own. It has one server, no marks, and tells no states.
type adapter struct {
	store limiter.Store
	calls atomic.Int32
}

func (*adapter) Locate([]remote.Item) {}

func (*adapter) MaxItems() int { return math.MaxInt }

func (*adapter) NewMark([]remote.Item) string { return "" }

func (*adapter) Unmark(string) {}

func (a *adapter) Send(p *remote.Part) {
	if a.calls.Add(1) > maxCalls {
		a.calls.Add(-1)
		p.Receiver.Receive(remote.Swamped)
		return
	}
	go func() {
		defer a.calls.Add(-1)
		ctx, cancel := context.WithDeadline(context.WithoutCancel(p.Context), p.Deadline.At.Add(remote.Patience))
		defer cancel()
		var fault *remote.Fault
		if err := remote.Contain(func() error { return a.run(ctx, p.Op, p.Items) }); err != nil {
			fault = &remote.Fault{Err: err}
		}
		p.Receiver.Receive(fault)
	}()
}

func (a *adapter) run(ctx context.Context, op remote.Op, items []remote.Item) error {
	for len(items) > 0 {
		method, n := a.store.Decide, len(items)
		switch op {
		case remote.Decide:
		case remote.Settle:
			method, n = a.store.Settle, distinct(items)
		case remote.Reset:
			method, n = a.reset, 1
		}
		checks, results := make([]limiter.Check, n), make([]limiter.Result, n)
		for i := range n {
			checks[i], results[i] = items[i].Check, items[i].Result
		}
		if err := method(ctx, checks, results); err != nil {
			return err
		}
		for i := range n {
			items[i].Result = results[i]
		}
		items = items[n:]
	}
	return nil
}

func (a *adapter) reset(ctx context.Context, checks []limiter.Check, _ []limiter.Result) error {
	return a.store.Reset(ctx, checks[0])
}

// distinct returns how many items come before the first that repeats a counter,
// which a store is promised never to get in one call.
func distinct(items []remote.Item) int {
	seen := make(map[string]bool, len(items))
	for i := range items {
		id := string(items[i].Check.AppendIdentity(nil))
		if seen[id] {
			return i
		}
		seen[id] = true
	}
	return len(items)
}

// infer brings a state in line with a result, for a store that tells no states. Units
// that the state did not have are taken to count for as long as any does.
func infer(state *limiter.State, c *limiter.Check, r *limiter.Result) {
	l, at := &c.Limit, r.Receipt.At
	ends, period := at+r.ResetAfter.Microseconds(), l.Period().Microseconds()
	known, pending := 0, limiter.State{Counter: state.Counter, Pending: state.Pending}
	if r.Receipt.Open && c.Mode&limiter.Provisional != 0 && l.Lockout() != 0 { // it must not start a lockout on the mirror either
		pending.Counter.Log = nil
		pending.Settle(&limiter.Check{Limit: *l, Cost: c.Cost, Mode: limiter.Backdated | limiter.Provisional}, at,
			&limiter.Result{Receipt: limiter.Receipt{At: at, Expires: r.Receipt.Expires, Open: true}})
	}
	if l.KeepsLog() || l.Algorithm() == limiter.AlgorithmSlidingWindow { // one result says too little of these
		known = peek(state, c, at).Used
	}
	if known == 0 || known > r.Used {
		*state, known = limiter.State{}, 0
	}

	units := limiter.Check{Limit: *l, Cost: r.Used - known, Mode: limiter.Backdated}
	charge, chargedAt := limiter.Result{Receipt: limiter.Receipt{At: ends - period, Expires: ends, Open: true}}, at
	if l.Algorithm() == limiter.AlgorithmTokenBucket && l.Count() > 0 {
		refill := math.Ceil(float64(r.Used) * float64(period) / float64(l.Count()))
		units.Mode, chargedAt = 0, min(ends-int64(refill), at) // so that it is full again at the same moment
	}
	state.Settle(&units, chargedAt, &charge)
	if credit := r.Limit - l.Burst(); credit > 0 {
		state.Decide(&limiter.Check{Limit: *l, Cost: credit, Mode: limiter.Grant}, at, false, &charge)
	}

	state.Pending, state.Counter.Era = pending.Pending, 0 // the store's era is unknown

	var locked time.Duration
	if r.Locked {
		if locked = r.RetryAfter; r.Never {
			locked = r.ResetAfter
		}
	}
	if state.LockedUntil = 0; locked > 0 {
		state.LockedUntil = at + locked.Microseconds()
	}
}
