package admin

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// Every period is followed by its algorithm, in parentheses.
var periodNames = strings.NewReplacer(" per 1s (", " per second (", " per 1m (", " per minute (", " per 1h (", " per hour (", " per 24h (", " per day (")

// inWords gives "100 per minute (token bucket, burst 20)".
func inWords(limit limiter.Limit) string { return periodNames.Replace(limit.String()) }

// grouped gives "1,234,567".
func grouped[N int | int64 | uint64](n N) string {
	text := fmt.Sprint(n)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// seconds is a duration that is a number of seconds in JSON, and words on the page.
type seconds time.Duration

func (s seconds) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, time.Duration(s).Seconds(), 'f', -1, 64), nil
}

// String gives the two largest units, as in "3 h 20 min". It rounds a fraction of a second
// up, so that a wait is never shown as none.
func (s seconds) String() string {
	n := int64((time.Duration(s) + time.Second - 1) / time.Second)
	pair := func(large int64, largeUnit string, small int64, smallUnit string) string {
		if small == 0 {
			return fmt.Sprintf("%d %s", large, largeUnit)
		}
		return fmt.Sprintf("%d %s %d %s", large, largeUnit, small, smallUnit)
	}
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch {
	case n < minute:
		return fmt.Sprintf("%d s", n)
	case n < hour:
		return pair(n/minute, "min", n%minute, "s")
	case n < day:
		return pair(n/hour, "h", n%hour/minute, "min")
	}
	return pair(n/day, "d", n%day/hour, "h")
}
