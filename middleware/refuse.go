package middleware

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/ratelayer/ratelayer/middleware/internal/rpc"
)

// A RefuseFunc answers a refused request, normally with d.Status. The rate
// limit headers and Cache-Control: no-store are set already. The decision is
// valid only during the call.
type RefuseFunc func(w http.ResponseWriter, r *http.Request, d *Decision)

// A reason is why a request is refused.
type reason struct {
	status  int
	message string
	body    string // of the default answer to plain HTTP
}

func newReason(status int, code, message string) *reason {
	return &reason{status, message, `{"error":"` + code + `","message":"` + message + `"}` + "\n"}
}

var (
	overLimit   = newReason(http.StatusTooManyRequests, "rate_limited", "Too many requests. Wait, and then try again.")
	zeroLimit   = newReason(http.StatusTooManyRequests, "rate_limited", "The limit allows no requests.")
	tooCostly   = newReason(http.StatusTooManyRequests, "rate_limited", "The request costs more than the limit allows.")
	unknownCost = newReason(http.StatusTooManyRequests, "rate_limited", "The request does not say what it costs.")
	missingKey  = newReason(http.StatusBadRequest, "missing_key", "The request does not say whom it is for.")
	unclearBody = newReason(http.StatusBadRequest, "unclear_body", "The body is malformed or compressed, or can be read in more than one way.")
	bodyTooLong = newReason(http.StatusRequestEntityTooLarge, "body_too_large", "The body is over 64 KiB.")
	unavailable = newReason(http.StatusServiceUnavailable, "unavailable", "The rate limit could not be checked. Try again shortly.")
)

// refuseByDefault is the default [RefuseFunc]. It answers gRPC, gRPC-Web and Connect
// calls in their own protocol, and all else with a small JSON body.
func refuseByDefault(w http.ResponseWriter, r *http.Request, d *Decision) {
	if protocol := rpc.ProtocolOf(r); protocol != rpc.None {
		rpcError(w.Header(), d).Write(w, r, protocol)
		return
	}
	w.Header()["Content-Type"] = takeJSONType()
	w.WriteHeader(d.Status)
	_, _ = io.WriteString(w, d.reason.body) // it fails only when the caller has gone
}

// jsonTypes holds blocks of Content-Type values that have not been handed out. Allocating
// each on its own is a measurable part of a refusal's time.
var jsonTypes = sync.Pool{New: func() any { return new([]string) }}

// takeJSONType returns a value that no other response has, since a handler may change it.
func takeJSONType() []string {
	block := jsonTypes.Get().(*[]string)
	if len(*block) == 0 {
		*block = slices.Repeat([]string{"application/json"}, 32)
	}
	last := len(*block) - 1
	value := slices.Clip((*block)[last:])
	*block = (*block)[:last]
	jsonTypes.Put(block)
	return value
}

// rpcError takes the wait from Retry-After and not from the decision, because
// only the field has been raised to Headers.MinRetryAfter.
func rpcError(h http.Header, d *Decision) rpc.Error {
	e := rpc.Error{Code: rpc.CodeOf(d.Status), Message: d.reason.message}
	if seconds, err := strconv.ParseUint(h.Get("Retry-After"), 10, 64); err == nil {
		e.WaitSeconds = seconds
	} else {
		// Nobody knows when a store will be back, so the client picks that wait.
		e.Final = d.reason != overLimit && d.reason != unavailable
	}
	return e
}

// ProblemDetails is a [RefuseFunc] that answers with RFC 9457 problem details.
// A 429 has the IETF's quota-exceeded type, and names the refusing layers.
func ProblemDetails(w http.ResponseWriter, _ *http.Request, d *Decision) {
	problem := struct {
		Type     string   `json:"type"`
		Title    string   `json:"title"`
		Status   int      `json:"status"`
		Violated []string `json:"violated-policies,omitempty"`
	}{Type: "about:blank", Title: http.StatusText(d.Status), Status: d.Status}
	if d.Status == http.StatusTooManyRequests {
		problem.Type, problem.Title = "https://iana.org/assignments/http-problem-types#quota-exceeded", "Quota exceeded"
		for i := range d.Layers {
			if l := &d.Layers[i]; l.Refused() {
				problem.Violated = slices.Compact(append(problem.Violated, l.Name)) // a layer can refuse on two routes
			}
		}
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(d.Status)
	_ = json.NewEncoder(w).Encode(problem) // it fails only when the caller has gone
}
