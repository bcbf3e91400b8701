package limiter

import "time"

// inFlightHint is the wait reported for a full in-flight limit, where nobody
// knows when a slot will come free.
const inFlightHint = time.Second

// A State is all that a store keeps for one counter. The zero value is a key
// never seen. All times are Unix microseconds.
//
// To decide a request, a store takes hold of the states of all its checks, asks
// each whether it [State.Blocks], passes the answer to every [State.Decide],
// and saves the states until they expire.
type State struct {
	// Counter is what the algorithm has counted. A store only keeps it, and
	// [State.MarshalBinary] is the easy way to keep all of it.
	Counter counter
	// Pending is a log of the provisional charges that are not yet settled. It
	// is kept only under a limit with a lockout.
	Pending counter
	// LockedUntil is when the lockout ends.
	LockedUntil int64
	// Updated is when the state last changed. Time stands still for the state
	// until the clock has passed it, so a clock that steps back credits nothing
	// twice. A store whose clock never does that need not keep it.
	Updated int64
}

// Expires returns the moment from which the state equals a fresh one, and can
// be dropped.
func (s *State) Expires() int64 {
	return max(s.Counter.Expires, s.LockedUntil)
}

// Blocks reports whether the check refuses the request. It charges nothing.
func (s *State) Blocks(c *Check, now int64) bool {
	if !c.enforced() {
		return false
	}
	now = max(now, s.Updated)
	s.expire(now)
	s.adopt(&c.Limit, now)
	return c.Cost < 0 || s.LockedUntil != 0 || !c.fits(s.Counter.room(&c.Limit, now))
}

// adopt rewrites a bucket that was written under another count than l's. Mostly
// it was not, and this much is inlined.
func (s *State) adopt(l *Limit, now int64) {
	if traitsOf[l.algorithm].family == bucketFamily && int64(s.Counter.Detail) != l.count {
		s.rescale(l, now)
	}
}

func (s *State) rescale(l *Limit, now int64) {
	if written := s.Counter.bucketCount(l); written != 0 {
		s.Counter.rescale(now, written, l.count)
		s.Updated = now
	}
}

// Decide charges the check as far as the request's verdict calls for, and
// overwrites r with the outcome. Blocked says whether any other check of the
// request blocks it.
func (s *State) Decide(c *Check, now int64, blocked bool, r *Result) {
	l, cost := &c.Limit, int64(c.Cost)
	*r = Result{Receipt: Receipt{At: now}}
	now = max(now, s.Updated)
	s.expire(now)
	if c.Mode&(Peek|Grant|Block) != 0 {
		s.decideFree(c, now, r)
		return
	}
	s.adopt(l, now)
	room := s.Counter.room(l, now)
	s.judge(c, room, r)

	switch {
	case r.Never || s.LockedUntil != 0:
	case r.Allowed && !blocked:
		s.Counter.add(l, now, cost)
		s.Updated, room = now, room-cost
		r.Receipt.open(&s.Counter, l, now, cost)
		if c.pends() {
			s.Pending.logAdd(r.Receipt.Expires, cost)
		}
	default:
		room = s.refuse(c, now, room)
	}
	s.report(l, cost, now, room, r)
}

// decideFree is Decide for the modes that charge nothing.
func (s *State) decideFree(c *Check, now int64, r *Result) {
	asked := *c
	switch {
	case c.Mode&Peek != 0:
	case c.Mode&Grant != 0:
		s.Counter.grant(&c.Limit, now, int64(c.Cost))
		if c.Limit.lockout != 0 && s.LockedUntil == s.Counter.Expires { // it was stretched for want of room
			s.LockedUntil = min(s.LockedUntil, now+c.Limit.lockout)
		}
		s.Updated, asked.Cost = now, 0
	default:
		s.LockedUntil = max(s.LockedUntil, now+c.Limit.lockout)
		s.Updated, asked.Cost = now, 0
	}
	seen := *s // none of these changes the count that a bucket refills at
	seen.adopt(&c.Limit, now)
	room := seen.Counter.room(&c.Limit, now)
	seen.judge(&asked, room, r)
	seen.report(&c.Limit, int64(asked.Cost), now, room, r)
}

func (s *State) judge(c *Check, room int64, r *Result) {
	fits := c.Cost >= 0 && c.fits(room)
	r.Allowed = fits && s.LockedUntil == 0
	r.Never = !fits && c.never() // credit can make room for what the limit itself cannot hold
}

// fits reports whether a cost that is not negative has room. A count of 0 lets
// nothing pass, even what is free.
func (c *Check) fits(room int64) bool {
	return room >= int64(c.Cost) && (c.Cost > 0 || c.Limit.count != 0)
}

