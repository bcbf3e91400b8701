package headers

import (
	"net/http"
	"strconv"
	"time"
)

// Several limiters can speak in one response: stacked middlewares, or a gateway
// and its upstream. This file keeps the fields of the tightest.

var quotaFields = [...]string{
	xLimit, xRemaining, xReset, draft6Limit, draft6Remaining, draft6Reset, ietfPolicy, ietfQuota,
}

// Remove deletes the quota fields of every dialect from h.
func Remove(h http.Header) {
	for _, name := range quotaFields {
		delete(h, name)
	}
}

// Merge leaves one set of quota fields in dst: its own or src's, whichever lets
// fewer requests pass.
func Merge(dst, src http.Header) {
	now := time.Now()
	offered, ok := standingIn(src, now)
	if !ok {
		return
	}
	if own, ok := standingIn(dst, now); ok && !offered.tighterThan(own) {
		return
	}
	Remove(dst)
	for _, name := range quotaFields {
		if values, ok := src[name]; ok {
			dst[name] = values
		}
	}
}

// A standing is what one limiter says about a caller.
type standing struct {
	remaining int64
	reset     time.Duration
	aside
}

// An aside is what a limiter further in needs to know, and no field says.
type aside struct {
	cost int64 // of one request, and at least 1
	wait int64 // the seconds until another such request would pass
}

func (s standing) tighterThan(other standing) bool {
	if left, otherLeft := s.remaining/s.cost, other.remaining/other.cost; left != otherLeft {
		return left < otherLeft
	}
	return s.reset > other.reset
}

// standingIn reads the quota fields of h.
func standingIn(h http.Header, now time.Time) (s standing, ok bool) {
	for _, name := range [...]string{xRemaining, draft6Remaining, ietfQuota} {
		if values := h[name]; len(values) > 0 {
			// A vendor's own fields are never removed, so they do not compete.
			p := parser{header: h, now: now}
			q := p.tightest(standardSpellings)
			return standing{int64(q.Remaining), q.Reset, asideOf(values)}, q.HasRemaining
		}
	}
	return s, false
}

// first is Header.Get for a name that is canonical already.
func first(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// The header map is all that stacked middlewares share, and all of it is sent.
// So an aside travels behind the value that gives Remaining, in the spare
// capacity of its slice, where no server looks: {value, asideMark, cost, wait}.
// A copy of the header loses it, and is then read as that of a cost of 1.
const (
	asideMark = "ratelayer aside"
	asideSize = 4
)

// setWithAside is set for the field that gives Remaining.
func (w *Writer) setWithAside(h http.Header, name, value string, a aside) {
	if a == (aside{cost: 1}) { // there is nothing to tell
		w.set(h, name, value)
		return
	}
	values := w.take(asideSize)
	values[0], values[1], values[2], values[3] = value, asideMark, w.number(&w.cost, a.cost), w.number(&w.wait, a.wait)
	h[name] = values[:1]
}

func asideOf(values []string) aside {
	a := aside{cost: 1}
	if cap(values) == asideSize && values[:asideSize][1] == asideMark {
		a.cost, _ = strconv.ParseInt(values[:asideSize][2], 10, 64)
		a.wait, _ = strconv.ParseInt(values[:asideSize][3], 10, 64)
	}
	return a
}
