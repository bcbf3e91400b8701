package limiter

// In a sliding window, Used is the units of the last aligned window that was
// charged and Aux those of the one before. Used weighs on the following window
// too, so Expires is the end of that.

// slidingWindows returns the units of the window before now's and of now's,
// and the end of now's.
func (c *counter) slidingWindows(l *Limit, now int64) (previous, current, end int64) {
	switch {
	case c.Expires == 0:
		return 0, 0, l.alignedEnd(now)
	case now < c.Expires-l.period:
		return int64(c.Aux), int64(c.Used), c.Expires - l.period
	}
	return int64(c.Used), 0, c.Expires
}

func (c *counter) slidingRoom(l *Limit, now int64) int64 {
	previous, current, end := c.slidingWindows(l, now)
	if previous == 0 {
		return l.count - current
	}
	return l.count - current - mulDivUp(previous, end-now, l.period)
}

func (c *counter) slidingRoomAt(l *Limit, now, cost int64) int64 {
	previous, current, end := c.slidingWindows(l, now)
	if current+cost > l.count { // not before this window has become the previous one
		previous, current, end = current, 0, end+l.period
	}
	overlap, _ := mulDiv(l.count-current-cost, l.period, previous)
	return end - overlap
}

func (c *counter) slidingAdd(l *Limit, now, units int64) {
	previous, current, end := c.slidingWindows(l, now)
	c.Expires, c.Used, c.Aux = end+l.period, plus(uint32(current), units), uint32(previous)
}

// slidingHeadroom returns how many more units leave room for cost one period
// from now.
func (c *counter) slidingHeadroom(l *Limit, now, cost int64) int64 {
	_, current, end := c.slidingWindows(l, now)
	most, _ := mulDiv(l.count-cost, l.period, end-now)
	return max(most-current, 0)
}

func (c *counter) slidingRefund(l *Limit, receipt *Receipt, units int64) {
	switch receipt.Expires {
	case c.Expires:
		c.Used = minus(c.Used, units)
	case c.Expires - l.period:
		c.Aux = minus(c.Aux, units)
	}
	if c.Used == 0 { // the window before is now the last that was charged
		c.Expires, c.Used, c.Aux = c.Expires-l.period, c.Aux, 0
	}
	if c.Used == 0 {
		c.clear()
	}
}
