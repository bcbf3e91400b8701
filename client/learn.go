package client

import (
	"cmp"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

// An outcome is what became of a request.
type outcome struct {
	Answer
	received  time.Time
	answered  bool
	failed    bool          // no response, or a 5xx, which may have come from a proxy
	abandoned bool          // the failure was the caller's doing, and says nothing of the server
	stretch   int           // as the server's documentation gives it, or 0
	wait      time.Duration // before a retry; after a refusal, others wait as long
}

// A verdict is what the pacer makes of a retry, after a refusal or a failure.
type verdict struct {
	refusedBy *hold
	earliest  time.Time
	hopeless  bool
}

// finish learns from the outcome of a request.
func (p *pacer) finish(t *ticket, o *outcome) (v verdict) {
	p.land(t)
	if o.answered {
		p.answers++
		p.stretch.last = cmp.Or(p.stretch.last, o.stretch)
	}
	mentioned, blamed := p.record(t, o)
	r := p.route(t.address)
	if len(mentioned) > 0 || !o.failed && !o.Refused {
		r = p.link(t, mentioned)
	}
	if t.asks && !o.failed && !o.Refused {
		p.letOffSpent(t, o, r)
	}
	if !o.Refused {
		p.countHidden(t, o, r)
	}

	switch {
	case o.Refused:
		p.failures = 0
		v.refusedBy = p.refuse(t, o, blamed)
	case !o.failed:
		p.latency = o.received.Sub(t.sent)
		p.pass(t, r)
		return v
	case !o.abandoned:
		p.failures++
	}
	m := p.moment(o.received)
	next := p.opening(&claim{address: t.address, cost: t.cost}, r, &m)
	v.earliest, v.hopeless = next.earliest, next.hopeless || o.Refused && v.refusedBy.futile
	return v
}

// record gives each quota of an answer its reading. It returns them all, and the
// one that explains a refusal, if any does.
func (p *pacer) record(t *ticket, o *outcome) (mentioned []*quota, blamed *quota) {
	for i := range o.Quotas {
		shown := &o.Quotas[i]
		selfCounted := !shown.HasRemaining && shown.Limit > 0 && shown.Window > 0
		if !shown.HasRemaining && !selfCounted && shown.Name == "" {
			continue
		}
		q := p.quota(shown, t.address, p.answers)
		repeated := slices.Contains(mentioned, q)
		if !repeated {
			mentioned = append(mentioned, q)
		}
		if selfCounted {
			q.countAlone(shown, t, o, p.answers)
		}
		// A server may describe one quota in two dialects. The lower figure counts.
		if !shown.HasRemaining || repeated && len(q.readings) > 0 && q.lowest().remaining <= shown.Remaining {
			continue
		}
		r := reading{remaining: shown.Remaining, reset: p.reset(shown, t, o), received: o.received, answer: p.answers}
		q.record(shown, r, t, o, len(p.flights))
		q.hold.lastSent = later(q.hold.lastSent, t.sent)
		if blamed == nil && (shown.Remaining < q.units(t.cost) || shown.PerResource) {
			blamed = q
		}
	}
	return mentioned, blamed
}

// reset returns a quota's Reset by our clock, or zero if it has none.
func (p *pacer) reset(shown *headers.Quota, t *ticket, o *outcome) time.Time {
	if !shown.HasReset {
		return time.Time{}
	}
	wait := shown.Reset
	if !shown.Date.IsZero() {
		wait -= p.clock.pastDate(shown.Date, t.sent, o.received)
	}
	return o.received.Add(wait)
}

// countHidden counts a request against the quotas that it may have spent without
// saying so: all of them after a failure, or those that a tighter one can hide.
func (p *pacer) countHidden(t *ticket, o *outcome, r *route) {
	tightest := -1
	for _, shown := range o.Quotas {
		if shown.HasRemaining && (tightest < 0 || shown.Remaining < tightest) {
			tightest = shown.Remaining
		}
	}
	if r != nil && t.cost.Units <= 1 {
		r.mostRemaining = max(r.mostRemaining, tightest)
	}
	for q := range p.spentBy(r) {
		if n := len(q.readings); n == 0 || o.answered && q.readings[n-1].answer == p.answers {
			continue
		}
		if o.failed || tightest >= 0 {
			q.maybeSpent(hiddenSpend{q.units(t.cost), tightest, p.answers})
			q.enter(q.units(t.cost), o.received, q.knownWindow())
		}
		if !o.failed {
			q.audit.suspect(r, t)
			q.forgetIfStale(t, o.received, p.config.MaxWait, r.shows(q))
		}
	}
}

// refuse starts the hold of the quota that is to blame, or else the group's.
func (p *pacer) refuse(t *ticket, o *outcome, blamed *quota) *hold {
	h := &p.hold
	if blamed != nil {
		h = &blamed.hold
	} else {
		p.stretch.ended, p.stretch.pause = true, o.wait
	}
	h.refuse(t, o, p.answers, max(p.config.Attempts, defaultAttempts))
	return h
}

func (p *pacer) pass(t *ticket, r *route) {
	p.failures = 0
	p.stretch.passed++
	p.hold.pass(t)
	for q := range p.spentBy(r) {
		// The route that was refused may never be called again. Once the quota's readings
		// are forgotten, others have to lift its hold, or they would go singly for ever.
		if r.shows(q) || len(q.readings) == 0 {
			q.hold.pass(t)
		}
	}
}
