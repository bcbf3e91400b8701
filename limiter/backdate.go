package limiter

// backdate is Settle in mode [Backdated]. The receipt comes from another state of the
// same counter, so its times hold here, but its Era and Aux do not.
func (s *State) backdate(c *Check, now int64, receipt Receipt) {
	l := &c.Limit
	s.adopt(l, now)
	receipt.Units = min(receipt.Units, l.mostUsed())
	if c.pends() && c.Mode&Block == 0 {
		s.Pending.logRemove(receipt.Expires, receipt.Units)
	}
	switch units := min(int64(c.Cost), l.mostUsed()) - receipt.Units; {
	case receipt.Expires <= now: // Units that have lapsed may never have been recorded, so none are refunded.
	case c.Mode&Block != 0:
		s.LockedUntil = max(s.LockedUntil, min(receipt.Expires, now+maxDebt))
	case c.Cost < 0:
	case units > 0:
		s.Counter.addPast(l, now, &receipt, units)
		if c.pends() && receipt.Units == 0 && s.Counter.Expires != 0 {
			s.Pending.logAdd(min(receipt.Expires, now+maxDebt), units)
		}
	case units < 0:
		receipt.Aux = s.Counter.Aux
		if l.algorithm == AlgorithmAnchoredWindow && receipt.At >= s.Counter.Expires-l.period {
			receipt.Expires = s.Counter.Expires // another process opened the window first
		}
		s.Counter.refund(l, now, &receipt, -units)
	}
}

// addPast charges units that were admitted at the receipt's time, and still count.
// A clock that was ahead of this one cannot make them count for much longer.
func (c *counter) addPast(l *Limit, now int64, receipt *Receipt, units int64) {
	switch l.family() {
	case slidingFamily:
		c.slidingAddPast(l, now, min(receipt.At, now), units)
	case bucketFamily:
		c.bucketAddCapped(l, now, units, 1)
	case logFamily:
		c.logAdd(min(receipt.Expires, now+2*l.period), units)
	case windowFamily:
		if c.begin(now); c.Expires == 0 {
			c.Expires = min(receipt.Expires, l.windowEnd(now))
		}
		c.windowAdd(l, now, units)
	default:
		panic(noArithmetic(l.algorithm))
	}
}
