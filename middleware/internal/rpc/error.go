package rpc

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A Code is a kind of error, in the spelling of each protocol.
type Code struct {
	number uint64 // in gRPC
	name   string // in Connect
	status int    // of a unary Connect response
}

// CodeOf returns the code for the HTTP status of a refusal.
func CodeOf(status int) Code {
	switch status {
	case http.StatusBadRequest:
		return Code{3, "invalid_argument", http.StatusBadRequest}
	case http.StatusServiceUnavailable:
		return Code{14, "unavailable", http.StatusServiceUnavailable}
	}
	return Code{8, "resource_exhausted", http.StatusTooManyRequests}
}

// An Error is the whole answer to a call.
type Error struct {
	Code    Code
	Message string
	// WaitSeconds is how long the client should wait. 0 names no wait.
	WaitSeconds uint64
	// Final reports that the same call would fail again, however late.
	Final bool
}

// Write answers r in protocol p, which must not be None.
func (e Error) Write(w http.ResponseWriter, r *http.Request, p Protocol) {
	switch p {
	case ConnectUnary:
		e.writeConnectUnary(w)
	case ConnectStream:
		e.writeConnectStream(w, p.responseType(r))
	default:
		e.writeGRPC(w, p.responseType(r))
	}
}

// writeGRPC sends what gRPC calls a trailers-only response: the status is among
// the headers, and there is no body. Clients apply their retry policy to no
// other kind. It serves gRPC-Web too, whose text form encodes only the body.
//
// https://github.com/grpc/grpc/blob/master/doc/PROTOCOL-WEB.md
func (e Error) writeGRPC(w http.ResponseWriter, contentType string) {
	h, values := w.Header(), make([]string, 0, 5) // one allocation serves all the fields
	set := func(name, value string) {
		values = append(values, value)
		h[name] = slices.Clip(values[len(values)-1:])
	}
	set("Content-Type", contentType)
	set("Grpc-Status", strconv.FormatUint(e.Code.number, 10))
	set("Grpc-Message", url.PathEscape(e.Message))
	switch {
	case e.Final:
		set("Grpc-Retry-Pushback-Ms", "-1") // A negative wait stops the client's retries.
	case e.WaitSeconds > 0:
		set("Grpc-Retry-Pushback-Ms", strconv.FormatUint(e.WaitSeconds*1000, 10))
		set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(e.appendStatus(make([]byte, 0, 256))))
	}
	w.WriteHeader(http.StatusOK)
}

func (e Error) writeConnectUnary(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.Code.status)
	_ = json.NewEncoder(w).Encode(e.connectError()) // It fails only when the caller has gone.
}

// writeConnectStream sends a stream whose only message is the one that ends it.
func (e Error) writeConnectStream(w http.ResponseWriter, contentType string) {
	const endOfStream = 0b10
	message, _ := json.Marshal(map[string]connectError{"error": e.connectError()}) // Strings always encode.
	envelope := binary.BigEndian.AppendUint32([]byte{endOfStream}, uint32(len(message)))

	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(http.StatusOK)
	_, _ = w.Write(append(envelope, message...)) // It fails only when the caller has gone.
}

// A connectError is an error as https://connectrpc.com/docs/protocol spells it.
type connectError struct {
	Code    string          `json:"code"`
	Message string          `json:"message"`
	Details []connectDetail `json:"details,omitempty"`
}

type connectDetail struct {
	Type  string `json:"type"`
	Value string `json:"value"`
}

func (e Error) connectError() connectError {
	c := connectError{Code: e.Code.name, Message: e.Message}
	if e.WaitSeconds > 0 {
		c.Details = []connectDetail{{retryInfoType, base64.RawStdEncoding.EncodeToString(e.appendRetryInfo(nil))}}
	}
	return c
}

// IsRefusal reports whether a response with status 200 and the header h refuses
// a call for want of quota, as [Error.Write] would.
func IsRefusal(h http.Header) bool {
	return first(h["Grpc-Status"]) == "8" ||
		h["Retry-After"] != nil && strings.HasPrefix(first(h["Content-Type"]), mediaTypes[ConnectStream])
}
