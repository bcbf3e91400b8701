package middleware

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/ratelayer/ratelayer/middleware/internal/bodyfield"
	"github.com/ratelayer/ratelayer/middleware/internal/param"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// Everyone is a key that puts all requests in one bucket.
func Everyone(*http.Request) string { return "everyone" }

// Header returns a key that is the value of a request header. A header that is
// sent twice with different values is no key, since servers differ on which
// they take. The same holds for [BearerToken], [Query] and [Cookie].
//
// Host is in lower case and has no port. Authorization is in its usual spelling,
// so "basic  abc" gives "Basic abc". [New] refuses X-Forwarded-For and Forwarded as a
// layer's key; set [Config.ClientIP] instead.
func Header(name string) func(*http.Request) string {
	name = http.CanonicalHeaderKey(name)
	switch {
	case name == "Host": // net/http takes it out of the map
		return routeless(func(r *http.Request) string { return hostKey(r.Host) })
	case param.HoldsCredentials(name):
		return routeless(func(r *http.Request) string { return param.Key(r, param.Credentials(r, name)) })
	}
	find := func(r *http.Request) string { return param.Key(r, param.Header(r, name)) }
	if name == "X-Forwarded-For" || name == "Forwarded" || name == "X-Original-Forwarded-For" {
		return withTraits(find, keyTraits{chain: name})
	}
	return routeless(find)
}

// hostKey drops the differences that lead to the same host.
func hostKey(host string) string {
	const longest = len(":65535") + 254
	if len(host) > longest {
		return ""
	}
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// BearerToken is a key that is the token in an Authorization: Bearer header. The
// token ends at the first space.
func BearerToken(r *http.Request) string {
	return param.Key(r, param.Bearer(r))
}

// BasicUser is a key that is the user in an Authorization: Basic header.
func BasicUser(r *http.Request) string {
	return param.Key(r, param.BasicUser(r))
}

// Path is a key that is the request's path. Spellings that routers take for the same
// are the same key: it is decoded and cleaned, and has no final slash and no format, as
// [PathValue] has none.
func Path(r *http.Request) string {
	if len(r.URL.Path) > route.MaxReadPath {
		return param.Key(r, param.Value{InDoubt: true})
	}
	usual := route.UsualPath(r.URL.Path)
	if usual != r.URL.Path && route.Climbs(r.URL.Path) {
		param.Suspect(r)
	}
	return usual
}

// pathValueExists spares a program that has no use for PathValue the copy of the request.
var pathValueExists atomic.Bool

// PathValue returns a key that is a wildcard of the layer's own Routes, such as "id" in
// "/users/{id}", whichever router serves the request. The most specific pattern gives the
// value, decoded. A number has no leading zeros, and a UUID is in lower case. At the end of the
// path a value has no format such as ".json", and a number or a UUID has no extension at all.
// A value that routers would read differently is no key.
//
// It works in a layer's Key, Scope, When, Cost and LimitFor, which may then be given a copy
// of the request. Anywhere else, the value comes from [http.Request.PathValue].
func PathValue(name string) func(*http.Request) string {
	if !pathValueExists.Load() {
		pathValueExists.Store(true)
	}
	find := func(r *http.Request, routes *route.Choice) string {
		value := routes.Value(r, name)
		if route.Climbs(r.URL.Path) {
			param.Suspect(r)
		}
		return param.Key(r, value)
	}
	return withTraits(func(r *http.Request) string {
		if routes, ok := r.Context().Value(choiceKey{}).(*route.Choice); ok {
			return find(r, routes)
		}
		return route.UsualValue(r.PathValue(name), true)
	}, keyTraits{wildcards: []string{name}, bind: func(routes *route.Choice) func(*http.Request) string {
		return func(r *http.Request) string { return find(r, routes) }
	}})
}

// Query returns a key that is a parameter of the URL's query.
func Query(name string) func(*http.Request) string {
	return routeless(func(r *http.Request) string { return param.Key(r, param.Query(r, name)) })
}

// Cookie returns a key that is the value of a cookie.
func Cookie(name string) func(*http.Request) string {
	return routeless(func(r *http.Request) string { return param.Key(r, param.Cookie(r, name)) })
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

// JSONField returns a key that is a string or a whole number in a JSON body, trimmed and
// in lower case, as suits an e-mail address or a user name. Dots lead into objects, as in
// "user.email". The handler still reads the whole body.
//
// A body of another format, or without the field, has no key. Nor has one in
// which a handler might find another value, such as one with the field twice.
// A layer that asks for such a field refuses the request with status 400, or
// with 413 if the body is over 64 KiB.
func JSONField(name string) func(*http.Request) string {
	return withTraits(func(r *http.Request) string { return FieldKey(bodyfield.JSON(r, name)) }, keyTraits{caseless: true})
}

// FormField is [JSONField] for a URL-encoded or multipart form. As with
// [http.Request.FormValue], the field can be in the query instead.
func FormField(name string) func(*http.Request) string {
	return withTraits(func(r *http.Request) string { return FieldKey(bodyfield.Form(r, name)) }, keyTraits{caseless: true})
}

// FieldKey returns the key that [JSONField] and [FormField] make of a value, for
// use in a [Caller].
func FieldKey(value string) string {
	// Going through upper case catches letters such as ſ, which compare equal to
	// an ASCII letter although they are lower case already.
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, strings.TrimSpace(value))
}

// FirstOf returns a key that is the first of several to find something. One value is one
// key wherever it is found, so if one of them is a [JSONField] or a [FormField], all are
// in lower case. A key that was sent twice ends the search, and there is no key.
//
// List them in the order in which the handler looks. A caller could otherwise put a new
// value in an earlier place on each request, while the handler reads a later one.
func FirstOf(keys ...func(*http.Request) string) func(*http.Request) string {
	keys, traits := slices.Clone(keys), partsTraits(keys)
	return withTraits(func(r *http.Request) (value string) {
		for _, key := range keys {
			if !param.Surely(true, func(r *http.Request) bool { value = key(r); return value == "" }, r) {
				break
			}
		}
		if traits.caseless {
			return FieldKey(value)
		}
		return value
	}, traits)
}

// longPart is the length from which Join uses a part's digest, so that it never
// allocates in proportion to a request.
const longPart = 256

// Join returns a key made of several. It is empty if any of them is. No part
// can imitate another, as each is led by its length: "5:north3:erp".
func Join(keys ...func(*http.Request) string) func(*http.Request) string {
	keys = slices.Clone(keys)
	return withTraits(func(r *http.Request) string {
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
	}, partsTraits(keys))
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
