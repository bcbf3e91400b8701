package redisstore

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// This file is the Go side of what the script in lua/ reads and writes.
// Every number is big-endian and unsigned, and times and counts take seven bytes.
// Stored states are in the binary form of limiter.State.

const (
	wideSize = 7
	// ruleSize is an algorithm, a mode, four numbers and the ends of windows.
	ruleSize = 1 + 2 + (4+windowEnds)*wideSize
	// windowEnds is how many of a calendar limit's next windows the script is told of.
	windowEnds = 3
	// shortSize is the size of most stored states.
	shortSize = 50
	// lastTime is the last that Lua's numbers hold exactly. It is in the year 2255.
	lastTime = 1 << 53
	// maxChecks is the most checks in one call. A step
	// names its key in one byte.
	maxChecks = math.MaxUint8
	// markLife is how long Redis remembers a mark, and so drops a repeat.
	markLife = remote.MarkLife
)

var errBadReply = errors.New("the script's reply makes no sense")

// A step is what the script does with one check.
type step uint8

const (
	stepCheck     step = iota // more checks of the same request follow
	stepLastCheck             // the verdict falls here
	stepSettle
	stepReset
	stepMark // see appendMark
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

func appendWide(b []byte, n int64) []byte {
	var full [8]byte
	binary.BigEndian.PutUint64(full[:], uint64(n))
	return append(b, full[8-wideSize:]...)
}

func appendBool(b []byte, yes bool) []byte {
	if yes {
		return append(b, 1)
	}
	return append(b, 0)
}

// appendHeader also tells the script which of its parts the call needs, since it
// builds only those.
func appendHeader(b []byte, h header, rules []rule) []byte {
	all := h.settles
	var window, sliding, bucket, log bool
	for i := range rules {
		l := &rules[i].limit
		all = all || l.Lockout() != 0 || rules[i].mode&(limiter.ChargeRefused|limiter.Grant) != 0
		switch l.Algorithm() {
		case limiter.AlgorithmFixedWindow, limiter.AlgorithmAnchoredWindow,
			limiter.AlgorithmDaily, limiter.AlgorithmWeekly, limiter.AlgorithmMonthly, limiter.AlgorithmYearly:
			window = true
		case limiter.AlgorithmSlidingWindow:
			sliding = true
		case limiter.AlgorithmTokenBucket:
			bucket = true
		case limiter.AlgorithmSlidingLog, limiter.AlgorithmInFlight:
			log = true
		case limiter.AlgorithmUnlimited:
		}
	}
	b = appendWide(appendWide(appendWide(b, h.now), h.earliest), h.latest)
	for _, flag := range [...]bool{h.mustWrite, all, window, sliding, bucket, log} {
		b = appendBool(b, flag)
	}
	b = append(b, byte(len(rules)))
	for i := range rules {
		b = appendRule(b, &rules[i], h.earliest)
	}
	return b
}

// appendRule appends ruleSize bytes. Lua has no time zones, so it picks from the ends
// of the calendar windows that follow earliest. Other limits have zeros there.
func appendRule(b []byte, r *rule, earliest int64) []byte {
	l := &r.limit
	b = binary.BigEndian.AppendUint16(append(b, byte(l.Algorithm())), uint16(r.mode))
	b = appendWide(appendWide(b, int64(l.Count())), int64(l.Burst()))
	b = appendWide(appendWide(b, l.Period().Microseconds()), l.Lockout().Microseconds())
	if l.Zone() == nil {
		return append(b, make([]byte, windowEnds*wideSize)...)
	}
	end := earliest
	for range windowEnds {
		end = windowEnd(*l, end)
		b = appendWide(b, end)
	}
	return b
}

// windowEnd returns the end of the window that a charge at now would open.
func windowEnd(l limiter.Limit, now int64) int64 {
	var fresh limiter.State
	fresh.Decide(&limiter.Check{Limit: l.WithCount(1), Cost: 1}, now, false, new(limiter.Result))
	return fresh.Expires()
}

// appendStep takes the positions of the check's key and rule, counted from 0. It
// reads the receipt only for a settlement.
func appendStep(b []byte, s step, key, rule int, c *limiter.Check, receipt *limiter.Receipt) []byte {
	most := int64(math.MaxInt32) // above any capacity, and where an overdraft stops growing
	if c.Limit.MaxCount() > limiter.MaxCount {
		most = 4 * limiter.MaxWindowCount
	}
	cost := min(int64(c.Cost), most)
	switch {
	case s == stepSettle && cost < 0:
		cost = min(receipt.Units, most)
	case c.Mode&limiter.Grant != 0:
		cost = max(cost, 0)
	case s != stepSettle && (cost < 0 || cost == 0 && c.Limit.Count() == 0):
		cost = most
	}
	b = append(b, byte(s), byte(key+1), byte(rule+1), byte(min(cost, math.MaxUint8)))
	if cost >= math.MaxUint8 {
		b = appendWide(b, cost)
	}
	if s == stepSettle {
		b = appendWide(appendWide(b, min(receipt.At, lastTime)), min(receipt.Expires, lastTime))
		b = appendWide(b, min(receipt.Units, most))
		b = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(b, receipt.Aux), receipt.Era)
	}
	return b
}

// appendMark writes a step that guards the next steps, which are from 0 to 254
// settlements. The script skips them if the mark's key has a value, or if the same
// mark came earlier in the call. Otherwise it runs them, and sets the key for markLife.
func appendMark(b []byte, key, steps int) []byte {
	return append(b, byte(stepMark), byte(key+1), 0, byte(steps))
}

// readReply returns the value that the script found in each key, in the memory of
// values, and the script's time. An absent key has the value "". There are no values
// if the script did nothing because of its clock.
//
// The reply is the values and then the time. Mostly they are joined in one string, which
// is quicker to send and to read than a list. A call with a log gets a list, because
// joining copies each value.
func readReply(reply any, values []string) (found []string, now int64, err error) {
	var rest string
	found = values[:0]
	switch reply := reply.(type) {
	case string:
		found, rest = splitValues(found, reply)
	case []any:
		for i, part := range reply {
			text, ok := part.(string)
			if !ok {
				return nil, 0, errBadReply
			}
			if rest = text; i < len(reply)-1 {
				found = append(found, text)
			}
		}
	}
	if len(rest) != wideSize {
		return nil, 0, errBadReply
	}
	return found, readNumber(rest), nil
}

// splitValues appends the values that are joined in text, and returns what follows them.
// A value of shortSize stands as it is, and starts with its form. Any other follows a
// zero and four bytes of size.
func splitValues(values []string, text string) (found []string, rest string) {
	const prefixSize = 5
	for len(text) > wideSize {
		size := int64(shortSize)
		if text[0] == 0 {
			size, text = readNumber(text[:prefixSize]), text[prefixSize:]
		}
		if size > int64(len(text)) {
			return nil, ""
		}
		values, text = append(values, text[:size]), text[size:]
	}
	return values, text
}

func readNumber(text string) (n int64) {
	for i := range len(text) {
		n = n<<8 | int64(text[i])
	}
	return n
}
