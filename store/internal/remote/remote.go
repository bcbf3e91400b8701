// Package remote is the contract between package failover, which decides what to
// send and how long to wait for it, and a store that only carries it.
package remote

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// A Store carries parts to its servers. It is safe for concurrent use.
type Store interface {
	// Locate fills in the place of each item. An item that has a name keeps it. It does no I/O.
	Locate(items []Item)
	// MaxItems returns the most items in a part, which is at least 65.
	MaxItems() int
	// NewMark returns a [Part.Mark] that has never been used, for a part of these
	// items. It returns "" if the store could not tell a repeat of that part.
	NewMark(items []Item) string
	// Unmark says that a mark has served, and will not be sent again. It does not block.
	Unmark(mark string)
	// Send starts a part on its way. It calls the part's receiver exactly once, on
	// any goroutine, and does not touch the part after that.
	Send(p *Part)
}

// A Provider passes a [Store] to failover.New, which takes a [limiter.Store].
type Provider struct {
	limiter.Store // nil, and never called
	New           func(timeout time.Duration) Store
}

// MarkLife is how long a store can tell a repeat by its mark.
const MarkLife = time.Hour

// Patience is how long past its deadline a part may take to connect and be answered.
const Patience = 10 * time.Second

// An Op is a method of [limiter.Store].
type Op uint8

// The operations of a part.
const (
	Decide Op = iota
	Settle
	Reset
)

// An Item is one check on its way through a store.
type Item struct {
	Check limiter.Check
	// Result is the receipt to settle, if there is one, and then the outcome.
	Result limiter.Result
	// State is the counter's state afterwards, if the store can tell it. It is
	// valid only until the receiver returns.
	State *limiter.State
	// Index is the sender's own.
	Index int
	Place
}

// A Place is where a store keeps a counter.
type Place struct {
	// Name is the store's own name for the counter.
	Name string
	// Group is the same for counters that may be in one part.
	Group string
	// Server is the same for counters that fail together.
	Server string
}

// A Part is items of one group, which the store handles atomically.
type Part struct {
	Op    Op
	Items []Item
	// Context has the values of the request, if there is one. Its end means nothing.
	Context context.Context
	// Deadline is when the sender stops waiting. The store should not run the
	// part after that, but still reports on one that it has run.
	Deadline *Deadline
	Receiver Receiver

	// Mark makes the store run a settlement only once, however often it is sent.
	Mark string
	// Repeat says that an earlier sending may have been run. A store that sends
	// the part again sets it.
	Repeat bool
	// Insist lets the store send the part again if it finds its connection closed.
	Insist bool
	// Alone keeps the part from sharing a call with other counters.
	Alone bool
	// Inline lets Send do the work on its caller's goroutine, until the deadline.
	Inline bool
}

// A Receiver is told the outcome of a part. The fault is nil if the items have their results.
type Receiver interface {
	Receive(fault *Fault)
}

// A Fault is why a part has no results.
type Fault struct {
	// Err is logged, so it must hold no key.
	Err error
	// NotRun says that this sending certainly changed nothing.
	NotRun bool
	// Lasting says that no retry will cure it, as with a wrong password.
	Lasting bool
}

// The faults that package failover tells apart.
var (
	// Apart asks for the part's counters to be sent [Part.Alone].
	Apart = &Fault{Err: errors.New("the server cannot take these keys in one call"), NotRun: true}
	// Swamped turns a part away because too many are waiting.
	Swamped = &Fault{Err: errors.New("too many requests are waiting for the store"), NotRun: true}
	// Expired ends a part that was not run by its deadline.
	Expired = &Fault{Err: errTimeout, NotRun: true}
	// Unanswered ends a part whose answer did not come by its deadline.
	Unanswered = &Fault{Err: errTimeout}
)

var errTimeout = errors.New("no connection or no answer within the timeout")

// Contain turns a panic of work into an error, since nobody could recover it on
// a call's own goroutine. Only a runtime error is certain to name no key.
func Contain(work func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case runtime.Error:
			err = fmt.Errorf("the store panicked: %w", cause)
		default:
			err = fmt.Errorf("the store panicked with a %T", cause)
		}
	}()
	return work()
}
