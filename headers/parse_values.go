package headers

import (
	"math"
	"net/http"
	"strings"
	"time"
)

// A numeric Reset is told apart by its size.
const (
	leastUnixSeconds = 300_000_000     // 1979, or a wait of over nine years
	leastUnixMillis  = 100_000_000_000 // 1973, or the year 5138 in seconds
	mostUnixMillis   = 1 << 60         // far past any Duration, yet safe in a time.Time
)

// reset returns the wait that text stands for, and the Date that it was
// measured against, if any.
func (p *parser) reset(text string) (wait time.Duration, date time.Time, ok bool) {
	var at time.Time
	switch whole, billionths, isNumber := parseDecimal(text); {
	case text == "":
		return 0, time.Time{}, false
	case !isNumber:
		if wait, ok = parseDuration(text); ok {
			return wait, time.Time{}, true
		}
		if at, ok = parseDate(text); !ok {
			return 0, time.Time{}, false
		}
	case whole < leastUnixSeconds:
		return durationOf(whole, billionths), time.Time{}, true
	case whole < leastUnixMillis:
		at = time.Unix(whole, billionths)
	default:
		at = time.UnixMilli(min(whole, mostUnixMillis))
	}
	wait, date = p.until(at)
	return wait, date, true
}

func (p *parser) retryAfter() (wait time.Duration, ok bool) {
	if wait, ok = parseMillis(first(p.header, "Retry-After-Ms")); ok {
		return wait, true
	}
	text := strings.TrimSpace(first(p.header, retryAfter))
	if whole, billionths, isNumber := parseDecimal(text); isNumber {
		return durationOf(whole, billionths), true
	}
	at, ok := parseDate(text)
	if ok {
		wait, _ = p.until(at)
	}
	return wait, ok
}

// until returns the time until the server's clock shows at, and the response's
// Date if it has one.
func (p *parser) until(at time.Time) (wait time.Duration, date time.Time) {
	date, ok := parseDate(first(p.header, "Date"))
	if !ok || date.IsZero() {
		return max(at.Sub(p.now), 0), time.Time{}
	}
	return max(at.Sub(date), 0), date
}

// parseDuration reads a duration such as 6m0s, without a sign.
func parseDuration(text string) (time.Duration, bool) {
	// A date is turned away here, because ParseDuration allocates its error.
	if text[0] < '0' || text[0] > '9' || strings.Contains(text, ":") {
		return 0, false
	}
	d, err := time.ParseDuration(text)
	return d, err == nil
}

func parseMillis(text string) (time.Duration, bool) {
	whole, billionths, ok := parseDecimal(strings.TrimSpace(text))
	if !ok {
		return 0, false
	}
	return durationOf(whole/1000, whole%1000*1e6+billionths/1000), true
}

// parseDate reads HTTP's three forms of date, and RFC 3339.
func parseDate(text string) (time.Time, bool) {
	if text == "" {
		return time.Time{}, false
	}
	t, err := http.ParseTime(text)
	if err != nil {
		t, err = time.Parse(time.RFC3339, text)
	}
	return t, err == nil
}

// parseCount rounds down, since some servers write "598.0". It ignores what
// early drafts put after a limit: "100, 100;w=60".
func parseCount(text string) (int, bool) {
	whole, _, rest, ok := cutDecimal(strings.TrimSpace(text))
	if !ok || rest != "" && rest[0] != ',' && rest[0] != ';' {
		return 0, false
	}
	return int(min(whole, math.MaxInt)), true
}

func parseDecimal(text string) (whole, billionths int64, ok bool) {
	whole, billionths, rest, ok := cutDecimal(text)
	return whole, billionths, ok && rest == ""
}

// cutDecimal reads leading digits with an optional fraction: no sign, no
// exponent. A whole part that is too large becomes the largest int64.
func cutDecimal(text string) (whole, billionths int64, rest string, ok bool) {
	isDigit := func(i int) bool { return i < len(text) && '0' <= text[i] && text[i] <= '9' }
	i := 0
	for ; isDigit(i); i++ {
		if whole >= math.MaxInt64/10 {
			whole = math.MaxInt64
		} else {
			whole = whole*10 + int64(text[i]-'0')
		}
	}
	if i > 0 && isDigit(i+1) && text[i] == '.' {
		i++
		for worth := int64(1e8); isDigit(i); i, worth = i+1, worth/10 {
			billionths += worth * int64(text[i]-'0')
		}
	}
	return whole, billionths, text[i:], i > 0
}

func durationOf(seconds, nanoseconds int64) time.Duration {
	if seconds >= math.MaxInt64/int64(time.Second) {
		return math.MaxInt64
	}
	return time.Duration(seconds)*time.Second + time.Duration(nanoseconds)
}
