package client

import (
	"net/http"
	"strings"
)

// Credential is the default [Config.Group]. It joins the request's
// Authorization, X-API-Key and API-Key headers and its apikey, api_key, api-key
// and access_token query parameters, in any case. The result is a secret.
func Credential(r *http.Request) string {
	var joined string
	add := func(value string) {
		if joined != "" {
			joined += "\n"
		}
		joined += value
	}
	for _, name := range [...]string{"Authorization", "X-Api-Key", "Api-Key"} {
		for _, value := range r.Header[name] {
			add(value)
		}
	}
	for pair := range strings.SplitSeq(r.URL.RawQuery, "&") {
		name, value, _ := strings.Cut(pair, "=")
		for _, known := range [...]string{"apikey", "api_key", "api-key", "access_token"} {
			if len(name) == len(known) && strings.EqualFold(name, known) {
				add(value)
			}
		}
	}
	return joined
}
