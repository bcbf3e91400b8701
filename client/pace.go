package client

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

// A pace is the fixed rate that all of a transport's lines share. Only one
// request at a time holds a reservation, since a rate.Limiter takes back only
// its latest: a cancelled job would leave its turns for the next to sit out.
type pace struct {
	limiter *rate.Limiter
	next    chan struct{} // full while a request holds the reservation
}

func newPace(perSecond float64) *pace {
	return &pace{limiter: rate.NewLimiter(rate.Limit(perSecond), 1), next: make(chan struct{}, 1)}
}

// wait blocks until it is the caller's turn.
func (p *pace) wait(ctx context.Context) error {
	select {
	case p.next <- struct{}{}:
		defer func() { <-p.next }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	turn := p.limiter.Reserve()
	delay := turn.Delay()
	if deadline, ok := ctx.Deadline(); ok && delay > time.Until(deadline) {
		turn.Cancel()
		return deadlineError{delay}
	}
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		turn.Cancel()
		return context.Cause(ctx)
	}
}
