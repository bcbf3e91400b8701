package client

import (
	"math"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

const (
	// These bound how long an answer is awaited before another request goes.
	leastPatience, mostPatience = 2 * time.Second, 30 * time.Second
	// memory is how long past its Reset a quota is kept, if responses no longer
	// mention it.
	memory    = time.Minute
	maxQuotas = 8
	// plenty is so many units beyond those in flight that no time needs working out.
	plenty = 2 * few
)

// A pacer decides when a group's next request may go. It takes the time as an
// argument and never blocks. The zero value knows nothing about the server.
type pacer struct {
	inFlight int
	lastSent time.Time
	answers  uint64        // the responses so far
	latency  time.Duration // of a recent success

	// A response describes only the tightest of its route's limits, and which
	// routes a limit covers is unknown. So each one seen applies to all requests.
	quotas []quota
	clock  serverClock

	heldUntil time.Time
	refusedAt uint64 // the number of the last response that was a refusal
	ramp      int    // since then, the requests allowed in flight; 0 before any
}

// A ticket stands for a request in flight.
type ticket struct {
	sent          time.Time
	answersBefore uint64
}

// An outcome is what became of a request.
type outcome struct {
	received time.Time
	answered bool
	failed   bool // no response, or a 5xx, which may have come from a proxy
	refused  bool
	hold     time.Duration // how long a refusal holds the group
	quota    headers.Quota
}

// An opening says when the next request may go. The times are in order.
type opening struct {
	earliest time.Time // the server has said that nothing passes before
	safe     time.Time // allows for the requests in flight too, whose answers can bring it forward
	best     time.Time // adds the courtesies, which a request in a hurry may skip
}

// atEase reports that nothing is near to holding a request back, which spares
// the usual request the work of opening.
func (p *pacer) atEase() bool {
	for i := range p.quotas {
		if p.quotas[i].lowest().remaining-p.inFlight < plenty {
			return false
		}
	}
	// The ramp only grows once the hold is over.
	return p.answers > 0 && (p.ramp == 0 || p.ramp > max(p.inFlight, 1))
}

// finishAtEase is finish for a success that leaves the pacer at ease, judging by
// its counts alone. For any other, it does nothing and returns false.
func (p *pacer) finishAtEase(t ticket, counts *headers.Quota) bool {
	if !p.atEase() {
		return false
	}
	if counts.HasRemaining {
		described := p.index(counts.Limit)
		if described < 0 || counts.Remaining-p.inFlight < plenty {
			return false
		}
		p.quotas[described].lowerTo(counts.Remaining, p.answers+1)
		p.countHidden(counts)
	}
	p.inFlight--
	p.answered(t)
	return true
}

func (p *pacer) opening() opening {
	// A request that hangs must not keep the next from finding out for ever.
	overdue := p.lastSent.Add(min(max(3*p.latency, leastPatience), mostPatience))
	o := opening{earliest: p.heldUntil}
	if p.ramp > 0 && p.inFlight >= p.ramp {
		o.safe = overdue
	}
	if p.answers == 0 && p.inFlight > 0 {
		o.best = overdue
	}
	for i := range p.quotas {
		q := &p.quotas[i]
		r := q.lowest()
		if r.remaining == 0 {
			o.earliest = later(o.earliest, r.reset)
			o.best = later(o.best, r.reset.Add(max(q.lateness(), p.clock.offbeat(p.answers))))
		}
		if p.inFlight >= max(r.remaining, 1) {
			o.safe = later(o.safe, later(r.reset, overdue))
		}
		if spacing := q.spacing(r.remaining - p.inFlight); spacing > 0 && q.readings[len(q.readings)-1].answer == p.answers {
			o.best = later(o.best, p.lastSent.Add(spacing))
		}
	}
	o.safe = later(o.safe, o.earliest)
	o.best = later(o.best, o.safe)
	return o
}

// singleFile makes the next request go alone, as the first after a refusal does.
func (p *pacer) singleFile() { p.ramp = 1 }

func (p *pacer) send(now time.Time) ticket {
	p.inFlight++
	p.lastSent = now
	return ticket{now, p.answers}
}

// finish learns from the outcome of a request. It does not wait for a Reset
// that is more than maxWait away.
func (p *pacer) finish(t ticket, o *outcome, maxWait time.Duration) {
	p.inFlight--
	if o.answered {
		p.answered(t)
	}
	if o.refused {
		p.heldUntil = later(p.heldUntil, o.received.Add(o.hold))
		p.refusedAt = p.answers
		p.singleFile()
	} else if !o.failed {
		p.latency = o.received.Sub(t.sent)
	}

	p.quotas = slices.DeleteFunc(p.quotas, func(q quota) bool {
		r := q.lowest()
		return !q.describedBy(&o.quota) && !o.failed && o.received.Sub(later(r.reset, r.received)) > memory
	})
	if !o.refused && (o.quota.HasRemaining || o.failed) {
		p.countHidden(&o.quota)
	}
	if o.quota.HasRemaining {
		r := reading{remaining: o.quota.Remaining, reset: p.reset(t, o, maxWait), received: o.received, answer: p.answers}
		p.quota(o.quota.Limit).record(r, t.answersBefore)
	}
}

func (p *pacer) answered(t ticket) {
	p.answers++
	if p.ramp > 0 && p.ramp < math.MaxInt && t.answersBefore >= p.refusedAt {
		p.ramp++
	}
}

// countHidden counts a request against the quotas that it may have spent without
// saying so: all of them after a failure, or those that a tighter one can hide.
func (p *pacer) countHidden(shown *headers.Quota) {
	for i := range p.quotas {
		if q := &p.quotas[i]; !q.describedBy(shown) {
			q.maybeSpent(shown.Remaining)
		}
	}
}

func (q *quota) describedBy(shown *headers.Quota) bool {
	return shown.HasRemaining && shown.Limit == q.limit
}

// reset returns the response's Reset by our clock, or zero if there is none to
// wait for. A refusal's Retry-After takes precedence.
func (p *pacer) reset(t ticket, o *outcome, maxWait time.Duration) time.Time {
	wait := o.quota.Reset
	if !o.quota.Date.IsZero() {
		wait -= p.clock.pastDate(o.quota.Date, t.sent, o.received)
	}
	if !o.quota.HasReset || wait > maxWait || o.refused && o.quota.RetryAfter > 0 {
		return time.Time{}
	}
	return o.received.Add(wait)
}

// quota returns the quota with the given limit, adding it if it is new.
func (p *pacer) quota(limit int) *quota {
	if i := p.index(limit); i >= 0 {
		return &p.quotas[i]
	}
	if len(p.quotas) == maxQuotas {
		p.quotas = slices.Delete(p.quotas, 0, 1)
	}
	p.quotas = append(p.quotas, quota{limit: limit})
	return &p.quotas[len(p.quotas)-1]
}

func (p *pacer) index(limit int) int {
	return slices.IndexFunc(p.quotas, func(q quota) bool { return q.limit == limit })
}
