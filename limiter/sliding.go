package limiter

// In a sliding window, Used is the units of the last aligned window that was
// charged and Aux those of the one before. Used weighs on the following window
// too, so Expires is the end of that. Detail has the span of each: Aux's in its
// high half, and Used's in its low half.

// ticks is how many parts a window has for the times in a span. It fits 16 bits,
// and divides minutes, hours and days into round parts.
const ticks = 64_800

// A span is the ticks of a window's first and last unit. The last is counted back
// from the window's end, so the zero span is the whole window.
type span uint32

func newSpan(first, last int64) span { return span(first<<16 | (ticks - last)) }

func (s span) ticks() (first, last int64) {
	first = int64(s >> 16)
	return first, max(ticks-int64(s&0xffff), first)
}

// times returns the span in microseconds from the window's start.
func (s span) times(l *Limit) (first, last int64) {
	first, last = s.ticks()
	return first * l.period / ticks, last * l.period / ticks
}

// A tally is the units of one window, and when they came.
type tally struct {
	units int64
	span  span
}

// weight estimates how many of the units came after the time t in their window.
// It takes them to be evenly spaced from the first to the last.
func (w tally) weight(l *Limit, t int64) int64 {
	switch first, last := w.span.times(l); {
	case t < first:
		return w.units
	case t >= last:
		return 0
	default:
		return max(mulDivUp(w.units-1, last-t, last-first), 1)
	}
}

// lightAt returns the first time in their window at which the units weigh no more
// than most, which is less than they are.
func (w tally) lightAt(l *Limit, most int64) int64 {
	first, last := w.span.times(l)
	early, _ := mulDiv(most, last-first, max(w.units-1, 1))
	return last - early
}

// slidingWindows returns the window before now's, now's, and the start of now's.
func (c *counter) slidingWindows(l *Limit, now int64) (previous, current tally, start int64) {
	latest := tally{c.Used, span(c.Detail)}
	switch {
	case c.Expires == 0:
		return tally{}, tally{}, now - now%l.period
	case now < c.Expires-l.period:
		return tally{int64(c.Aux), span(c.Detail >> 32)}, latest, c.Expires - 2*l.period
	}
	return latest, tally{}, c.Expires - l.period
}

func (c *counter) slidingRoom(l *Limit, now int64) int64 {
	previous, current, start := c.slidingWindows(l, now)
	if previous.units == 0 {
		return l.count - current.units
	}
	return l.count - current.units - previous.weight(l, now-start)
}

func (c *counter) slidingRoomAt(l *Limit, now, cost int64) int64 {
	previous, current, start := c.slidingWindows(l, now)
	if current.units+cost > l.count { // not before this window has become the previous one
		return start + l.period + current.lightAt(l, l.count-cost)
	}
	return start + previous.lightAt(l, l.count-current.units-cost)
}

// slidingWholeAt returns when the last unit stops counting.
func (c *counter) slidingWholeAt(l *Limit) int64 {
	_, last := span(c.Detail).times(l)
	return c.Expires - l.period + last
}

// slidingAdd rounds the time of the units later, so that none is forgotten early.
func (c *counter) slidingAdd(l *Limit, now, units int64) {
	previous, current, start := c.slidingWindows(l, now)
	c.slidingSet(l, start, previous, current.plus(units, ((now-start)*ticks+l.period-1)/l.period))
}

// slidingAddRefused rounds the time earlier, so that the wait stays within a period.
func (c *counter) slidingAddRefused(l *Limit, now, cost int64) {
	previous, current, start := c.slidingWindows(l, now)
	units, tick := cost, (now-start)*ticks/l.period
	if _, last := current.span.ticks(); current.units > 0 && last > tick {
		// That unit's time is still ahead, so these must not be what makes it wait.
		units, tick = min(cost, l.count-cost-current.units), last
	}
	if units > 0 {
		c.begin(now)
		c.slidingSet(l, start, previous, current.plus(units, tick))
	}
}

// slidingAddPast adds units to the window of the time at, if that still counts.
func (c *counter) slidingAddPast(l *Limit, now, at, units int64) {
	previous, current, start := c.slidingWindows(l, now)
	tick := func(start int64) int64 { return ((at-start)*ticks + l.period - 1) / l.period }
	switch {
	case at >= start:
		c.begin(now)
		c.slidingSet(l, start, previous, current.including(units, tick(start)))
	case at < start-l.period:
	case current.units > 0:
		c.slidingSet(l, start, previous.including(units, tick(start-l.period)), current)
	default: // the previous window is then the last that was charged
		c.begin(now)
		c.slidingSet(l, start-l.period, tally{}, previous.including(units, tick(start-l.period)))
	}
}

// including is plus for units that may have come before those of the tally.
func (w tally) including(units, tick int64) tally {
	first, last := w.span.ticks()
	if w.units == 0 {
		first, last = tick, tick
	}
	return tally{min(w.units+units, maxUsed), newSpan(min(first, tick), min(max(last, tick), ticks))}
}

func (w tally) plus(units, tick int64) tally {
	first, _ := w.span.ticks()
	if w.units == 0 {
		first = tick
	}
	return tally{min(w.units+units, maxUsed), newSpan(first, tick)}
}

func (c *counter) slidingSet(l *Limit, start int64, previous, current tally) {
	c.Expires, c.Used, c.Aux = start+2*l.period, current.units, uint32(previous.units)
	c.Detail = uint64(previous.span)<<32 | uint64(current.span)
}

func (c *counter) slidingRefund(l *Limit, receipt *Receipt, units int64) {
	switch receipt.Expires {
	case c.Expires:
		c.Used = max(c.Used-units, 0)
	case c.Expires - l.period:
		c.Aux = uint32(max(int64(c.Aux)-units, 0))
	}
	if c.Used == 0 { // the window before is now the last that was charged
		c.Expires, c.Used, c.Aux, c.Detail = c.Expires-l.period, int64(c.Aux), 0, c.Detail>>32
	}
	if c.Used == 0 {
		c.clear()
	}
}
