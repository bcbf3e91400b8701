package limiter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/limiter/internal/lease"
)

// A Tab takes one request through a store: it decides the checks, waits where
// they allow that, and keeps the charges open until they are settled.
//
// It is the engine under [Limiter], [Group] and package middleware. Use one of
// those, unless you are writing another such front. A Tab does not lock itself:
// its owner makes one call at a time. Get one from [Group.NewTab].
type Tab struct {
	// Checks are the request's, as a [Store] requires them. Set them before Decide.
	Checks []Check
	// Results line up with Checks. Settling brings them up to date.
	Results []Result
	// Failure is why the store could not decide, even if the request passed.
	Failure error
	// OnError, if set, is told of each failure of the store.
	OnError func(error)

	group *Group
	// decided reports that Decide has returned, so that the results are this request's.
	decided bool
	// admitted reports that the request has passed, and has not been refunded.
	admitted bool
	// surcharges line up with Checks. There are none until one is needed.
	surcharges []surcharge
	// cancellable makes Decide return when its context is cancelled, and not only
	// at its deadline, even if that leaves a call to the store behind.
	cancellable bool

	batch batch
	// stalled reports that the last call to settle failed, perhaps after a long wait.
	stalled bool
	lease   lease.Lease
	owner   sync.Locker // while the lease is kept
	// closings tells a late renewal that its request is over.
	closings atomic.Uint32
}

// NewTab returns an empty tab on the group's store.
func (g *Group) NewTab() *Tab { return &Tab{group: g} }

// Clear readies a tab that is closed, or that opened no charge, for another request.
func (t *Tab) Clear() {
	// A pool must not keep a caller's text alive. Writing a pointer can be slow
	// while the collector runs, so only those that are set are written.
	for i := range t.Checks {
		c := &t.Checks[i]
		if c.Key != "" {
			c.Key = ""
		}
		if c.Scope != "" {
			c.Scope = ""
		}
	}
	if t.Failure != nil {
		t.Failure = nil
	}
	t.Checks = t.Checks[:0]
	t.Results = t.Results[:0]
	t.surcharges = t.surcharges[:0]
	t.decided, t.admitted = false, false
}

// Decide charges the request to all of its checks or to none, and reports which.
// It waits as far as each [Check.MaxDelay] allows.
//
// If the store fails, the request passes only if every check is [FailOpen] or a
// shadow. Otherwise Decide returns the error, which wraps [ErrUnavailable] if a
// check is [FailClosed]. If ctx ends first, it returns ctx's error.
func (t *Tab) Decide(ctx context.Context) (allowed bool, err error) {
	if n := len(t.Checks); n <= cap(t.Results) {
		t.Results = t.Results[:n]
	} else {
		t.Results = make([]Result, n, cap(t.Checks))
	}
	open, waits := false, false
	for i := range t.Checks {
		c := &t.Checks[i]
		open = open || c.staysOpen()
		waits = waits || c.MaxDelay > 0
	}
	switch {
	case len(t.Checks) == 0:
	case waits:
		err = t.decideOrWait(ctx)
	case open:
		err = t.ask(ctx, t.Checks, t.Results)
	default:
		err = t.group.store.Decide(ctx, t.Checks, t.Results)
	}
	t.decided = true
	if err != nil {
		err = t.applyFailurePolicies(ctx, err)
		t.admitted = err == nil
		return t.admitted, err
	}
	t.admitted = passes(t.Checks, t.Results)
	return t.admitted, nil
}

// staysOpen reports whether the check's charge has to be settled.
func (c *Check) staysOpen() bool {
	return c.Mode&Provisional != 0 || c.Limit.HasSlots()
}

// ask makes a call to the store that is never abandoned halfway. That would leave
// a charge that nobody settles, or one for a waiter who has left.
func (t *Tab) ask(ctx context.Context, checks []Check, results []Result) error {
	g := t.group
	if g.instant || ctx.Done() == nil {
		return g.store.Decide(ctx, checks, results)
	}
	deadline, hasDeadline := ctx.Deadline()
	returnsInTime := g.timeout > 0 && (!hasDeadline || time.Until(deadline) > g.timeout)
	if (hasDeadline || t.cancellable) && !returnsInTime {
		return g.decideApart(ctx, checks, results)
	}
	return g.store.Decide(context.WithoutCancel(ctx), checks, results)
}

// decideApart decides on a goroutine of its own, so that it can return when ctx
// ends. The goroutine then gives back whatever the store goes on to charge.
func (g *Group) decideApart(ctx context.Context, checks []Check, results []Result) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	type outcome struct {
		err      error
		panicked any
	}
	own := &Tab{group: g, Checks: slices.Clone(checks), Results: make([]Result, len(results))}
	outcomes := make(chan outcome)
	go func() {
		var o outcome
		defer func() {
			o.panicked = recover()
			select {
			case outcomes <- o:
			case <-ctx.Done():
				if o.err == nil && o.panicked == nil {
					for i := range own.Checks {
						own.SetCost(i, 0)
					}
					_ = own.Settle(ctx) // the caller has left
				}
			}
		}()
		o.err = g.store.Decide(context.WithoutCancel(ctx), own.Checks, own.Results)
	}()

	select {
	case o := <-outcomes:
		if o.panicked != nil {
			panic(o.panicked) // where the caller can recover it
		}
		copy(results, own.Results)
		return o.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// applyFailurePolicies fills in the results of a request that the store did not
// decide, and returns nil if it passes all the same. A store that can count
// locally, as redisstore does, fails only for a check that fails closed.
func (t *Tab) applyFailurePolicies(ctx context.Context, cause error) error {
	callerLeft := errors.Is(cause, ctx.Err())
	if !callerLeft {
		t.report(cause)
	}
	t.Failure = cause
	allowed, now := !callerLeft, time.Now().UnixMicro()
	for i := range t.Checks {
		c, r := &t.Checks[i], &t.Results[i]
		*r = Result{Allowed: c.Mode&Shadow != 0 || c.OnFailure == FailOpen, Degraded: !callerLeft, Receipt: Receipt{At: now}}
		if r.Allowed {
			r.Limit, r.Remaining = c.Limit.Burst(), c.Limit.Burst()
			continue
		}
		allowed = false
		if c.OnFailure == FailClosed && !callerLeft && !errors.Is(t.Failure, ErrUnavailable) {
			t.Failure = fmt.Errorf("%w: %w", ErrUnavailable, cause)
		}
	}
	if allowed {
		return nil
	}
	return t.Failure
}

func (t *Tab) report(err error) {
	if t.OnError != nil {
		t.OnError(err)
	}
}
