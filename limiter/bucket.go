package limiter

import "math/bits"

// A token bucket is kept as the moment when it is full again. Expires is that
// moment rounded up, and Used is by how much, in 1/count of a microsecond, so
// that nothing drifts. Aux is a running total of the units refunded, and Detail
// is the count that the moment was worked out under, or 0 if that is unknown.

// maxDebt is how far ahead an overdrawn bucket's full moment can be pushed.
const maxDebt = 2 * int64(MaxPeriod/1000)

// A moment is the exact time ceil - slack/count microseconds.
type moment struct{ ceil, slack int64 }

// moment carries a slack that has gone below 0.
func (l *Limit) moment(ceil, slack int64) moment {
	if slack < 0 {
		return moment{ceil + 1, slack + l.count}
	}
	return moment{ceil, slack}
}

// plus returns m moved on by the time that units take to refill.
func (m moment) plus(l *Limit, units int64) moment {
	whole, part := mulDiv(units, l.period, l.count)
	return l.moment(m.ceil+whole, m.slack-part)
}

// minus returns m moved back by the time that units take to refill.
func (m moment) minus(l *Limit, units int64) moment {
	whole, part := mulDiv(units, l.period, l.count)
	return l.moment(m.ceil-whole-1, m.slack+part-l.count)
}

func (m moment) before(o moment) bool {
	return m.ceil < o.ceil || m.ceil == o.ceil && m.slack > o.slack
}

func earlier(a, b moment) moment {
	if a.before(b) {
		return a
	}
	return b
}

func later(a, b moment) moment {
	if a.before(b) {
		return b
	}
	return a
}

// fullAt allows for a slack that was saved under a greater count, now unknown.
func (c *counter) fullAt(l *Limit) moment {
	return moment{c.Expires, min(c.Used, l.count-1)}
}

func (c *counter) setFullAt(m moment) {
	c.Expires, c.Used = m.ceil, m.slack
}

func (c *counter) bucketRoom(l *Limit, now int64) int64 {
	if l.count == 0 {
		return 0
	}
	full := c.fullAt(l)
	// The tokens missing are ((ceil-now)*count - slack) / period, rounded up.
	hi, lo := bits.Mul64(uint64(full.ceil-now-1), uint64(l.count))
	lo, carry := bits.Add64(lo, uint64(l.count-full.slack+l.period-1), 0)
	missing, _ := divide(hi+carry, lo, l.period)
	return l.capacity() - missing
}

func (c *counter) bucketRoomAt(l *Limit, cost int64) int64 {
	return c.fullAt(l).minus(l, l.capacity()-cost).ceil
}

func (c *counter) bucketAdd(l *Limit, now, units int64) {
	if l.count == 0 {
		return
	}
	if c.Expires == 0 {
		// Starting the total at the time keeps it ahead of any receipt from before
		// the bucket was last full.
		c.Expires, c.Aux = now, uint32(now)
	}
	c.setFullAt(earlier(c.fullAt(l).plus(l, units), moment{ceil: now + maxDebt}))
	c.Detail = uint64(l.count)
}

// bucketCount returns the count that a bucket was written under, if that is known
// and is not l's. Otherwise it returns 0.
func (c *counter) bucketCount(l *Limit) int64 {
	if written := int64(uint32(c.Detail)); l.family() == bucketFamily && written != l.count && l.count != 0 {
		return written
	}
	return 0
}

// rescale keeps the units that are missing from a bucket, and has them refill at
// another count. It rounds nothing away.
func (c *counter) rescale(now, from, to int64) {
	whole, part := mulDiv(from, c.Expires-now, to)
	part -= min(c.Used, from-1)
	carry := part / to // rounded up, which for a negative part it is already
	if part%to > 0 {
		carry++
	}
	c.setFullAt(earlier(moment{now + whole + carry, carry*to - part}, moment{ceil: now + maxDebt}))
	c.Detail = uint64(to)
}

// bucketAddCapped adds units, but forgives what would make a request of this cost
// wait for over a period.
func (c *counter) bucketAddCapped(l *Limit, now, units, cost int64) {
	if l.count == 0 {
		return
	}
	latest := moment{ceil: now + l.period}.plus(l, l.capacity()-cost)
	if c.fullAt(l).before(latest) {
		c.add(l, now, units)
		c.setFullAt(earlier(c.fullAt(l), latest))
	}
}

// refilledAt returns when the receipt's charge has refilled. Charges refill in
// order, so this one is done at the receipt's Expires, brought forward by what
// has been refunded since; but never sooner than it takes on its own.
func (c *counter) refilledAt(l *Limit, receipt *Receipt) moment {
	return later(
		moment{ceil: receipt.Expires - 1}.minus(l, int64(c.Aux-receipt.Aux)),
		moment{ceil: receipt.At}.plus(l, receipt.Units),
	)
}

// bucketReceipt returns what stands for a receipt after a change of count. The time
// of the change is not kept, so the charge is taken to have refilled at the greater
// count all along. A refund then never gives back what has refilled already.
func (c *counter) bucketReceipt(receipt Receipt, from, to *Limit, now int64) Receipt {
	faster := from
	if to.count > from.count {
		ahead, _ := mulDiv(from.count, max(receipt.Expires-receipt.At, 0), to.count)
		faster, receipt.Expires = to, receipt.At+ahead
	}
	left, _ := mulDiv(faster.count, min(max(c.refilledAt(faster, &receipt).ceil-now, 0), maxDebt), to.count)
	return Receipt{Expires: now + min(left, maxDebt) + 1, Aux: c.Aux}
}

// bucketRefund gives back only what has not refilled yet.
func (c *counter) bucketRefund(l *Limit, now int64, receipt *Receipt, units int64) {
	if l.count == 0 {
		return
	}
	refilledAt := c.refilledAt(l, receipt)
	if refilledAt.ceil <= now {
		return
	}
	full := c.fullAt(l)
	withoutUnrefilled := l.moment(full.ceil-(refilledAt.ceil-now), full.slack-refilledAt.slack)
	c.setFullAt(later(full.minus(l, units), withoutUnrefilled))
	c.Aux += uint32(units)
}
