package limiter

import "time"

// In a fixed window, aligned, anchored or of the calendar, Used is the units
// charged and Expires is the window's end.

func (c *counter) windowAdd(l *Limit, now, units int64) {
	if c.Expires == 0 {
		c.Expires = l.windowEnd(now)
	}
	c.Used = plus(c.Used, units)
}

func (c *counter) windowRefund(receipt *Receipt, units int64) {
	if c.Expires != receipt.Expires {
		return
	}
	if c.Used = minus(c.Used, units); c.Used == 0 {
		c.clear()
	}
}

// windowEnd returns the end of the window that a charge at now would open.
func (l *Limit) windowEnd(now int64) int64 {
	switch l.algorithm {
	case AlgorithmFixedWindow:
		return l.alignedEnd(now)
	case AlgorithmAnchoredWindow:
		return now + l.period
	case AlgorithmDaily, AlgorithmMonthly:
		t := time.UnixMicro(now).In(l.zone)
		year, month, day := t.Date()
		if l.algorithm == AlgorithmMonthly {
			month, day = month+1, 0
		}
		return nextMidnight(t, time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC)).UnixMicro()
	default:
		panic(noArithmetic(l.algorithm))
	}
}

func (k kind) alignedEnd(now int64) int64 {
	return now - now%k.period + k.period
}

// nextMidnight returns the first instant after t at which the clocks of t's
// zone have reached midnight, which is given as if it were in UTC. time.Date
// will not do: it may pick either side where a zone skips or repeats midnight.
func nextMidnight(t, midnight time.Time) time.Time {
	offset := func(at time.Time) time.Duration {
		_, seconds := at.In(t.Location()).Zone()
		return time.Duration(seconds) * time.Second
	}
	byOldOffset := midnight.Add(-offset(midnight.Add(-day)))
	byNewOffset := midnight.Add(-offset(midnight.Add(day)))
	first, last := byOldOffset, byNewOffset
	if last.Before(first) {
		first, last = last, first
	}
	if first.Equal(last) || first.After(t) && !first.Add(offset(first)).Before(midnight) {
		return first
	}
	return last
}
