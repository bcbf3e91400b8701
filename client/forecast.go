package client

import "time"

// A forecast says when spent units must have come back to a quota. There is one way
// to make it for each way in which a quota is known to refill.
type forecast struct {
	first  time.Time // there is one unit
	enough time.Time // there is enough for a request and for those in flight
	best   time.Time // going no sooner avoids a refusal that the figures do not foretell
	// blind reports that there is no telling how much will have come back, so one
	// request at a time has to find out.
	blind bool
}

// forecast is for a request of so many units. The quota must have a reading.
func (q *quota) forecast(units int, m *moment) forecast {
	switch window := q.knownWindow(); {
	case q.steadiness.proven():
		return q.forecastByRate(units)
	case window > 0 && q.limit > 0:
		return q.forecastByWindow(units, window, m)
	}
	return q.forecastByReset(units, m)
}

// forecastByRate is for a quota that refills at an even rate until Reset.
func (q *quota) forecastByRate(units int) forecast {
	needed := q.inFlight + units
	return forecast{first: q.refilledTo(1), enough: q.refilledTo(min(needed, q.limit)), blind: needed > q.limit}
}

// forecastByWindow is for a quota that gets each unit back a window after it was spent.
func (q *quota) forecastByWindow(units int, window time.Duration, m *moment) forecast {
	r, needed := q.lowest(), q.inFlight+units
	f := forecast{blind: needed > q.limit}
	if r.remaining < needed {
		f.enough = later(q.ledger.downTo(q.limit-needed).Add(window), r.soonestRefill())
	}
	if r.remaining == 0 && m.tooFar(f.enough) {
		f.first = f.enough
	}
	// A measured window may be a sliding window, whose count assumes that requests are
	// evenly spaced. So they are, once half of the quota is in use.
	if q.window == 0 && q.ledger.total+q.inFlight >= q.limit/2 {
		f.best = q.hold.lastSent.Add((window + closeEnough/2) / time.Duration(q.limit) * time.Duration(units))
	}
	return f
}

// forecastByReset is for any other quota. All that is known of it is that something
// is back at Reset.
func (q *quota) forecastByReset(units int, m *moment) forecast {
	r := q.lowest()
	f := forecast{blind: r.remaining < q.inFlight+units}
	switch {
	case r.remaining == 0:
		f.first, f.best = q.stopwatch.nextUnit(r, m.clock)
		f.enough, f.best = f.first, f.best.Add(q.courtesy.lateness(q))
	case f.blind && !m.failing:
		f.enough = r.reset
	}
	switch s := &q.stopwatch; {
	case s.running() && s.survey.underWay():
		f.best = later(f.best, s.survey.turn(s.limit, q.inFlight))
	case !f.blind && !s.exact && !s.beatsReset():
		f.best = q.hold.lastSent.Add(q.courtesy.spacing(q, (r.remaining-q.inFlight)/units))
	}
	return f
}

// knownWindow returns the time after which a spent unit is back, or 0.
func (q *quota) knownWindow() time.Duration {
	if q.window > 0 {
		return q.window
	}
	return q.stopwatch.window()
}
