package redisstore

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/ratelayer/ratelayer/limiter"
)

// This file is the Go side of what the script in lua/ reads and writes.
// Every number is big-endian and unsigned, and times take seven bytes.

const (
	timeSize  = 7
	entrySize = timeSize + 4
	// maxChecks is the most checks in one call, and so in one request. A step
	// names its key in one byte.
	maxChecks = math.MaxUint8
)

// A step is what the script does with one check.
type step uint8

const (
	stepCheck     step = iota // more checks of the same request follow
	stepLastCheck             // the verdict falls here
	stepSettle
	stepReset
)

// The first byte of a stored state is its form.
const (
	formPlain    = 1
	formWithMore = 2 // it has a lockout or pending charges
)

// A header opens the script's input.
type header struct {
	// now replaces Redis's clock, in tests. It is otherwise 0.
	now int64
	// The script does nothing unless its clock is between these.
	earliest, latest int64
	// mustWrite fails the call on a server that cannot write, which would
	// otherwise seem well whenever a call changes nothing.
	mustWrite bool
	// settles says that some step needs the code for refunds.
	settles bool
}

// A rule is what checks have in common, and is sent once in a call.
type rule struct {
	limit limiter.Limit
	mode  limiter.Mode
}

func appendTime(b []byte, micros int64) []byte {
	var full [8]byte
	binary.BigEndian.PutUint64(full[:], uint64(micros))
	return append(b, full[8-timeSize:]...)
}

func appendBool(b []byte, yes bool) []byte {
	if yes {
		return append(b, 1)
	}
	return append(b, 0)
}

func appendHeader(b []byte, h header, rules []rule) []byte {
	b = appendTime(appendTime(appendTime(b, h.now), h.earliest), h.latest)
	b = appendBool(appendBool(b, h.mustWrite), h.settles)
	var sliding, bucket, window bool
	for i := range rules {
		switch rules[i].limit.Algorithm() {
		case limiter.AlgorithmSlidingWindow:
			sliding = true
		case limiter.AlgorithmTokenBucket:
			bucket = true
		case limiter.AlgorithmFixedWindow, limiter.AlgorithmAnchoredWindow, limiter.AlgorithmDaily, limiter.AlgorithmMonthly:
			window = true
		case limiter.AlgorithmSlidingLog, limiter.AlgorithmInFlight, limiter.AlgorithmUnlimited:
		}
	}
	b = append(appendBool(appendBool(appendBool(b, sliding), bucket), window), byte(len(rules)))
	for i := range rules {
		l := &rules[i].limit
		b = append(b, byte(l.Algorithm()), byte(rules[i].mode))
		b = binary.BigEndian.AppendUint32(b, uint32(l.Count()))
		b = binary.BigEndian.AppendUint32(b, uint32(l.Burst()))
		b = appendTime(appendTime(b, l.Period().Microseconds()), l.Lockout().Microseconds())
		if l.Zone() != nil { // Lua has no time zones, so it picks from the next midnights
			midnight := h.earliest
			for range 3 {
				midnight = windowEnd(*l, midnight)
				b = appendTime(b, midnight)
			}
		}
	}
	return b
}

// windowEnd returns the end of the window that a charge at now would open.
func windowEnd(l limiter.Limit, now int64) int64 {
	var fresh limiter.State
	fresh.Decide(&limiter.Check{Limit: l.WithCount(1), Cost: 1}, now, false, new(limiter.Result))
	return fresh.Expires()
}

// appendStep takes the positions of the item's key and rule, counted from 0.
func appendStep(b []byte, s step, key, rule int, it *item) []byte {
	cost, receipt := it.check.Cost, &it.result.Receipt
	switch {
	case s == stepSettle && cost < 0:
		cost = int(receipt.Units)
	case s != stepSettle && (cost < 0 || it.check.Limit.Count() == 0):
		cost = math.MaxInt32 // above any capacity
	}
	b = append(b, byte(s), byte(key+1), byte(rule+1), byte(min(cost, math.MaxUint8)))
	if cost >= math.MaxUint8 {
		b = binary.BigEndian.AppendUint32(b, uint32(min(cost, math.MaxInt32)))
	}
	if s == stepSettle {
		b = appendTime(appendTime(b, receipt.At), receipt.Expires)
		b = binary.BigEndian.AppendUint32(b, receipt.Aux)
		b = binary.BigEndian.AppendUint32(b, receipt.Units)
	}
	return b
}

// readState overwrites s with a stored state, and reuses the memory of its log.
// An empty value is a fresh state. It reports whether the value made sense.
func readState(value string, s *limiter.State) bool {
	log := s.Counter.Log[:0]
	*s = limiter.State{}
	if s.Counter.Log = log; value == "" {
		return true
	}
	r := reader{rest: value}
	form := r.number(1)
	r.take(5) // the key's expiry is the script's business
	s.Updated, s.Counter.Expires, s.Counter.Used, s.Counter.Aux = r.time(), r.time(), r.count(), r.count()
	if form == formWithMore {
		s.LockedUntil, s.Pending.Expires, s.Pending.Used = r.time(), r.time(), r.count()
		s.Pending.Log = readLog(r.take(int(r.count())), s.Pending.Log)
	}
	s.Counter.Log = readLog(r.rest, s.Counter.Log)
	return !r.short
}

// A logEntry is the shape of the entries in a [limiter.State]'s logs.
type logEntry interface {
	~struct {
		Expires int64
		Units   uint32
	}
}

func readLog[E logEntry](entries string, log []E) []E {
	log = slices.Grow(log, len(entries)/entrySize)
	for ; len(entries) >= entrySize; entries = entries[entrySize:] {
		entry := []byte(entries[:entrySize])
		log = append(log, E{Expires: int64(binary.BigEndian.Uint64(entry) >> 8), Units: binary.BigEndian.Uint32(entry[timeSize:])})
	}
	return log
}

// A reader takes fields from the front of a value.
type reader struct {
	rest  string
	short bool
}

func (r *reader) take(size int) (field string) {
	if size < 0 || size > len(r.rest) {
		r.short = true
		return ""
	}
	field, r.rest = r.rest[:size], r.rest[size:]
	return field
}

func (r *reader) number(size int) (n int64) {
	for _, b := range []byte(r.take(size)) {
		n = n<<8 | int64(b)
	}
	return n
}

func (r *reader) time() int64   { return r.number(timeSize) }
func (r *reader) count() uint32 { return uint32(r.number(4)) }
