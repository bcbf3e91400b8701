package limiter

import "math"

// maxUsed is where an overdrawn count stops growing. It is over twice MaxCount,
// so a counter that got there stays spent whatever is refunded.
const maxUsed = math.MaxInt32

// A Counter is the state of one algorithm. The zero value has nothing used.
type Counter struct {
	// Expires is when the counter is as good as new, in Unix microseconds.
	Expires int64
	// Used and Aux are the algorithm's own; a store only keeps them.
	Used, Aux uint32
	// Log is empty, except for a sliding log or an in-flight limit.
	Log []Entry
}

func (c *Counter) expire(now int64) {
	if c.Expires <= now {
		c.clear()
	} else if len(c.Log) > 0 {
		c.logExpire(now)
	}
}

func (c *Counter) clear() {
	c.Expires, c.Used, c.Aux, c.Log = 0, 0, 0, c.Log[:0]
}

// room returns the units that fit now, below 0 if the counter is overdrawn.
// Like the methods that follow, it needs expire to have run for now.
func (c *Counter) room(l *Limit, now int64) int64 {
	switch {
	case c.Expires == 0:
		return l.capacity()
	case l.algorithm == AlgorithmSlidingWindow:
		return c.slidingRoom(l, now)
	case l.algorithm == AlgorithmTokenBucket:
		return c.bucketRoom(l, now)
	}
	return l.count - int64(c.Used)
}

// roomAt returns when there will be room for a cost that does not fit now, but
// does fit the limit.
func (c *Counter) roomAt(l *Limit, now, cost int64) int64 {
	switch l.algorithm {
	case AlgorithmSlidingWindow:
		return c.slidingRoomAt(l, now, cost)
	case AlgorithmTokenBucket:
		return c.bucketRoomAt(l, cost)
	case AlgorithmSlidingLog, AlgorithmInFlight:
		return c.logRoomAt(l, cost)
	}
	return c.Expires
}

// add charges units, whether or not they fit.
func (c *Counter) add(l *Limit, now, units int64) {
	if units == 0 {
		return
	}
	switch l.algorithm {
	case AlgorithmSlidingWindow:
		c.slidingAdd(l, now, units)
	case AlgorithmTokenBucket:
		c.bucketAdd(l, now, units)
	case AlgorithmSlidingLog, AlgorithmInFlight:
		c.logAdd(now+l.period, units)
	default:
		c.windowAdd(l, now, units)
	}
}

// addRefused charges a refused request, but only so far that the same request
// passes one period from now. That keeps "wait a minute" true for a caller who
// has been hammering.
func (c *Counter) addRefused(l *Limit, now, cost int64) {
	switch l.algorithm {
	case AlgorithmSlidingWindow:
		c.add(l, now, min(cost, c.slidingHeadroom(l, now, cost)))
	case AlgorithmTokenBucket:
		c.bucketAddRefused(l, now, cost)
	case AlgorithmSlidingLog:
		c.add(l, now, cost)
		c.logTrim(l)
	case AlgorithmInFlight: // a refused request is not in flight
	default:
		c.add(l, now, cost)
	}
}

// refund gives back units of the receipt's charge, as far as they still count.
func (c *Counter) refund(l *Limit, now int64, receipt *Receipt, units int64) {
	if units == 0 || c.Expires == 0 {
		return
	}
	switch l.algorithm {
	case AlgorithmSlidingWindow:
		c.slidingRefund(l, receipt, units)
	case AlgorithmTokenBucket:
		c.bucketRefund(l, now, receipt, units)
	case AlgorithmSlidingLog, AlgorithmInFlight:
		c.logRemove(receipt.Expires, units)
	default:
		c.windowRefund(receipt, units)
	}
	c.expire(now)
}

func (l *Limit) capacity() int64 {
	if l.hasBurst && l.count != 0 {
		return l.burst
	}
	return l.count
}

func (l *Limit) keepsLog() bool {
	return l.algorithm == AlgorithmSlidingLog || l.algorithm == AlgorithmInFlight
}
