package client

import (
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

const (
	// These bound how long an answer is awaited before another request goes.
	leastPatience, mostPatience = 2 * time.Second, 30 * time.Second
	// ample is so many units beyond those in flight that no time needs working out.
	ample = 500
)

// A pacer decides when a group's requests may go. The [atlas] says which quotas
// a request spends, each [quota] says when it has room, and a [hold] says when a
// refusal has been sat out. The request goes at the latest of those times.
//
// A pacer takes the time as an argument and never blocks.
type pacer struct {
	config *Config
	atlas
	hold    hold // for the refusals that no quota explains
	stretch stretch
	clock   serverClock

	flights  []ticket // the requests in flight, the oldest first
	sends    uint64
	answers  uint64
	failures int           // since the last answer that was none
	latency  time.Duration // of a recent success

	round         uint64   // the number of the line's current round
	awaitedRoutes int      // how many have a request that waits in this round
	lacking       []*quota // those that held back a costly request at the last opening
}

// A ticket stands for a request in flight.
type ticket struct {
	number        uint64
	address       address
	cost          Cost
	sent          time.Time
	answersBefore uint64
	asks          bool // it went to find out whether a wait is still hopeless
}

// atEase reports that nothing is near to holding a request back, which spares
// the usual request a round of the line.
func (p *pacer) atEase(c *claim, r *route) bool {
	inFlight := len(p.flights)
	if r == nil || c.aloneAt != nil || c.cost != (Cost{}) || !p.hold.atEase(inFlight) || p.stretch.nearsEnd(inFlight) {
		return false
	}
	for q := range p.spentBy(r) {
		if len(q.readings) == 0 || q.countsTokens() || q.lowest().remaining-inFlight < ample || !q.hold.atEase(inFlight) {
			return false
		}
	}
	return true
}

// startRound counts the requests in flight against their quotas. It counts
// afresh, because an answer may have shown that they spend others than it seemed.
func (p *pacer) startRound(now time.Time) moment {
	p.round++
	p.awaitedRoutes = 0
	for _, q := range p.quotas {
		q.inFlight, q.hold.requests, q.guess.inFlight = 0, 0, false
	}
	p.hold.requests = 0
	for i := range p.flights {
		p.count(&p.flights[i], p.route(p.flights[i].address))
	}
	return p.moment(now)
}

// count adds a request to what is in flight in the current round.
func (p *pacer) count(t *ticket, r *route) {
	p.hold.requests++
	for q := range p.spentBy(r) {
		q.inFlight += q.units(t.cost)
		q.hold.requests++
		q.hold.lastSent = later(q.hold.lastSent, t.sent)
		if t.asks && p.onlyPresumes(t.address, r, q) {
			q.guess = guess{sent: later(q.guess.sent, t.sent), inFlight: true}
		}
	}
}

func (p *pacer) moment(now time.Time) moment {
	// Each failure halves the patience. Otherwise a long line would find out one
	// request at a time that the server is down.
	patience := min(max(3*p.latency, leastPatience), mostPatience) >> min(p.failures, 30)
	return moment{now: now, maxWait: p.config.MaxWait, patience: patience, failing: p.failures > 0, clock: &p.clock}
}

// opening returns when a request may go, and notes what it lacks for await.
func (p *pacer) opening(c *claim, r *route, m *moment) opening {
	p.lacking = p.lacking[:0]
	if c.aloneAt != nil {
		c.aloneAt.ramp = 1
	}
	var group, all opening
	p.hold.opening(&group, m)
	if len(p.flights) > 0 && p.stretch.nearsEnd(len(p.flights)) {
		group.best = m.overdue(p.hold.lastSent)
	}
	if scout := p.scout(c.address, r); scout != nil {
		group.best = later(group.best, scout.sent.Add(p.config.FirstWait))
	}
	all.include(&group)
	for q := range p.spentBy(r) {
		o := q.opening(c.cost, m)
		if q.spentForUnknownTime() {
			o.best = later(o.best, p.otherFindings(m))
		}
		if o.hopeless && p.onlyPresumes(c.address, r, q) {
			o = q.guess.opening(o.earliest, m)
		}
		all.include(&o)
		all.queued = all.queued || q.awaited == p.round
		if !o.hopeless && later(o.earliest, o.safe).After(m.now) && (c.cost != Cost{} || c.aloneAt != nil) {
			p.lacking = append(p.lacking, q)
		}
	}
	return all
}

// scout returns the request in flight whose answer will tell the quotas of an
// address that has no route yet, or nil if there is none to wait for.
func (p *pacer) scout(at address, r *route) *ticket {
	if r != nil || p.answers > 0 && !p.hasNames {
		return nil
	}
	_, family := p.keys(at)
	for i := range p.flights {
		if _, other := p.keys(p.flights[i].address); other == family || p.answers == 0 {
			return &p.flights[i]
		}
	}
	return nil
}

// spentForUnknownTime reports that q may be spent, and that only a refusal can
// tell when it is back. A last unit may have gone to a request that did not show q.
func (q *quota) spentForUnknownTime() bool {
	return len(q.readings) > 0 && q.lowest().remaining <= 1 && q.lowest().reset.IsZero() && q.window == 0 && !q.named()
}

// otherFindings returns when the group's other unnamed quotas are done with
// their own refusals. Their windows often end together, so one refusal will do.
func (p *pacer) otherFindings(m *moment) (at time.Time) {
	for _, q := range p.presumed {
		if q.spentForUnknownTime() && q.hold.requests > 0 {
			at = later(at, m.overdue(q.hold.lastSent))
		}
		if q.hold.until.Sub(m.now) <= commonWindow+mostJitter && !m.tooFar(q.hold.until) {
			at = later(at, q.hold.until)
		}
	}
	return at
}

// await notes that the request of the last opening stays in line in this round.
// Younger ones of its route need not be considered, and cheaper ones must not
// starve it of the quotas that it lacks. The route may be nil.
func (p *pacer) await(r *route) {
	for _, q := range p.lacking {
		q.awaited = p.round
	}
	if r != nil && !p.isAwaited(r) {
		r.awaited = p.round
		p.awaitedRoutes++
	}
}

func (p *pacer) isAwaited(r *route) bool { return r != nil && r.awaited == p.round }

// send puts a request in flight, and fills in its ticket.
func (p *pacer) send(c *claim, now time.Time, asks bool, t *ticket) {
	if len(p.flights) == 0 && (p.stretch.last > 0 || p.stretch.ended) {
		p.stretch.resume(now.Sub(p.hold.lastSent))
	}
	p.sends++
	p.hold.lastSent = now
	*t = ticket{number: p.sends, address: c.address, cost: c.cost, sent: now, answersBefore: p.answers, asks: asks}
	p.flights = append(p.flights, *t)
}

func (p *pacer) land(t *ticket) {
	i := 0
	for p.flights[i].number != t.number {
		i++
	}
	p.flights = append(p.flights[:i], p.flights[i+1:]...)
}

// finishAtEase is finish for a success that leaves its route's only quota ample,
// judging by its counts alone. For any other, it does nothing and returns false.
func (p *pacer) finishAtEase(t *ticket, counts *headers.Quota) bool {
	r := p.route(t.address)
	if r == nil || len(r.quotas) > 1 || counts.HasRemaining != (len(r.quotas) == 1) {
		return false
	}
	for q := range p.spentBy(r) {
		if !counts.HasRemaining || q != r.quotas[0] || len(q.readings) == 0 || q.steadiness.claimed ||
			min(counts.Limit, mostUnits) != q.limit || min(counts.Remaining, q.lowest().remaining)-len(p.flights) < ample {
			return false
		}
	}
	p.land(t)
	p.answers++
	for _, q := range r.quotas {
		q.lowerTo(counts.Remaining, p.answers)
	}
	p.pass(t, r)
	return true
}
