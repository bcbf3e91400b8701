// Package param finds a named value in a request's headers, query or cookies.
//
// A caller can send a name twice, and servers differ on which value they take.
// If the limiter took the first and the application the last, the caller could
// have a new counter for each request. So a value that is in doubt is no key.
package param

import (
	"net/http"
	"net/textproto"
	"net/url"
	"strings"
)

// A Value is what a request says under one name.
type Value struct {
	// Count is how often the name appears.
	Count int
	// InDoubt reports that two servers could find different values.
	InDoubt bool
	text    string
}

// Text returns the value, or "" if it is missing or in doubt.
func (v Value) Text() string {
	if v.InDoubt {
		return ""
	}
	return v.text
}

// Add records one more appearance of the name.
func (v *Value) Add(text string) {
	v.InDoubt = v.InDoubt || v.Count > 0 && text != v.text
	v.Count, v.text = v.Count+1, text
}

// AddDoubtful records an appearance whose value depends on who reads it.
func (v *Value) AddDoubtful() { v.Count, v.InDoubt = v.Count+1, true }

// Header returns the header whose canonical name is given.
func Header(r *http.Request, name string) (v Value) {
	for _, line := range r.Header[name] {
		v.Add(line)
	}
	return v
}

// Query returns a parameter of the query.
func Query(r *http.Request, name string) Value {
	return pairs(r.URL.RawQuery, name, false)
}

// Field returns a field of URL-encoded text. It ignores the case of names, as
// form binders do.
func Field(text, name string) Value {
	return pairs(text, name, true)
}

// maxPairs bounds the work that a caller's text can cause. It is also the most
// that net/url reads.
const maxPairs = 10_000

func pairs(text, name string, ignoreCase bool) (v Value) {
	if strings.Count(text, "&")+strings.Count(text, ";") >= maxPairs {
		v.AddDoubtful()
	}
	for text != "" && !v.InDoubt {
		var pair string
		pair, text, _ = strings.Cut(text, "&")
		// net/http drops a pair with a semicolon, which other parsers split or keep.
		for piece := range strings.SplitSeq(pair, ";") {
			key, escaped, _ := strings.Cut(piece, "=")
			if !spells(key, name, ignoreCase) {
				continue
			}
			if value, err := url.QueryUnescape(escaped); err == nil && len(piece) == len(pair) {
				v.Add(value)
			} else {
				v.AddDoubtful()
			}
		}
	}
	return v
}

// spells reports whether key is name, query-escaped in any way.
func spells(key, name string, ignoreCase bool) bool {
	// A letter can fold to one of three bytes, and each byte can be escaped.
	if key == "" || len(key) > 9*len(name) || !ignoreCase && len(key) < len(name) {
		return false
	}
	key, err := url.QueryUnescape(key)
	return err == nil && (key == name || ignoreCase && strings.EqualFold(key, name))
}

// Cookie returns a cookie.
func Cookie(r *http.Request, name string) (v Value) {
	// net/http drops a cookie with such a character, and other servers keep it.
	invalid := func(c rune) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' }
	for _, line := range r.Header["Cookie"] {
		for pair := range strings.SplitSeq(line, ";") {
			key, value, _ := strings.Cut(textproto.TrimString(pair), "=")
			if textproto.TrimString(key) != name {
				continue
			}
			if len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
				value = value[1 : len(value)-1]
			}
			if strings.ContainsFunc(value, invalid) {
				v.AddDoubtful()
			} else {
				v.Add(value)
			}
		}
	}
	return v
}
