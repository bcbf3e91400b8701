package client

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// Credential is the default [Config.Group]. It joins the headers and query
// parameters whose names mark them as credentials, in any case: Authorization,
// and names that end in "key", "token" or "secret" and have a word such as
// "api", "auth" or "access", as X-Auth-Token and api_key do. The result is a
// secret.
func Credential(r *http.Request) string {
	var joined string
	add := func(value string) {
		if joined != "" {
			joined += "\n"
		}
		joined += value
	}
	type field struct {
		name   string
		values []string
	}
	fields := make([]field, 0, 4)
	for name, values := range r.Header {
		if namesCredential(name) {
			fields = append(fields, field{name, values})
		}
	}
	if len(fields) > 1 { // a map has no order of its own
		slices.SortFunc(fields, func(a, b field) int {
			return cmp.Or(len(b.name)-len(a.name), strings.Compare(strings.ToLower(a.name), strings.ToLower(b.name)))
		})
	}
	for _, f := range fields {
		for _, value := range f.values {
			add(value)
		}
	}
	for query := r.URL.RawQuery; query != ""; {
		var pair string
		pair, query, _ = strings.Cut(query, "&")
		if name, value, _ := strings.Cut(pair, "="); namesCredential(name) {
			add(value)
		}
	}
	return joined
}

// An ending alone does not make a credential. Idempotency-Key and page_token
// change with each request, and would put every request in a group of its own.
var (
	credentialEndings = []string{"key", "token", "secret"}
	credentialWords   = []string{"api", "auth", "access", "private", "subscription", "app", "account", "session", "secret", "security", "server", "service", "user", "vault"}
	credentialNames   = []string{"x-token", "x-auth", "x-authorization", "authorization"}
)

func namesCredential(name string) bool {
	if name == "Authorization" {
		return true
	}
	if len(name) < len("apikey") {
		return false
	}
	endsIn := func(end string) bool {
		return len(name) >= len(end) && strings.EqualFold(name[len(name)-len(end):], end)
	}
	hasWord := func(word string) bool {
		for i := range len(name) - len(word) + 1 {
			if strings.EqualFold(name[i:i+len(word)], word) {
				return true
			}
		}
		return false
	}
	return slices.ContainsFunc(credentialNames, endsIn) ||
		slices.ContainsFunc(credentialEndings, endsIn) && slices.ContainsFunc(credentialWords, hasWord)
}
