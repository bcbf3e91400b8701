package failover

import (
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

const refusalPlaces = 1 << 14

// refusals says which counters the remote store has refused a moment ago. Each has one
// place, which the newest takes, so memory is bounded and nothing needs sweeping.
type refusals struct {
	longest  time.Duration
	repeated uint64
	places   *[refusalPlaces]refusal // nil until the first refusal
}

type refusal struct {
	id    uint64
	until time.Duration
	// passesAt is when a request of this cost and count passes. The store knows that
	// better than the mirror, which may hold only a summary.
	passesAt    int64
	cost, count int
}

// note follows the latest answer about a counter. The store decided after the question
// was sent, so a refusal that lasts from then cannot outlast the true wait.
func (m *refusals) note(id uint64, op remote.Op, it *remote.Item, sent time.Duration) {
	c, r := &it.Check, &it.Result
	if op != remote.Decide || !c.Refuses(r) {
		if known := m.find(id, 0); known != nil && c.Mode&limiter.Peek == 0 {
			*known = refusal{}
		}
		return
	}
	if m.longest < 0 {
		return
	}
	if m.places == nil {
		m.places = new([refusalPlaces]refusal)
	}
	lasts := m.longest
	if !r.Never {
		lasts = min(lasts, r.RetryAfter)
	}
	m.places[id%refusalPlaces] = refusal{id, sent + lasts, r.Receipt.At + r.RetryAfter.Microseconds(), c.Cost, c.Limit.Count()}
}

func (m *refusals) find(id uint64, elapsed time.Duration) *refusal {
	if m.places != nil {
		if known := &m.places[id%refusalPlaces]; known.id == id && elapsed < known.until {
			return known
		}
	}
	return nil
}

// repeatRefusal refuses a request on the mirror, if the remote store has just refused
// one of its counters and has nothing to learn from it. It reports whether it did.
func (s *Store) repeatRefusal(accounts []*account, checks []limiter.Check, results []limiter.Result, elapsed time.Duration) bool {
	now, refused := s.mirror.timeAt(elapsed), false
	for i, a := range accounts {
		c := &checks[i]
		if c.Mode&(limiter.ChargeRefused|limiter.Grant|limiter.Block) != 0 {
			return false
		}
		if !refused && s.refusals.find(a.id, elapsed) != nil {
			view := s.mirror.view(a, c, now)
			mayClear := c.Mode&limiter.Provisional != 0 || c.Limit.HasSlots() // at any moment, by another process's refund
			refused = view.Blocks(c, now) && (!mayClear || view.LockedUntil != 0)
		}
	}
	if !refused {
		return false
	}

	for i, a := range accounts {
		c, r := &checks[i], &results[i]
		trial := *s.mirror.view(a, c, now) // a refusal that is not charged writes to no log
		if trial.Decide(c, now, true, r); trial.LockedUntil > a.state.LockedUntil {
			return false // only the remote store starts a lockout
		}
		known := s.refusals.find(a.id, elapsed)
		if known != nil && !r.Allowed && known.cost == c.Cost && known.count == c.Limit.Count() && known.passesAt > now {
			r.RetryAfter = time.Duration(known.passesAt-now) * time.Microsecond
		}
	}
	s.refusals.repeated++
	return true
}
