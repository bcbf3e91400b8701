package client

import (
	"bytes"
	"net/http"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/headers"
)

// An unannouncedLimit is one that a vendor documents, and that no field shows.
type unannouncedLimit struct {
	fields []string // any of these marks the vendor's responses
	// quota is the limit, if its figures are firm enough to pace by.
	quota headers.Quota
	// stretch is how many requests it is said to allow otherwise. That is only a
	// place to take care, so a caller who is allowed more is not held to it.
	stretch int
	// text in a body marks a refusal that no field gives away, and wait is its wait.
	text string
	wait time.Duration
}

var unannouncedLimits = []unannouncedLimit{
	// GitHub's secondary limit. It is for each endpoint, and changes without notice.
	{fields: []string{"X-Github-Request-Id", "X-Ratelimit-Resource"}, stretch: 900, text: "secondary rate limit", wait: time.Minute},
	// Discord's global limit.
	{fields: []string{"X-Ratelimit-Bucket"}, quota: headers.Quota{Limit: 50, HasLimit: true, Window: time.Second, Unit: headers.Requests}},
}

func unannouncedLimitOf(h http.Header) unannouncedLimit {
	for _, limit := range unannouncedLimits {
		if slices.ContainsFunc(limit.fields, func(name string) bool { return len(h[name]) > 0 }) {
			return limit
		}
	}
	return unannouncedLimit{}
}

// waitIn returns the limit's wait if the response's body names it, or else 0.
func (l *unannouncedLimit) waitIn(resp *http.Response) time.Duration {
	const searchedBytes = 1 << 10
	if l.text == "" || resp.Body == nil {
		return 0
	}
	if !bytes.Contains(startOfBody(resp, searchedBytes), []byte(l.text)) {
		return 0
	}
	return l.wait
}

// A stretch is how many requests pass between the refusals of a limit that the
// server does not announce. Near that number requests go one at a time, so that
// the limit refuses one and not all that are in flight.
type stretch struct {
	passed, last int
	pause        time.Duration // the wait that the last refusal asked for
	ended        bool          // by a refusal, after which nothing has been sent
}

func (s *stretch) nearsEnd(inFlight int) bool {
	return s.last > 0 && s.passed+inFlight >= s.last && s.passed < s.last+few
}

// resume is called for a request that is sent when none is in flight. A new
// stretch begins after a refusal, or after a pause as long as a refusal's.
func (s *stretch) resume(idle time.Duration) {
	if s.ended && s.passed > 0 {
		s.last = s.passed
	}
	if s.ended || idle > max(s.pause, time.Second) {
		s.passed, s.ended = 0, false
	}
}
