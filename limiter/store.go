package limiter

import (
	"context"
	"errors"
	"net/netip"
	"time"
)

// ErrUnavailable is wrapped by the error of a store that cannot be reached,
// when a check's policy is [FailClosed].
var ErrUnavailable = errors.New("rate limit store unavailable")

// A Store keeps counters. It is safe for concurrent use, and keeps none of its
// arguments after a call returns.
//
// In every call the limits are valid and not [Unlimited], no two checks name
// the same counter, and results is as long as checks.
type Store interface {
	// Decide makes one atomic, all-or-nothing decision on a request's checks,
	// and overwrites results[i] with the outcome of checks[i]. The request
	// passes unless a result [Check.Refuses] it. After an error the results
	// mean nothing.
	Decide(ctx context.Context, checks []Check, results []Result) error

	// Settle closes charges that Decide made. Each results[i] arrives as Decide
	// or a renewal left it, and checks[i] is the same check with Cost set to
	// the final cost: 0 refunds it all. The results are brought up to date, and
	// settling them again changes nothing. In mode [Renew], Settle extends an
	// in-flight slot and leaves its charge open. After an error, each result is
	// either up to date or as it was.
	Settle(ctx context.Context, checks []Check, results []Result) error

	// Reset forgets the check's counter, with its credit and its lockout.
	Reset(ctx context.Context, check Check) error
}

// A Check is one limit that a request must pass.
//
// Layer, Scope, Key, IP and the limit's algorithm and period identify the
// counter. They are separate fields so that no key can imitate another;
// [Check.AppendIdentity] makes one key of them.
type Check struct {
	Layer string
	// Scope is what the key belongs to, such as a tenant. A sharded store keeps
	// a scope's counters together.
	Scope string
	Key   string
	// IP is set when the counter is per client address, with or without a Key.
	IP netip.Addr

	Limit Limit
	// Cost is the units to charge. One that is negative, or more than the limit
	// can hold, never passes.
	Cost      int
	Mode      Mode
	OnFailure FailurePolicy
	// MaxDelay is how long the request may wait for room in this limit before it
	// is refused. A store ignores it.
	MaxDelay time.Duration
}

// Refuses reports whether r, the result of this check, refuses the request.
func (c *Check) Refuses(r *Result) bool {
	return !r.Allowed && c.enforced()
}

func (c *Check) enforced() bool {
	return c.Mode&(Peek|Shadow|Grant|Block) == 0
}

// A Mode is a set of flags that change how a check is charged.
type Mode uint16

const (
	// Peek reports the counter, changes nothing and refuses nothing.
	Peek Mode = 1 << iota
	// Shadow counts as if the check were enforced, but refuses nothing.
	Shadow
	// ChargeRefused charges the check even when the request is refused, by this
	// check or another. That never raises the wait above one period.
	ChargeRefused
	// Provisional marks a charge that will be settled. Until then it cannot
	// start a lockout.
	Provisional
	// Renew makes [Store.Settle] extend the lease of an in-flight slot.
	Renew
	// NoLockout keeps a refusal from starting a lockout. It marks a request that
	// will wait and try again.
	NoLockout
	// Grant adds the check's cost to the credit of a fixed, anchored or calendar
	// window, and charges nothing.
	Grant
	// Block starts the limit's lockout now, and charges nothing. An in-flight limit
	// has a lockout in this mode alone.
	Block
	// Backdated makes [Store.Settle] record what a process decided without this store,
	// in the window that the receipt names. The receipt's Units are those that the store
	// has been told of before. With [Provisional], new units are yet to be settled, and
	// those told before now are. With [Block], it records a lockout until the receipt's Expires.
	Backdated
)

// A FailurePolicy says what becomes of a check while its store is down.
type FailurePolicy uint8

const (
	// CountLocally applies the limit within this process. It is the default. Only
	// a store that package failover guards can do that; another returns its error.
	CountLocally FailurePolicy = iota
	// FailOpen lets the request pass uncounted.
	FailOpen
	// FailClosed fails the decision with [ErrUnavailable].
	FailClosed
)

// A Result is the outcome of one check, after its charge.
type Result struct {
	// Allowed reports whether this limit had room for the request.
	Allowed bool
	// Never marks a refusal that no wait will cure: the count is 0, or the cost
	// is more than the limit can hold. RetryAfter is then 0.
	Never bool
	// Locked reports that the key is locked out.
	Locked bool
	// Degraded reports that a remote store was down, so that the check's
	// [FailurePolicy] decided. The middleware also sets it when a caller's limit is unknown.
	Degraded bool

	// Limit is the most units that can pass at once, with any that were granted.
	Limit int
	// Used is how many units count against Limit. It is more after an overdraft.
	Used int
	// Remaining is how many more units would pass now.
	Remaining int
	// RetryAfter is the time until another request of the same cost would pass.
	// It is above 0 on an allowed request that took the last units too. For an
	// in-flight limit it is only a hint.
	RetryAfter time.Duration
	// ResetAfter is the time until the whole limit is available again.
	ResetAfter time.Duration

	Receipt Receipt
}

// Time returns the store's time of the decision, from which the waits run.
func (r *Result) Time() time.Time {
	return time.UnixMicro(r.Receipt.At)
}

// A Receipt lets [Store.Settle] find a charge again. Only stores look inside.
type Receipt struct {
	// At is the store's time of the result, in Unix microseconds.
	At int64
	// Units is what was charged.
	Units int64
	// Expires, Aux and Era are the counter's, just after the charge. In a log, Expires is its entry's.
	Expires int64
	Aux     uint32
	Era     uint16
	// Open reports that the request was admitted and is not yet settled.
	Open bool
	// Local reports that this process made the charge ahead of a remote store, as
	// it does under a tolerance.
	Local bool
}
