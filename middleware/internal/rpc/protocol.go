// Package rpc answers gRPC, gRPC-Web and Connect calls with an error that their
// clients understand. To those clients a plain 429 means "unavailable", which
// they may retry at once.
package rpc

import (
	"net/http"
	"strings"
)

// A Protocol is a way to make calls over HTTP.
type Protocol uint8

// The protocols. None is plain HTTP.
const (
	None Protocol = iota
	GRPC
	GRPCWeb
	GRPCWebText
	ConnectStream
	ConnectUnary
)

// mediaTypes are those of the protocols that have their own. A codec can follow
// one, as in application/grpc+json.
var mediaTypes = [...]string{
	GRPC:          "application/grpc",
	GRPCWeb:       "application/grpc-web",
	GRPCWebText:   "application/grpc-web-text",
	ConnectStream: "application/connect",
}

// ProtocolOf returns the protocol that r speaks.
//
// A unary Connect call looks like any other request but for its version marker.
// A call that leaves the marker out is taken for plain HTTP.
func ProtocolOf(r *http.Request) Protocol {
	switch r.Method {
	case http.MethodGet:
		if query := r.URL.RawQuery; query != "" && isConnectQuery(query) {
			return ConnectUnary
		}
	case http.MethodPost:
		mediaType, _ := contentType(r)
		for p := GRPC; p <= ConnectStream; p++ {
			if len(mediaType) == len(mediaTypes[p]) && strings.EqualFold(mediaType, mediaTypes[p]) {
				return p
			}
		}
		if first(r.Header["Connect-Protocol-Version"]) == "1" {
			return ConnectUnary
		}
	}
	return None
}

// isConnectQuery also asks for the encoding, which Connect requires, because a
// plain API may well have a parameter named connect.
func isConnectQuery(query string) bool {
	if !strings.Contains(query, "connect=v1") {
		return false
	}
	var hasVersion, hasEncoding bool
	for parameter := range strings.SplitSeq(query, "&") {
		hasVersion = hasVersion || parameter == "connect=v1"
		hasEncoding = hasEncoding || strings.HasPrefix(parameter, "encoding=")
	}
	return hasVersion && hasEncoding
}

// contentType splits "application/grpc+json; charset=utf-8" into
// "application/grpc" and "json".
func contentType(r *http.Request) (mediaType, codec string) {
	value, _, _ := strings.Cut(first(r.Header["Content-Type"]), ";")
	mediaType, codec, _ = strings.Cut(strings.TrimSpace(value), "+")
	return mediaType, codec
}

// responseType repeats the request's codec, since clients reject a response in
// another. The codec is the caller's text, so only a short name is repeated.
func (p Protocol) responseType(r *http.Request) string {
	_, codec := contentType(r)
	switch {
	case isCodecName(codec):
		return mediaTypes[p] + "+" + codec
	case p == ConnectStream: // Connect has no default codec.
		return mediaTypes[p] + "+proto"
	}
	return mediaTypes[p]
}

func isCodecName(s string) bool {
	const (
		maxLength = 64
		alphabet  = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.+"
	)
	return s != "" && len(s) <= maxLength && strings.Trim(s, alphabet) == ""
}

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}
