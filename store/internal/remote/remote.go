// Package remote is the contract between package failover and the stores that
// it guards, and holds what both sides need to keep it.
package remote

import (
	"fmt"
	"runtime"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// DefaultTimeout is the longest that a request waits for a remote store.
const DefaultTimeout = 250 * time.Millisecond

// A Store is a [limiter.Store] that bounds its own waits and keeps a [Breaker]
// for each of its servers, so that part of it can be down.
//
// When Decide returns an error that wraps [limiter.ErrUnavailable], the checks
// that it could not decide have results with only Degraded set, and the other
// results stand. Settle passes over results that are Degraded.
type Store interface {
	limiter.Store
	// SettleLater is Settle without the wait or the outcome.
	SettleLater(checks []limiter.Check, results []limiter.Result)
	Health() *Health
}

// Owes reports whether r is a charge that the remote store has yet to settle.
func Owes(r *limiter.Result) bool {
	return r.Receipt.Open && !r.Degraded
}

// Holds reports whether the check's charge would be left hanging if nobody
// waited for its receipt.
func Holds(c *limiter.Check) bool {
	return c.Mode&limiter.Provisional != 0 || c.Limit.HasSlots()
}

// Closes reports whether settling the check is the last chance to do so. Such a
// call is made even while the breaker is open, since the server may be back.
// There is at most one for each charge that the server made.
func Closes(c *limiter.Check) bool {
	return c.Mode&limiter.Renew == 0
}

// Refused reports whether a check that has been decided refuses the request.
func Refused(checks []limiter.Check, results []limiter.Result) bool {
	for i := range checks {
		if r := &results[i]; !r.Degraded && checks[i].Refuses(r) {
			return true
		}
	}
	return false
}

// Undo takes back, in the background, what s charged for a request that was
// refused elsewhere, and rewrites the results as if s had known.
func Undo(s Store, checks []limiter.Check, results []limiter.Result) {
	var refunds []limiter.Check
	var receipts []limiter.Result
	for i, c := range checks {
		r := &results[i]
		if !Owes(r) {
			continue
		}
		kept := c.Mode&limiter.ChargeRefused != 0 && !c.Limit.HasSlots()
		if !kept {
			c.Cost, c.Mode = 0, c.Mode&^limiter.Renew
		}
		if !kept || Holds(&c) {
			refunds, receipts = append(refunds, c), append(receipts, *r)
		}
		if !kept {
			r.Remaining, r.Used, r.RetryAfter = r.Remaining+int(r.Receipt.Units), r.Used-int(r.Receipt.Units), 0
			if r.Remaining == r.Limit {
				r.ResetAfter = 0
			}
		}
		r.Receipt = limiter.Receipt{At: r.Receipt.At}
	}
	if len(refunds) > 0 {
		s.SettleLater(refunds, receipts)
	}
}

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

// Unavailable returns an error that wraps [limiter.ErrUnavailable] and reads
// like cause. It does not wrap cause, whose timeout a caller would take for
// that of its own context.
func Unavailable(cause error) error { return unavailableError{cause} }

type unavailableError struct{ cause error }

func (e unavailableError) Error() string {
	return limiter.ErrUnavailable.Error() + ": " + e.cause.Error()
}
func (unavailableError) Unwrap() error { return limiter.ErrUnavailable }
