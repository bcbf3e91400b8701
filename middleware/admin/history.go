package admin

import (
	"time"

	"github.com/ratelayer/ratelayer/middleware/internal/striped"
)

// These number a layer's counts.
const (
	allowed = iota
	refused
	wouldRefuse
	outcomes
)

const minutesShown = int(horizon / time.Minute)

// A history is a layer's exact counts in each minute of the last hour.
type history struct {
	// minutes is a ring, indexed by a minute's number modulo 60.
	minutes [minutesShown]struct {
		number int64 // since the Unix epoch
		counts [outcomes]uint64
	}
	collected [outcomes]uint64
}

// collect puts into a minute what has been counted since the last call.
func (h *history) collect(counters *striped.Counters, number int64) {
	m := &h.minutes[number%int64(minutesShown)]
	if m.number != number {
		m.number, m.counts = number, [outcomes]uint64{}
	}
	for outcome := range outcomes {
		total := counters.Sum(outcome)
		m.counts[outcome] += total - h.collected[outcome]
		h.collected[outcome] = total
	}
}

// lastHour returns the minutes up to now's, the oldest first.
func (h *history) lastHour(now time.Time) []minute {
	minutes := make([]minute, minutesShown)
	for i := range minutes {
		number := minuteOf(now) - int64(minutesShown-1-i)
		minutes[i].Start = time.Unix(number*60, 0).UTC()
		if m := &h.minutes[number%int64(minutesShown)]; m.number == number {
			minutes[i].counts = counts{m.counts[allowed], m.counts[refused], m.counts[wouldRefuse]}
		}
	}
	return minutes
}

type minute struct {
	Start time.Time `json:"start"`
	counts
}

// counts are a layer's own verdicts. A request that it had room for is allowed, even if
// another layer refused it.
type counts struct {
	Allowed     uint64 `json:"allowed"`
	Refused     uint64 `json:"refused"`
	WouldRefuse uint64 `json:"would_refuse"`
}

// Total is the number of decisions.
func (c counts) Total() uint64 { return c.Allowed + c.Refused + c.WouldRefuse }
