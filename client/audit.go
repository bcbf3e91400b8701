package client

import "time"

// An audit finds the routes that do not spend a quota that has no name. If 10
// reads and 10 writes have been answered and the reads' quota has fallen by only
// 10, then writes do not spend it. Should an audit be wrong, the route's answers
// show the quota as soon as it is their tightest, and that overrules it.
type audit struct {
	start    reading
	shown    int            // the answers since start that showed the quota
	suspects map[*route]int // the answers since start that did not, by route
}

// suspect notes an answer that did not show the quota.
func (a *audit) suspect(r *route, t *ticket) {
	if a.start.answer == 0 || t.answersBefore < a.start.answer || len(a.suspects) == maxRouteQuotas && a.suspects[r] == 0 {
		return
	}
	if a.suspects == nil {
		a.suspects = make(map[*route]int)
	}
	a.suspects[r]++
}

// check clears the suspects that a new reading of q leaves no room for.
func (a *audit) check(q *quota, r *reading, t *ticket) {
	if t.answersBefore < a.start.answer {
		return
	}
	a.shown++
	// The answers that came while this request was out may be later than its reading.
	overlap := int(r.answer - 1 - t.answersBefore)
	unexplained := a.start.remaining - r.remaining - a.shown + overlap
	if a.start.answer == 0 || unexplained < 0 || !r.received.Before(a.start.reset) || q.period <= 0 {
		*a = audit{start: *r}
		return
	}
	refilled := 1 + int(float64(q.capacity)*float64(r.received.Sub(a.start.received))/float64(max(q.period, time.Second)))
	for suspect, answers := range a.suspects {
		if answers > unexplained+refilled {
			suspect.letOff(q)
			delete(a.suspects, suspect)
		}
	}
}
