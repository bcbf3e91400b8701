package limiter

import (
	"encoding/binary"
	"errors"
	"slices"
)

// A state's binary form is also its value in Redis, version 1. Numbers are
// big-endian, and times take seven bytes:
//
//	head   form (1), the second until which it is kept (5), Updated, Expires, Used (4), Aux (4)
//	more   in form 2: LockedUntil, Pending's Expires and Used (4), the size of its log (4), and that log
//	log    for each entry, Expires and Units (4)
//
// The first release knew no Era, no Detail and no Used above 31 bits, and overwrites
// a value that it cannot read. So these go where it takes them for the past, and
// drops them. They take the place of an empty "more": Era + 1 as LockedUntil, and the
// halves of Detail as Pending's Expires and Used. Otherwise they open Pending's log, as
// three entries without units, whose times are Era and Detail's high half, the top
// of Used and Detail's low half, and the rest of Used.
const (
	formPlain    = 1
	formWithMore = 2

	headSize  = 28
	moreSize  = 22
	entrySize = 11
	// carrierBits is how much of an entry's time can be used while it stays long past.
	carrierBits = 48
	carriers    = 3
	maxEraField = 1 << 16
)

var errNotAState = errors.New("limiter: the data is not a state")

// MarshalBinary returns the state in a form that every later release can read.
func (s *State) MarshalBinary() ([]byte, error) { return s.AppendBinary(nil) }

// AppendBinary appends what [State.MarshalBinary] returns. It never fails.
func (s *State) AppendBinary(b []byte) ([]byte, error) {
	c, p := &s.Counter, &s.Pending
	hasNew := c.Era != 0 || c.Detail != 0 || c.Used > maxUsed
	hasMore := s.LockedUntil != 0 || p.Used != 0 || c.Used > maxUsed
	form := int64(formPlain)
	if hasNew || hasMore {
		form = formWithMore
	}
	b = appendNumbers(b, "157744", form, max(s.Expires(), s.Updated)/1e6+1, s.Updated, c.Expires, min(c.Used, maxUsed), int64(c.Aux))

	high, low := int64(c.Detail>>32), int64(uint32(c.Detail))
	switch {
	case hasMore && hasNew:
		b = appendNumbers(b, "7744", s.LockedUntil, p.Expires, p.Used, int64(entrySize*(carriers+len(p.Log))))
		b = appendNumbers(b, "747474", int64(c.Era)<<32|high, 0, c.Used>>carrierBits<<32|low, 0, c.Used&(1<<carrierBits-1), 0)
	case hasMore:
		b = appendNumbers(b, "7744", s.LockedUntil, p.Expires, p.Used, int64(entrySize*len(p.Log)))
	case hasNew:
		b = appendNumbers(b, "7744", int64(c.Era)+1, high, low, 0)
	}
	for _, e := range slices.Concat(p.Log, c.Log) {
		b = appendNumbers(b, "74", e.Expires, int64(e.Units))
	}
	return b, nil
}

// appendNumbers takes the size of each number as a digit of sizes.
func appendNumbers(b []byte, sizes string, numbers ...int64) []byte {
	for i, n := range numbers {
		var full [8]byte
		binary.BigEndian.PutUint64(full[:], uint64(n))
		b = append(b, full[8-(sizes[i]-'0'):]...)
	}
	return b
}

// UnmarshalBinary overwrites s with a state from [State.MarshalBinary], and reuses
// the memory of its logs. Empty data is a fresh state.
func (s *State) UnmarshalBinary(data []byte) error {
	c, p := &s.Counter, &s.Pending
	c.clear()
	p.clear()
	if s.LockedUntil, s.Updated = 0, 0; len(data) == 0 {
		return nil
	}
	if len(data) < headSize || data[0] != formPlain && data[0] != formWithMore {
		return errNotAState
	}
	s.Updated, c.Expires, c.Used, c.Aux = timeAt(data, 6), timeAt(data, 13), countAt(data, 20), uint32(countAt(data, 24))
	log := data[headSize:]
	if data[0] == formWithMore {
		if len(log) < moreSize {
			return errNotAState
		}
		size := countAt(log, 18)
		if size%entrySize != 0 || size > int64(len(log)-moreSize) {
			return errNotAState
		}
		s.readMore(log[:moreSize], log[moreSize:][:size])
		log = log[moreSize+size:]
	}
	if len(log)%entrySize != 0 {
		return errNotAState
	}
	c.readLog(log)
	return nil
}

func (s *State) readMore(more, log []byte) {
	c, p := &s.Counter, &s.Pending
	locked, expires, used := timeAt(more, 0), timeAt(more, 7), countAt(more, 14)
	if locked > 0 && locked <= maxEraField && len(log) == 0 {
		c.Era, c.Detail = uint16(locked-1), uint64(expires)<<32|uint64(used)
		return
	}
	if len(log) >= carriers*entrySize && countAt(log, 7) == 0 {
		first, second, third := timeAt(log, 0), timeAt(log, entrySize), timeAt(log, 2*entrySize)
		c.Era, c.Detail = uint16(first>>32), uint64(first)<<32|uint64(uint32(second))
		c.Used = min(second>>32&0xff<<carrierBits|third, maxWindowUsed)
		log = log[carriers*entrySize:]
	}
	s.LockedUntil, p.Expires, p.Used = locked, expires, used
	p.readLog(log)
}

func (c *counter) readLog(log []byte) {
	c.Log = slices.Grow(c.Log, len(log)/entrySize)
	for ; len(log) >= entrySize; log = log[entrySize:] {
		c.Log = append(c.Log, entry{timeAt(log, 0), uint32(countAt(log, 7))})
	}
}

// timeAt needs one byte after the time, which every place has.
func timeAt(data []byte, at int) int64  { return int64(binary.BigEndian.Uint64(data[at:]) >> 8) }
func countAt(data []byte, at int) int64 { return int64(binary.BigEndian.Uint32(data[at:])) }

// AppendIdentity appends the identity of the check's counter: two checks have the
// same bytes exactly if they share a counter. The encoding never changes. It holds
// the key in clear, so store a digest of it.
func (c *Check) AppendIdentity(b []byte) []byte {
	b = binary.AppendUvarint(append(b, byte(c.Limit.algorithm)), uint64(c.Limit.period))
	for _, field := range [...]string{c.Layer, c.Scope, c.Key} {
		b = append(binary.AppendUvarint(b, uint64(len(field))), field...)
	}
	if c.IP.IsValid() {
		ip := c.IP.As16()
		b = append(b, ip[:]...)
	}
	return b
}
