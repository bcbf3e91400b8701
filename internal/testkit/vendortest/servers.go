package vendortest

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// gitHub has 5,000 requests an hour for most paths and 30 a minute for searches.
// It also has a secondary limit for each minute, which no field shows.
func gitHub(secondaryLimit int) http.Handler {
	resources := map[string]*window{"core": {limit: 5000, length: time.Hour}, "search": {limit: 30, length: time.Minute}}
	secondary := window{limit: secondaryLimit, length: time.Minute}
	return serial(func(h http.Header, r *http.Request) (status int, body string) {
		name := "core"
		if strings.HasPrefix(r.URL.Path, "/search/") {
			name = "search"
		}
		primary := resources[name]
		switch {
		case primary.left() == 0:
			status, body = http.StatusForbidden, `{"message":"API rate limit exceeded"}`
		case secondary.left() == 0:
			status, body = http.StatusForbidden, `{"message":"You have exceeded a secondary rate limit."}`
			setRetryAfter(h, time.Until(secondary.end))
		default:
			status = http.StatusOK
			primary.used++
			secondary.used++
		}
		primary.end = primary.end.Truncate(time.Second)
		setCount(h, "x-ratelimit-limit", primary.limit)
		setCount(h, "x-ratelimit-remaining", primary.left())
		setCount(h, "x-ratelimit-used", primary.used)
		setCount(h, "x-ratelimit-reset", int(primary.end.Unix()))
		h.Set("x-ratelimit-resource", name)
		return status, body
	})
}

// tokensOf stands in for counting the tokens of a body.
func tokensOf(r *http.Request, kind string) int {
	n, _ := strconv.Atoi(r.URL.Query().Get(kind))
	return n
}

// openAI has a bucket of requests and one of tokens.
func openAI(requestsPerMinute, tokensPerMinute int) http.Handler {
	requests, tokens := &bucket{limit: requestsPerMinute, period: time.Minute}, &bucket{limit: tokensPerMinute, period: time.Minute}
	return serial(func(h http.Header, r *http.Request) (int, string) {
		wait := takeAll(map[*bucket]int{requests: 1, tokens: tokensOf(r, "input") + tokensOf(r, "output")})
		for name, b := range map[string]*bucket{"requests": requests, "tokens": tokens} {
			setCount(h, "x-ratelimit-limit-"+name, b.limit)
			setCount(h, "x-ratelimit-remaining-"+name, b.left())
			h.Set("x-ratelimit-reset-"+name, b.untilFull().Round(time.Millisecond).String())
		}
		if wait > 0 {
			setCount(h, "retry-after-ms", int(wait.Milliseconds())+1)
			return http.StatusTooManyRequests, ""
		}
		return http.StatusOK, ""
	})
}

// anthropic has buckets of 50 requests, 20,000 input tokens and 8,000 output
// tokens a minute. It rounds tokens to the nearest thousand, and is overloaded
// for one request in 50.
func anthropic() http.Handler {
	perMinute := func(limit int) *bucket { return &bucket{limit: limit, period: time.Minute} }
	requests, input, output := perMinute(50), perMinute(20_000), perMinute(8_000)
	calls := 0
	return serial(func(h http.Header, r *http.Request) (int, string) {
		if calls++; calls%50 == 0 {
			return 529, `{"type":"error","error":{"type":"overloaded_error"}}`
		}
		wait := takeAll(map[*bucket]int{requests: 1, input: tokensOf(r, "input"), output: tokensOf(r, "output")})
		describe := func(name string, limit, left int, untilFull time.Duration) {
			if name != "requests" {
				left = (left + 500) / 1000 * 1000
			}
			setCount(h, "anthropic-ratelimit-"+name+"-limit", limit)
			setCount(h, "anthropic-ratelimit-"+name+"-remaining", left)
			h.Set("anthropic-ratelimit-"+name+"-reset", time.Now().Add(untilFull).UTC().Format(time.RFC3339))
		}
		for name, b := range map[string]*bucket{"requests": requests, "input-tokens": input, "output-tokens": output} {
			describe(name, b.limit, b.left(), b.untilFull())
		}
		describe("tokens", input.limit+output.limit, input.left()+output.left(), max(input.untilFull(), output.untilFull()))
		if wait > 0 {
			setRetryAfter(h, wait)
			return http.StatusTooManyRequests, ""
		}
		return http.StatusOK, ""
	})
}

// discord has a bucket of 5 requests in 5 s for each channel, and a global limit
// of 50 a second that no field shows.
func discord() http.Handler {
	channels, global := map[string]*window{}, window{limit: 50, length: time.Second}
	return serial(func(h http.Header, r *http.Request) (int, string) {
		if global.left() == 0 {
			setRetryAfter(h, time.Until(global.end))
			h.Set("X-RateLimit-Global", "true")
			h.Set("X-RateLimit-Scope", "global")
			return http.StatusTooManyRequests, ""
		}
		global.used++
		id, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/api/v10/channels/"), "/")
		if channels[id] == nil {
			channels[id] = &window{limit: 5, length: 5 * time.Second}
		}
		channel, status := channels[id], http.StatusOK
		if channel.left() == 0 {
			status = http.StatusTooManyRequests
			setRetryAfter(h, time.Until(channel.end))
			h.Set("X-RateLimit-Scope", "user")
		} else {
			channel.used++
		}
		setCount(h, "X-RateLimit-Limit", channel.limit)
		setCount(h, "X-RateLimit-Remaining", channel.left())
		h.Set("X-RateLimit-Reset", fmt.Sprintf("%.3f", float64(channel.end.UnixMilli())/1000))
		h.Set("X-RateLimit-Reset-After", fmt.Sprintf("%.3f", time.Until(channel.end).Seconds()))
		h.Set("X-RateLimit-Bucket", "abcd1234")
		return status, ""
	})
}

// shopify has a bucket of the given size that leaks so many requests a second.
func shopify(size, perSecond int) http.Handler {
	calls := &bucket{limit: size, period: time.Duration(size/perSecond) * time.Second}
	return serial(func(h http.Header, _ *http.Request) (int, string) {
		wait := takeAll(map[*bucket]int{calls: 1})
		h.Set("X-Shopify-Shop-Api-Call-Limit", fmt.Sprintf("%d/%d", size-calls.left(), size))
		if wait > 0 {
			h.Set("Retry-After", "2.0")
			return http.StatusTooManyRequests, ""
		}
		return http.StatusOK, ""
	})
}

// hubSpot allows 100 requests in any 10 s, and 250,000 a day. It sends neither
// Reset nor Retry-After.
func hubSpot() http.Handler {
	const limit, interval, daily = 100, 10 * time.Second, 250_000
	var recent []time.Time
	today := 0
	return serial(func(h http.Header, _ *http.Request) (int, string) {
		recent = slices.DeleteFunc(recent, func(t time.Time) bool { return time.Since(t) >= interval })
		status := http.StatusTooManyRequests
		if len(recent) < limit {
			status, recent, today = http.StatusOK, append(recent, time.Now()), today+1
		}
		setCount(h, "X-HubSpot-RateLimit-Max", limit)
		setCount(h, "X-HubSpot-RateLimit-Remaining", limit-len(recent))
		setCount(h, "X-HubSpot-RateLimit-Interval-Milliseconds", int(interval.Milliseconds()))
		setCount(h, "X-HubSpot-RateLimit-Daily", daily)
		setCount(h, "X-HubSpot-RateLimit-Daily-Remaining", daily-today)
		return status, ""
	})
}
