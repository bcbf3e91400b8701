package client

import (
	"context"
	"fmt"
	"time"
)

// A SpentError reports that a request was not sent, because the server has said
// that it would refuse it for longer than is worth waiting: past
// [Config.MaxWait], or after refusing every attempt so far.
type SpentError struct {
	// Until is when the server has said that requests pass again.
	Until time.Time
}

func (e *SpentError) Error() string {
	return "client: not sent: the rate limit is spent until " + e.Until.UTC().Format(time.RFC3339)
}

// A deadlineError is the timeout that waiting would have come to.
type deadlineError struct{ wait time.Duration }

func (e deadlineError) Error() string {
	return fmt.Sprintf("client: not sent: the rate limit calls for a wait of %v, past the request's deadline", e.wait.Round(time.Millisecond))
}

func (deadlineError) Timeout() bool { return true }
func (deadlineError) Unwrap() error { return context.DeadlineExceeded }
