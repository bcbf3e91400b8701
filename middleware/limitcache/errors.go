package limitcache

import (
	"context"
	"errors"
	"fmt"
)

// ErrNoLimit is what a lookup returns, wrapped or not, for a caller who has no limit
// of their own. It is no failure: it is cached as a value is, it replaces the last
// known value, and the layer's own limit applies to the caller's real counter.
var ErrNoLimit = errors.New("limitcache: the caller has no limit of their own")

var (
	errLate = errors.New("limitcache: the lookup has not answered yet")
	errBusy = errors.New("limitcache: too many lookups are under way")
)

// A lookupError wraps a lookup's error and hides its text, which often quotes the key
// in a URL or a query.
type lookupError struct{ cause error }

func (e lookupError) Unwrap() error { return e.cause }

func (e lookupError) Error() string {
	if errors.Is(e.cause, context.DeadlineExceeded) {
		return "limitcache: the lookup timed out"
	}
	return fmt.Sprintf("limitcache: the lookup failed with an error of type %T", e.cause)
}

// A panicError holds the stack of a lookup that did not return. It leaves out the
// panic's value, which may quote the key.
type panicError struct{ stack string }

func (panicError) Error() string { return "limitcache: the lookup panicked" }
