package headers

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

var quotaFields = [...]string{
	xLimit, xRemaining, xReset, draft6Limit, draft6Remaining, draft6Reset, ietfPolicy, ietfQuota,
}

// Remove deletes the quota fields of every dialect from h.
func Remove(h http.Header) {
	if _, _, found := written(h); found {
		for _, name := range quotaFields {
			delete(h, name)
		}
	}
}

// written returns the Remaining and Reset that Write left in h.
func written(h http.Header) (remaining, reset string, found bool) {
	if remaining = first(h, xRemaining); remaining != "" {
		return remaining, first(h, xReset), true
	}
	if remaining = first(h, draft6Remaining); remaining != "" {
		return remaining, first(h, draft6Reset), true
	}
	_, parameters, found := strings.Cut(first(h, ietfQuota), ";r=")
	remaining, reset, _ = strings.Cut(parameters, ";t=")
	return remaining, reset, found
}

// first is Header.Get for a name that is canonical already.
func first(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// describesTighter reports whether h has less remaining than r, or as much and
// a later Reset.
func describesTighter(h http.Header, r *limiter.Result, reset time.Duration) bool {
	remainingText, resetText, found := written(h)
	if !found {
		return false
	}
	if remaining, err := strconv.Atoi(remainingText); err != nil || remaining != r.Remaining {
		return err == nil && remaining < r.Remaining
	}
	if resetText == "" {
		return false
	}
	theirs, _ := strconv.ParseInt(resetText, 10, 64)
	if theirs >= unixSeconds(r, 0)/2 { // no wait is decades long, so this is a Unix time
		return theirs > unixSeconds(r, reset)
	}
	return theirs > seconds(reset)
}
