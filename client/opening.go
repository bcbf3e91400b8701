package client

import "time"

// An opening says when a request may go. Once it is complete, the first three
// times are in order.
type opening struct {
	earliest time.Time // the server has said that nothing passes before
	safe     time.Time // allows for the requests in flight too, whose answers can bring it forward
	best     time.Time // adds the courtesies, which a request in a hurry may skip

	// hopeless reports that earliest is not worth waiting for. Requests then fail,
	// except that one may go at askAt to find out whether that is still so.
	hopeless bool
	askAt    time.Time
	// queued reports that an older request is waiting for one of the same quotas.
	queued bool
}

// closeUntil takes in a time before which the server has said that nothing passes.
func (o *opening) closeUntil(until time.Time, hopeless bool, lastSent time.Time) {
	o.earliest = later(o.earliest, until)
	if hopeless {
		o.hopeless, o.askAt = true, later(o.askAt, lastSent.Add(askEvery))
	}
}

func (o *opening) include(other *opening) {
	o.earliest = later(o.earliest, other.earliest)
	o.safe = later(later(o.safe, other.safe), o.earliest)
	o.best = later(later(o.best, other.best), o.safe)
	o.hopeless, o.askAt = o.hopeless || other.hopeless, later(o.askAt, other.askAt)
}

// A moment is what a quota or a hold needs to know of its group.
type moment struct {
	now     time.Time
	maxWait time.Duration
	// patience is how long an answer is awaited before another request goes.
	patience time.Duration
	failing  bool // the last request got no answer, or a 5xx
	clock    *serverClock
}

func (m *moment) tooFar(t time.Time) bool { return t.Sub(m.now) > m.maxWait }

func (m *moment) overdue(sent time.Time) time.Time { return sent.Add(m.patience) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func sooner(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
