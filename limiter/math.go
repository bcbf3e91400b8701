package limiter

import (
	"math"
	"math/bits"
	"time"
)

// huge stands for any quotient too large to matter. It is beyond every count
// and every time, and small enough to add to them.
const huge = 1 << 60

// mulDiv returns a*b/d and the remainder, for a, b >= 0 and d > 0. A count
// times a period can need 75 bits.
func mulDiv(a, b, d int64) (quotient, remainder int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return divide(hi, lo, d)
}

func mulDivUp(a, b, d int64) int64 {
	quotient, remainder := mulDiv(a, b, d)
	return quotient + min(remainder, 1)
}

func divide(hi, lo uint64, d int64) (quotient, remainder int64) {
	if hi >= uint64(d) {
		return huge, 0
	}
	q, r := bits.Div64(hi, lo, uint64(d))
	return int64(min(q, huge)), int64(r)
}

// saturate keeps a count within an int, which can have 32 bits.
func saturate(n int64) int { return int(min(n, math.MaxInt)) }

// micros rounds up, so that a few nanoseconds are not taken for no time at all.
func micros(d time.Duration) int64 {
	return d.Microseconds() + int64(min(max(d%time.Microsecond, -1), 1))
}

func duration(us int64) time.Duration {
	return time.Duration(us) * time.Microsecond
}
