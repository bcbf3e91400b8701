package client

import "time"

// A guess is a request that goes although a quota is spent for too long to wait,
// because its route is only presumed to spend that quota. If the guess passes, its
// route is let off. If it does not, such routes fail for a while without asking.
//
// For example, /export shows a daily quota with nothing left. The first request to
// /users is then a guess. It passes, so /users does not spend that quota.
//
// The routes that are known to spend the quota also send a request now and then; see
// [opening]. Guesses are timed apart from those. Otherwise a busy /export would take
// every turn, and /users would never get one.
type guess struct {
	sent     time.Time // of the last one; zero if it passed
	inFlight bool
}

// opening is for a route that may not spend a quota that is spent until the given time.
func (g *guess) opening(until time.Time, m *moment) opening {
	switch due := m.overdue(g.sent); {
	case !g.inFlight:
		return opening{earliest: until, hopeless: true, askAt: g.sent.Add(askEvery)}
	case due.After(m.now):
		return opening{safe: due}
	}
	return opening{earliest: until, hopeless: true}
}

// letOffSpent is called for a request that passed although its wait was hopeless.
// Its route cannot spend the spent quotas that it was only presumed to.
func (p *pacer) letOffSpent(t *ticket, o *outcome, r *route) {
	m := p.moment(o.received)
	for _, q := range p.presumed {
		if r.mayHide(q) && q.opening(t.cost, &m).hopeless {
			r.letOff(q)
			q.guess.sent = time.Time{} // this cost no refusal, so the next route may ask at once
		}
	}
}
