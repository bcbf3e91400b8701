package failover

import (
	"context"
	"slices"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// A call is a caller's question to the remote store: a decision, a renewal or a reset.
// It holds copies of the arguments, because its trips may outlast the caller.
type call struct {
	store *Store
	op    remote.Op
	// accounts line up with the caller's checks.
	accounts []*account
	items    []remote.Item
	// legs never moves, since the remote store points into it.
	legs []leg
	// held are the indexes of the checks that are not to be sent.
	held []int
	// ignoresBreakers is set for [Store.Check].
	ignoresBreakers bool
	// abandoned says that the caller did not wait for every leg, so the call is not reused.
	abandoned bool
	allEnded  chan struct{}

	// The store's lock guards these, and each leg's outcome.
	underWay int
	// left says that the caller has gone. What is charged after that is refunded, unless
	// counted is set: a plain request is not spared by hanging up.
	left, counted bool
}

// heldGroup starts the name of a group that is not sent. No store has such a one.
const heldGroup = "\x00"

// A leg is a trip of a call, and its outcome.
type leg struct {
	trip
	ended bool
	fault *remote.Fault
	// replaced marks a leg whose items were sent again, one at a time.
	replaced bool
}

// newCall opens the accounts of the checks. It needs the lock.
func (s *Store) newCall(op remote.Op, checks []limiter.Check) *call {
	c, ok := s.calls.Get().(*call)
	if !ok {
		c = &call{store: s, allEnded: make(chan struct{}, 1)}
	}
	c.op = op
	for i := range checks {
		c.accounts = append(c.accounts, s.mirror.open(&checks[i]))
	}
	return c
}

// do is the whole of a call that has no use for part of an answer.
func (c *call) do(ctx context.Context, deadline *remote.Deadline, checks []limiter.Check, results []limiter.Result) error {
	s := c.store
	err := c.run(ctx, deadline, checks, results)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer c.leave()
	if fault := c.collect(results, func(int, *server) {}); err == nil && fault != nil {
		return unavailableError{fault.Err}
	}
	return err
}

// run sends the checks, and waits for the answers until the deadline. It returns ctx's
// error if that ends first. Take the lock afterwards, and collect and leave.
func (c *call) run(ctx context.Context, deadline *remote.Deadline, checks []limiter.Check, results []limiter.Result) error {
	holds := false
	for i := range checks {
		c.items = append(c.items, remote.Item{Check: checks[i], Index: i})
		if c.op == remote.Settle {
			c.items[i].Result = results[i]
		}
		holds = holds || checks[i].Mode&limiter.Provisional != 0 || checks[i].Limit.HasSlots()
	}
	c.store.remote.Locate(c.items)
	for _, i := range c.held {
		c.items[i].Group = heldGroup + c.items[i].Server
	}
	c.legs = slices.Grow(c.legs, 2*len(checks)) // each item can be in a group, and then alone
	for group := range byGroup(c.items) {
		for items := range slices.Chunk(group, c.store.remote.MaxItems()) {
			c.addLeg(ctx, items, false)
		}
	}

	// A caller who only hangs up is kept while leaving would leave charges to undo.
	own, hurried := ctx.Deadline()
	hurried = hurried && own.Before(deadline.At)
	cancelled := ctx.Done()
	plain := !holds && len(c.legs) == 1
	if !plain && !hurried {
		cancelled = nil
	}
	if len(c.legs) == 1 { // A reply that is cut off at the deadline cannot be undone.
		c.legs[0].Inline = !hurried && !slices.ContainsFunc(checks, func(c limiter.Check) bool { return c.Limit.HasSlots() })
	}

	for next := 0; next < len(c.legs); {
		legs := c.legs[next:]
		next = len(c.legs)
		c.send(legs, deadline)
		select {
		case <-c.allEnded:
		case <-deadline.Done():
			c.abandoned = true
			c.expire()
			return nil
		case <-cancelled:
			c.abandoned, c.counted = true, plain
			context.AfterFunc(deadline.Context, c.expire)
			return ctx.Err()
		}
		for i := range legs {
			if l := &legs[i]; l.fault == remote.Apart && !l.Alone {
				l.replaced = true
				for item := range slices.Chunk(l.Items, 1) {
					c.addLeg(ctx, item, true)
				}
			}
		}
	}
	return nil
}

func (c *call) addLeg(ctx context.Context, items []remote.Item, alone bool) {
	c.legs = c.legs[:len(c.legs)+1]
	l := &c.legs[len(c.legs)-1]
	l.store, l.server, l.owner, l.accounts = c.store, c.store.health.server(items[0].Server), c, c.accounts
	l.Op, l.Items, l.Context, l.Alone = c.op, items, ctx, alone
	for i := 0; c.op == remote.Decide && i < len(items); i++ {
		check := &items[i].Check
		if len(items) < len(c.items) && check.Limit.Lockout() != 0 {
			check.Mode |= limiter.Provisional // another leg may yet refuse, so this charge must not start a lockout
		}
		// A closed connection may have run the call. The other policies count such a
		// request locally or not at all, so only this one risks nothing more by a repeat.
		l.Insist = l.Insist || check.OnFailure == limiter.FailClosed && check.Mode&limiter.Grant == 0
	}
	l.Insist = l.Insist || c.op == remote.Reset
}

func (c *call) send(legs []leg, deadline *remote.Deadline) {
	c.underWay = len(legs) // no other is under way, so this needs no lock
	for i := range legs {
		if l := &legs[i]; c.ignoresBreakers || !slices.Contains(c.held, l.Items[0].Index) && c.store.admits(l.server) {
			l.send(deadline)
		} else {
			l.suspend()
		}
	}
}

// expire tells the breakers of the legs that are still unanswered.
func (c *call) expire() {
	for i := range c.legs {
		c.store.judge(&c.legs[i].trip, remote.Unanswered)
	}
}

func (*call) answered(*trip) {}
func (*call) overdue(*trip)  {}

func (c *call) ended(t *trip, fault *remote.Fault) {
	for i := range c.legs {
		if l := &c.legs[i]; &l.trip == t {
			l.ended, l.fault = true, fault
		}
	}
	if c.left && !c.counted && fault == nil && c.op == remote.Decide {
		for i := range t.Items {
			it := &t.Items[i]
			c.store.refund(c.accounts[it.Index], &it.Check, &it.Result)
		}
	}
	switch c.underWay--; {
	case c.underWay > 0:
	case c.left:
		c.closeAccounts()
	default:
		c.allEnded <- struct{}{}
	}
}

// collect copies the answers to results, and calls missing for each check that has
// none. It returns why not, or nil if all have one.
func (c *call) collect(results []limiter.Result, missing func(i int, sv *server)) (fault *remote.Fault) {
	for i := range c.legs {
		l := &c.legs[i]
		switch {
		case l.replaced:
			continue
		case !l.ended:
			fault = remote.Unanswered
		case l.fault != nil && fault != remote.Unanswered:
			fault = l.fault
		}
		for j := range l.Items {
			if it := &l.Items[j]; l.ended && l.fault == nil {
				results[it.Index] = it.Result
			} else {
				missing(it.Index, l.server)
			}
		}
	}
	return fault
}

// leave ends the caller's part in the call.
func (c *call) leave() {
	if c.left = true; c.underWay > 0 {
		return
	}
	c.closeAccounts()
	if c.abandoned {
		return
	}
	clear(c.accounts)
	clear(c.items)
	clear(c.legs)
	*c = call{store: c.store, accounts: c.accounts[:0], items: c.items[:0], legs: c.legs[:0], allEnded: c.allEnded}
	c.store.calls.Put(c)
}

func (c *call) closeAccounts() {
	for _, a := range c.accounts {
		c.store.mirror.close(a)
	}
}
