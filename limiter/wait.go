package limiter

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrNever is returned by [Limiter.Wait] when no wait would be long enough.
var ErrNever = errors.New("limiter: the limit can never hold this cost")

// Wait blocks until one unit is charged to key. See [Limiter.WaitN].
func (l *Limiter) Wait(ctx context.Context, key string) error {
	return l.WaitN(ctx, key, 1)
}

// WaitN blocks until n units are charged to key. If ctx would end first it
// returns at once, with an error that wraps [context.DeadlineExceeded].
//
// A waiter holds no place in a queue, so giving up costs nothing, and waiters
// pass in no particular order. Waiting sits out a lockout, but starts none.
func (l *Limiter) WaitN(ctx context.Context, key string, n int) error {
	patient := *l
	patient.limit.lockout = 0
	for ctx.Err() == nil {
		res, err := patient.AllowN(ctx, key, n)
		switch {
		case err != nil || res.Allowed:
			return err
		case res.Never:
			return ErrNever
		}
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= res.RetryAfter {
			return fmt.Errorf("limiter %q has no room for %v: %w", l.name, res.RetryAfter, context.DeadlineExceeded)
		}
		select {
		case <-time.After(res.RetryAfter):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
