package middleware

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/textproto"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ratelayer/ratelayer/middleware/internal/bodyfield"
)

// Everyone is a key that puts all requests in one bucket.
func Everyone(*http.Request) string { return "everyone" }

// Header returns a key that is the first value of a request header.
func Header(name string) func(*http.Request) string {
	name = http.CanonicalHeaderKey(name)
	if name == "Host" { // net/http takes it out of the map
		return func(r *http.Request) string { return hostKey(r.Host) }
	}
	return func(r *http.Request) string {
		if values := r.Header[name]; len(values) > 0 {
			return values[0]
		}
		return ""
	}
}

// hostKey drops the differences that lead to the same host.
func hostKey(host string) string {
	const longest = len(":65535") + 254
	if len(host) > longest {
		return ""
	}
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// BearerToken is a key that is the token in an Authorization: Bearer header.
func BearerToken(r *http.Request) string {
	const scheme = "Bearer"
	values := r.Header["Authorization"]
	if len(values) == 0 || len(values[0]) <= len(scheme) {
		return ""
	}
	name, token := values[0][:len(scheme)], values[0][len(scheme):]
	if token[0] > ' ' || name != scheme && !strings.EqualFold(name, scheme) {
		return ""
	}
	return strings.TrimSpace(token)
}

// Query returns a key that is r.URL.Query().Get(name), without parsing the rest.
func Query(name string) func(*http.Request) string {
	return func(r *http.Request) string { return queryValue(r.URL.RawQuery, name) }
}

func queryValue(query, name string) string {
	for pair := range strings.SplitSeq(query, "&") {
		key, value, _ := strings.Cut(pair, "=")
		if !escapes(key, name) || strings.Contains(pair, ";") {
			continue
		}
		if value, err := url.QueryUnescape(value); err == nil {
			return value
		}
	}
	return ""
}

// escapes reports whether text is name, query-escaped in any way.
func escapes(text, name string) bool {
	if len(text) < len(name) || len(text) > 3*len(name) || text == "" {
		return false
	}
	unescaped, err := url.QueryUnescape(text)
	return err == nil && unescaped == name
}

// Cookie returns a key that is the value of r.Cookie(name), without parsing the rest.
func Cookie(name string) func(*http.Request) string {
	return func(r *http.Request) string { return cookieValue(r.Header["Cookie"], name) }
}

func cookieValue(lines []string, name string) string {
	invalid := func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }
	for _, line := range lines {
		for pair := range strings.SplitSeq(line, ";") {
			key, value, _ := strings.Cut(textproto.TrimString(pair), "=")
			if textproto.TrimString(key) != name {
				continue
			}
			if len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
				value = value[1 : len(value)-1]
			}
			if !strings.ContainsFunc(value, invalid) {
				return value
			}
		}
	}
	return ""
}

// ContextValue returns a key that is a value in the request's context: a string,
// an integer or a [fmt.Stringer]. Any other value is no key.
func ContextValue(key any) func(*http.Request) string {
	return func(r *http.Request) string {
		value := r.Context().Value(key)
		switch v := reflect.ValueOf(value); {
		case v.Kind() == reflect.String:
			return v.String()
		case v.CanInt():
			return strconv.FormatInt(v.Int(), 10)
		case v.CanUint():
			return strconv.FormatUint(v.Uint(), 10)
		case v.Kind() == reflect.Pointer && v.IsNil():
			return ""
		}
		if stringer, ok := value.(fmt.Stringer); ok {
			return stringer.String()
		}
		return ""
	}
}

// JSONField returns a key that is a top-level string field of a JSON body,
// trimmed and in lower case, as suits an e-mail address or a user name. The
// handler still reads the whole body.
//
// A body over 64 KiB has no key, nor has one that a handler could read in
// another way, such as one with the field twice. See [Layer.RequireKey].
func JSONField(name string) func(*http.Request) string {
	return func(r *http.Request) string { return FieldKey(bodyfield.JSON(r, name)) }
}

// FormField is [JSONField] for a URL-encoded or multipart form.
func FormField(name string) func(*http.Request) string {
	return func(r *http.Request) string { return FieldKey(bodyfield.Form(r, name)) }
}

// FieldKey returns the key that [JSONField] and [FormField] make of a value, for
// use in a [Caller].
func FieldKey(value string) string {
	// Going through upper case catches letters such as ſ, which compare equal to
	// an ASCII letter although they are lower case already.
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, strings.TrimSpace(value))
}

// longPart is the length from which Join uses a part's digest, so that it never
// allocates in proportion to a request.
const longPart = 256

// Join returns a key made of several. It is empty if any of them is. No part
// can imitate another, as each is led by its length: "5:north3:erp".
func Join(keys ...func(*http.Request) string) func(*http.Request) string {
	keys = slices.Clone(keys)
	return func(r *http.Request) string {
		joined := make([]byte, 0, longPart)
		for _, key := range keys {
			part := key(r)
			if part == "" {
				return ""
			}
			joined = append(strconv.AppendInt(joined, int64(len(part)), 10), ':')
			if len(part) >= longPart {
				part = digest(part)
			}
			joined = append(joined, part...)
		}
		return string(joined)
	}
}

func digest(s string) string {
	h := sha256.New()
	var chunk [1024]byte
	for len(s) > 0 {
		n := copy(chunk[:], s)
		h.Write(chunk[:n])
		s = s[n:]
	}
	return hex.EncodeToString(h.Sum(nil))
}