// Settle closes or renews the charge that r stands for, as [Store.Settle]
// describes, and brings r up to date.
func (s *State) Settle(c *Check, now int64, r *Result) {
	receipt := r.Receipt
	if !receipt.Open {
		return
	}
	l, charged := &c.Limit, receipt.Units
	r.Receipt = Receipt{At: now}
	now = max(now, s.Updated)
	s.expire(now)
	s.Updated = now
	if c.Mode&Backdated != 0 {
		s.backdate(c, now, receipt)
		s.report(l, min(charged, l.capacity()), now, s.Counter.room(l, now), r)
		return
	}
	void := s.Counter.Era != 0 && s.Counter.Era != receipt.Era // the count has begun again since
	if c.pends() && !void {
		s.Pending.logRemove(receipt.Expires, charged)
	}
	if written := s.Counter.bucketCount(l); written != 0 { // the check's count is from before a change
		current := *l
		current.count = written
		receipt, l = s.Counter.bucketReceipt(receipt, l, &current, now), &current
	}

	switch final := min(int64(c.Cost), l.mostUsed()); {
	case c.Mode&Renew != 0:
		s.Counter.refund(l, now, &receipt, charged)
		s.Counter.add(l, now, charged)
		r.Receipt.open(&s.Counter, l, now, charged)
	case final > charged:
		s.Counter.add(l, now, final-charged)
	case final >= 0 && !void: // a negative cost leaves the charge as it was
		s.Counter.refund(l, now, &receipt, charged-final)
	}
	s.report(l, min(charged, l.capacity()), now, s.Counter.room(l, now), r)
}

// expire drops what no longer counts. Mostly there is nothing, and this much
// is inlined.
func (s *State) expire(now int64) {
	if s.Counter.Expires <= now || int64(len(s.Counter.Log))|s.Pending.Expires|s.LockedUntil != 0 {
		s.expireParts(now)
	}
}

func (s *State) expireParts(now int64) {
	s.Counter.expire(now)
	if s.Counter.Expires == 0 {
		s.Pending.clear()
	} else {
		s.Pending.expire(now)
	}
	if s.LockedUntil <= now {
		s.LockedUntil = 0
	}
}

// open makes the receipt for units that have just been added.
func (r *Receipt) open(c *counter, l *Limit, now, units int64) {
	r.Expires, r.Aux, r.Era, r.Units, r.Open = c.Expires, c.Aux, c.Era, units, true
	if len(c.Log) > 0 { // a backdated entry can come after theirs
		r.Expires = now + l.period
	}
}

// refuse applies what a refused request does to the state, and returns the
// room that is left.
func (s *State) refuse(c *Check, now, room int64) int64 {
	l, cost := &c.Limit, int64(c.Cost)
	// Beyond MaxCount the pending log may have stopped counting, so any refund is possible.
	exceeded := room+s.Pending.Used < cost && s.Pending.Used <= MaxCount
	if c.Mode&ChargeRefused != 0 {
		s.Counter.addRefused(l, now, cost)
		s.Updated = now
		room = s.Counter.room(l, now)
	}
	if exceeded && c.startsLockouts() {
		// Were it to end before there is room, the next request would start another.
		s.LockedUntil = max(now+l.lockout, s.Counter.roomAt(l, now, cost))
		s.Updated = now
	}
	return room
}

// report fills in the figures. Waits run from the store's time, which is
// behind the state's after the clock has stepped back.
func (s *State) report(l *Limit, cost, now, room int64, r *Result) {
	at := r.Receipt.At
	limit := l.capacity() + s.Counter.credit(l)
	r.Limit, r.Remaining, r.Used = saturate(limit), saturate(max(room, 0)), saturate(limit-room)
	r.ResetAfter = duration(max(s.Counter.wholeAt(l), s.LockedUntil, at) - at)
	r.Locked = s.LockedUntil != 0
	if r.Locked {
		r.Remaining = 0
	}

	passesAt := max(at, s.LockedUntil)
	switch {
	case r.Never:
		passesAt = at
	case room >= cost:
	case l.count == 0 || cost > l.capacity(): // it has passed on credit, and never will again
		passesAt = at
	case l.HasSlots():
		passesAt += inFlightHint.Microseconds()
	default:
		passesAt = max(passesAt, s.Counter.roomAt(l, now, cost))
	}
	r.RetryAfter = duration(passesAt - at)
}

func (c *Check) never() bool {
	return c.Limit.count == 0 || c.Cost < 0 || int64(c.Cost) > c.Limit.capacity()
}

func (c *Check) startsLockouts() bool {
	return c.Limit.lockout != 0 && c.Mode&NoLockout == 0
}

// pends reports whether the check's charge goes into the pending log.
func (c *Check) pends() bool {
	return c.Mode&Provisional != 0 && c.Limit.lockout != 0
}
