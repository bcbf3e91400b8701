package client

import (
	"net/http"
	"slices"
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
	// A Header that is written as a literal has keys that are not canonical.
	var fields [3][]string
	for name, values := range r.Header {
		if i := indexFold(name, "Authorization", "X-API-Key", "API-Key"); i >= 0 {
			fields[i] = values
		}
	}
	for _, values := range fields {
		for _, value := range values {
			add(value)
		}
	}
	for pair := range strings.SplitSeq(r.URL.RawQuery, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if indexFold(name, "apikey", "api_key", "api-key", "access_token") >= 0 {
			add(value)
		}
	}
	return joined
}

func indexFold(name string, known ...string) int {
	return slices.IndexFunc(known, func(k string) bool { return len(name) == len(k) && strings.EqualFold(name, k) })
}
