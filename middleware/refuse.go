package middleware

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/ratelayer/ratelayer/headers"
)

// A RefuseFunc answers a refused request, normally with d.Status. The rate
// limit headers and Cache-Control: no-store are set already. The decision is
// valid only during the call.
type RefuseFunc func(w http.ResponseWriter, r *http.Request, d *Decision)

func refuse(w http.ResponseWriter, r *http.Request, d *Decision, answer RefuseFunc) {
	if d.Status != http.StatusTooManyRequests {
		headers.Remove(w.Header()) // no quota would help
		w.Header().Set("Cache-Control", "no-store")
	}
	answer(w, r, d)
}

func refuseJSON(w http.ResponseWriter, _ *http.Request, d *Decision) {
	body := `{"error":"rate_limited","message":"Too many requests. Wait, and then try again."}` + "\n"
	switch {
	case d.Status == http.StatusBadRequest:
		body = `{"error":"missing_key","message":"The request does not say whom it is for."}` + "\n"
	case d.Status == http.StatusServiceUnavailable:
		body = `{"error":"unavailable","message":"The rate limit could not be checked. Try again shortly."}` + "\n"
	case d.RetryAfter == 0:
		body = `{"error":"rate_limited","message":"The request costs more than the limit allows."}` + "\n"
	}
	w.Header()["Content-Type"] = []string{"application/json"}
	w.WriteHeader(d.Status)
	_, _ = io.WriteString(w, body) // it fails only when the caller has gone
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
				problem.Violated = append(problem.Violated, l.Name)
			}
		}
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(d.Status)
	_ = json.NewEncoder(w).Encode(problem) // it fails only when the caller has gone
}
