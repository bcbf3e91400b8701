package limiter

import "math"

// maxUsed is where an overdrawn count stops growing. It is over twice MaxCount,
// so a counter that got there stays spent whatever is refunded.
const maxUsed = math.MaxInt32

// A counter is the state of one algorithm. The zero value has nothing used.
type counter struct {
	// Expires is when the counter is as good as new, in Unix microseconds.
	Expires int64
	// Used, Detail and Aux are the algorithm's own, and its file says what they are.
	Used   int64
	Detail uint64
	Aux    uint32
	// Era tells this count from an earlier one of the same key, as before a reset.
	// It is 0 in a log, whose entries tell their charges apart, and where it is unknown.
	Era uint16
	// Log is empty, except for a sliding log or an in-flight limit.
	Log []entry
}

// eras is a prime, so that counts which begin a round time apart get different ones.
const eras = 65_521

// begin gives a fresh counter its era.
func (c *counter) begin(now int64) {
	if c.Expires == 0 {
		c.Era = uint16(now%eras + 1)
	}
}

func (c *counter) expire(now int64) {
	if c.Expires <= now {
		c.clear()
	} else if len(c.Log) > 0 {
		c.logExpire(now)
	}
}

func (c *counter) clear() {
	c.Expires, c.Used, c.Detail, c.Aux, c.Era, c.Log = 0, 0, 0, 0, 0, c.Log[:0]
}

// room returns the units that fit now, below 0 if the counter is overdrawn.
// Like the methods that follow, it needs expire to have run for now.
func (c *counter) room(l *Limit, now int64) int64 {
	if c.Expires == 0 {
		return l.capacity()
	}
	switch l.family() {
	case windowFamily, logFamily:
		return l.count + c.credit(l) - c.Used
	case slidingFamily:
		return c.slidingRoom(l, now)
	case bucketFamily:
		return c.bucketRoom(l, now)
	}
	panic(noArithmetic(l.algorithm))
}

// roomAt returns when there will be room for a cost that does not fit now, but
// does fit the limit.
func (c *counter) roomAt(l *Limit, now, cost int64) int64 {
	switch l.family() {
	case slidingFamily:
		return c.slidingRoomAt(l, now, cost)
	case bucketFamily:
		return c.bucketRoomAt(l, cost)
	case logFamily:
		return c.logRoomAt(l, cost)
	case windowFamily:
		return c.Expires
	}
	panic(noArithmetic(l.algorithm))
}

// wholeAt returns when nothing counts any more.
func (c *counter) wholeAt(l *Limit) int64 {
	if c.Expires != 0 && l.family() == slidingFamily {
		return c.slidingWholeAt(l)
	}
	return c.Expires
}

// add charges units, whether or not they fit.
func (c *counter) add(l *Limit, now, units int64) {
	if units == 0 {
		return
	}
	if !l.KeepsLog() {
		c.begin(now)
	}
	switch l.family() {
	case slidingFamily:
		c.slidingAdd(l, now, units)
	case bucketFamily:
		c.bucketAdd(l, now, units)
	case logFamily:
		c.logAdd(now+l.period, units)
	case windowFamily:
		c.windowAdd(l, now, units)
	default:
		panic(noArithmetic(l.algorithm))
	}
}

// addRefused charges a refused request, but only so far that the same request
// passes one period from now. That keeps "wait a minute" true for a caller who
// has been hammering.
func (c *counter) addRefused(l *Limit, now, cost int64) {
	switch l.family() {
	case slidingFamily:
		c.slidingAddRefused(l, now, cost)
	case bucketFamily:
		c.bucketAddCapped(l, now, cost, cost)
	case logFamily:
		if !l.HasSlots() { // a refused request is not in flight
			c.add(l, now, cost)
			c.logTrim(l)
		}
	case windowFamily:
		c.add(l, now, cost)
	default:
		panic(noArithmetic(l.algorithm))
	}
}

// refund gives back units of the receipt's charge, as far as they still count.
func (c *counter) refund(l *Limit, now int64, receipt *Receipt, units int64) {
	if units == 0 || c.Expires == 0 {
		return
	}
	switch l.family() {
	case slidingFamily:
		c.slidingRefund(l, receipt, units)
	case bucketFamily:
		c.bucketRefund(l, now, receipt, units)
	case logFamily:
		c.logRemove(receipt.Expires, units)
	case windowFamily:
		c.windowRefund(receipt, units)
	default:
		panic(noArithmetic(l.algorithm))
	}
	c.expire(now)
}

func (l *Limit) capacity() int64 {
	if l.hasBurst && l.count != 0 {
		return l.burst
	}
	return l.count
}

// mostUsed returns where the limit's overdrawn count stops growing.
func (l *Limit) mostUsed() int64 {
	if l.family() == windowFamily {
		return maxWindowUsed
	}
	return maxUsed
}
