package client

import "time"

// A serverClock recovers the fraction of a second that Date leaves out. The
// server's clock had reached each Date by the time its response arrived, and
// the response that came soonest after a tick says so most exactly. The estimate
// is therefore never ahead, and a wait that is based on it is never too short.
type serverClock struct {
	date     time.Time // by the server's clock
	received time.Time // by ours
}

// pastDate returns how far past date the server's clock is known to be, at the
// arrival of the response that carries it.
func (c *serverClock) pastDate(date, sent, received time.Time) time.Duration {
	estimate := c.date.Add(received.Sub(c.received))
	// Date was written after the request was sent. If the estimate for that moment
	// is in a later second, the clock was set back or another server has answered.
	ahead := estimate.Sub(date)-received.Sub(sent) >= time.Second
	if c.date.IsZero() || estimate.Before(date) || ahead {
		*c = serverClock{date, received}
		return 0
	}
	return estimate.Sub(date)
}

// lead returns the least by which the server's clock is ahead of ours.
func (c *serverClock) lead() time.Duration { return c.date.Sub(c.received) }
