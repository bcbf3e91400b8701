package limiter

// In a fixed window, aligned, anchored or of the calendar, Used is the units
// charged, Detail is the units granted, and Expires is the window's end.

// maxWindowUsed is maxUsed for these windows. Twice as much is still exact in Lua.
const maxWindowUsed = 4 * MaxWindowCount

func (c *counter) credit(l *Limit) int64 {
	if l.family() != windowFamily {
		return 0
	}
	return int64(min(c.Detail, MaxWindowCount))
}

func (c *counter) windowAdd(l *Limit, now, units int64) {
	if c.Expires == 0 {
		c.Expires = l.windowEnd(now)
	}
	c.Used = min(c.Used+units, maxWindowUsed)
}

func (c *counter) grant(l *Limit, now, units int64) {
	if l.family() == windowFamily && units > 0 {
		c.begin(now)
		c.windowAdd(l, now, 0)
		c.Detail = uint64(min(c.credit(l)+min(units, MaxWindowCount), MaxWindowCount))
	}
}

func (c *counter) windowRefund(receipt *Receipt, units int64) {
	if c.Expires != receipt.Expires {
		return
	}
	if c.Used = max(c.Used-units, 0); c.Used == 0 && c.Detail == 0 {
		c.clear()
	}
}

// windowEnd returns the end of the window that a charge at now would open.
func (l *Limit) windowEnd(now int64) int64 {
	switch l.algorithm {
	case AlgorithmFixedWindow:
		return now - now%l.period + l.period
	case AlgorithmAnchoredWindow:
		return now + l.period
	default:
		return l.calendarEnd(now)
	}
}
