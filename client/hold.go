package client

import (
	"math"
	"time"
)

const (
	// commonWindow is the window of most limits. A server that used to let requests
	// pass is given that long before its refusals are taken to be incurable.
	commonWindow = time.Minute
	// askEvery is how often a request goes although the wait is not over, when the
	// wait is too long to sit out.
	askEvery = time.Minute
)

// A hold keeps requests back after a refusal. A quota has one for the refusals
// that it explains, and the group has one for all others. When its time is up
// one request goes, and each answer that is no refusal makes room for one more.
type hold struct {
	until     time.Time
	ramp      int    // the requests allowed in flight; 0 before any refusal
	refusedAt uint64 // the number of the last answer that was a refusal

	streak    int       // the refusals in a row, each of a request sent after the last
	since     time.Time // when the streak began
	hasPassed bool
	futile    bool // waiting has proved not to help

	requests int // in flight
	lastSent time.Time
}

// atEase reports that the hold keeps nothing back. The ramp grows past 1 only
// once a request has passed, which ends the wait.
func (h *hold) atEase(inFlight int) bool { return h.ramp == 0 || h.ramp > max(inFlight, 1) }

func (h *hold) opening(o *opening, m *moment) {
	if h.until.After(m.now) {
		o.closeUntil(h.until, h.futile || m.tooFar(h.until), h.lastSent)
	}
	if h.ramp > 0 && h.requests >= h.ramp && !h.futile {
		o.safe = later(o.safe, m.overdue(h.lastSent))
	}
}

// refuse takes in a refusal. More than patience of them in a row are futile.
func (h *hold) refuse(t *ticket, o *outcome, answer uint64, patience int) {
	if h.streak == 0 || t.sent.Sub(h.until) > commonWindow {
		h.streak, h.since = 1, o.received
	} else if t.answersBefore >= h.refusedAt {
		h.streak++
	}
	h.futile = h.streak > patience && (!h.hasPassed || o.received.Sub(h.since) > commonWindow)
	wait := o.wait
	if h.futile {
		wait = o.RetryAfter // our own backoff is what has not helped
	}
	h.until = later(h.until, o.received.Add(wait))
	h.refusedAt, h.ramp = answer, 1
}

// pass takes in an answer that is no refusal.
func (h *hold) pass(t *ticket) {
	h.hasPassed = true
	if h.ramp > 0 && t.answersBefore >= h.refusedAt {
		h.ramp = min(h.ramp, math.MaxInt-1) + 1
		h.until, h.streak, h.futile = time.Time{}, 0, false
	}
}
