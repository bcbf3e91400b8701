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
	// Counter is what the algorithm has counted. A store only keeps its fields:
	// Expires, Used, Aux and Log, whose entries have Expires and Units.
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

// plain reports whether the state has neither a log nor a lockout.
func (s *State) plain() bool {
	return int64(len(s.Counter.Log)|len(s.Pending.Log))|s.LockedUntil == 0
}

// Blocks reports whether the check refuses the request. It charges nothing.
func (s *State) Blocks(c *Check, now int64) bool {
	if !c.enforced() {
		return false
	}
	now = max(now, s.Updated)
	s.expire(now)
	return c.never() || s.LockedUntil != 0 || s.Counter.room(&c.Limit, now) < int64(c.Cost)
}

// Decide charges the check as far as the request's verdict calls for, and
// overwrites r with the outcome. Blocked says whether any other check of the
// request blocks it.
func (s *State) Decide(c *Check, now int64, blocked bool, r *Result) {
	l, cost := &c.Limit, int64(c.Cost)
	*r = Result{Never: c.never(), Receipt: Receipt{At: now}}
	now = max(now, s.Updated)
	s.expire(now)
	room := s.Counter.room(l, now)
	eligible := !r.Never && s.LockedUntil == 0
	r.Allowed = eligible && room >= cost

	switch {
	case !eligible || c.Mode&Peek != 0:
	case r.Allowed && !blocked:
		s.Counter.add(l, now, cost)
		s.Updated, room = now, room-cost
		r.Receipt.open(&s.Counter, cost)
		if c.pends() {
			s.Pending.logAdd(s.Counter.Expires, cost)
		}
	default:
		room = s.refuse(c, now, room)
	}
	s.report(l, cost, now, room, r)
}

// Settle closes or renews the charge that r stands for, as [Store.Settle]
// describes, and brings r up to date.
func (s *State) Settle(c *Check, now int64, r *Result) {
	receipt := r.Receipt
	if !receipt.Open {
		return
	}
	l, charged := &c.Limit, int64(receipt.Units)
	r.Receipt = Receipt{At: now}
	now = max(now, s.Updated)
	s.expire(now)
	s.Updated = now
	if c.pends() {
		s.Pending.logRemove(receipt.Expires, charged)
	}

	switch final := min(int64(c.Cost), maxUsed); {
	case c.Mode&Renew != 0:
		s.Counter.refund(l, now, &receipt, charged)
		s.Counter.add(l, now, charged)
		r.Receipt.open(&s.Counter, charged)
	case final > charged:
		s.Counter.add(l, now, final-charged)
	case final >= 0: // a negative cost leaves the charge as it was
		s.Counter.refund(l, now, &receipt, charged-final)
	}
	s.report(l, min(charged, l.capacity()), now, s.Counter.room(l, now), r)
}

// expire drops what no longer counts. Mostly there is nothing, and this much
// is inlined.
func (s *State) expire(now int64) {
	if s.Counter.Expires <= now || !s.plain() {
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
func (r *Receipt) open(c *counter, units int64) {
	r.Expires, r.Aux, r.Units, r.Open = c.Expires, c.Aux, uint32(units), true
}

// refuse applies what a refused request does to the state, and returns the
// room that is left.
func (s *State) refuse(c *Check, now, room int64) int64 {
	l, cost := &c.Limit, int64(c.Cost)
	exceeded := room+int64(s.Pending.Used) < cost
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
	r.Limit, r.Remaining = int(l.capacity()), int(max(room, 0))
	r.ResetAfter = duration(max(s.Expires()-at, 0))
	r.Locked = s.LockedUntil != 0
	if r.Locked {
		r.Remaining = 0
	}

	passesAt := max(at, s.LockedUntil)
	switch {
	case r.Never || l.count == 0:
		passesAt = at
	case room >= cost:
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
