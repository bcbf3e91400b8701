package policy

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/internal/param"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// A key is what a key or scope field names, or a condition asks for.
type key struct {
	find  func(*http.Request) string // nil for the client's address, or no scope
	label string
	kind  keyKind
	// header is set if the key is all of a header such as Authorization.
	header string
	// unnamed is why no override or condition can name a value of the key, if so.
	unnamed string
	// wildcards are the names that it takes from the layer's routes.
	wildcards []string
}

// A keyKind says how a key spells its values.
type keyKind uint8

const (
	asSent keyKind = iota
	caseless
	bearerToken
	credentials
	hostName
	wholePath
	pathValue
	basicUser
)

// token is the name of a header or a cookie, by RFC 9110.
var token = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

func (r *reader) key(v value) key {
	items := v.filled().items()
	switch len(items) {
	case 0:
		return key{}
	case 1:
		return r.firstOf(items[0], items[0].text())
	}
	var parts []key
	for _, item := range items {
		part := r.firstOf(item, item.text())
		if part.find == nil {
			item.failf(`to count each key apart for each address, leave out "ip" and set per_ip: true`)
		}
		parts = append(parts, part)
	}
	joined := combine(parts, middleware.Join, " and ")
	joined.unnamed = "a key of several parts cannot be named; make one part the layer's scope"
	return joined
}

func (r *reader) scope(v value) key {
	scope := r.key(v)
	if v.present() && scope.find == nil {
		v.failf(`"ip" is not a scope; set per_ip: true`)
	}
	return scope
}

var or = regexp.MustCompile(`(?i)\s+or\s+`)

// firstOf reads a key, or several with "or" between them.
func (r *reader) firstOf(v value, text string) key {
	names := or.Split(text, -1)
	if r.Keys[text] != nil || len(names) == 1 {
		return r.namedKey(v, text)
	}
	var parts []key
	for i, name := range names {
		part := r.namedKey(v, name)
		switch {
		case i < len(names)-1 && part.always():
			v.failf(`every request has %q, so no key after it would be used; put it last`, name)
		case part.find != nil: // a request without a key is counted by address anyway
			parts = append(parts, part)
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	first := combine(parts, middleware.FirstOf, " or ")
	for _, kind := range []keyKind{bearerToken, hostName, caseless} { // the last that a part has
		if slices.ContainsFunc(parts, func(k key) bool { return k.kind == kind }) {
			first.kind = kind
		}
	}
	return first
}

func combine(parts []key, with func(...func(*http.Request) string) func(*http.Request) string, word string) (all key) {
	var finds []func(*http.Request) string
	var labels []string
	for _, part := range parts {
		finds, labels, all.wildcards = append(finds, part.find), append(labels, part.label), append(all.wildcards, part.wildcards...)
	}
	all.find, all.label = with(finds...), strings.Join(labels, word)
	return all
}

var notAJSONField = regexp.MustCompile(`^[./]|^\$\.|\.$|\.\.|\.\d+(?:\.|$)|\[\d*\]`)

func (r *reader) namedKey(v value, name string) key {
	if find := r.Keys[name]; find != nil {
		return key{find: find, label: code(name)}
	}
	kind, arg, hasArg := strings.Cut(name, ":")
	kind, arg = fold(kind), strings.TrimSpace(arg)
	switch {
	case kind == "ip" && !hasArg:
		return key{}
	case kind == "everyone" && !hasArg:
		return key{find: middleware.Everyone, label: everyoneLabel, unnamed: `"everyone" tells no callers apart, so one cannot be named`}
	case kind == "bearer" && !hasArg:
		return key{find: middleware.BearerToken, label: "bearer token", kind: bearerToken}
	case kind == "basic" && !hasArg:
		return key{find: middleware.BasicUser, label: "user of Basic credentials", kind: basicUser}
	case kind == "path" && !hasArg:
		return key{find: middleware.Path, label: "path", kind: wholePath}
	case strings.ContainsAny(arg, " \t\n,=&|+#"):
		v.failf(`a key has one name, and no value or operator; write "a or b" for the first that is found, and [a, b] for both together`)
	case kind == "json" && notAJSONField.MatchString(arg):
		v.failf(`a JSON field is names with a dot between them, as in "json:user.email"; it cannot be in a list`)
	case kind == "path" && strings.ContainsAny(arg, "{}/:."):
		v.failf(`write the wildcard's name alone, as in "path:id" for the route "/users/{id}"`)
	case kind == "path" && arg != "":
		return key{find: middleware.PathValue(arg), label: "path value " + code(arg), kind: pathValue, wildcards: []string{arg}}
	case kind == "header" && token.MatchString(arg):
		return headerKey(arg)
	case kind == "cookie" && token.MatchString(arg):
		return key{find: middleware.Cookie(arg), label: "cookie " + code(arg)}
	case kind == "query" && arg != "":
		return key{find: middleware.Query(arg), label: "query parameter " + code(arg)}
	case kind == "json" && arg != "":
		return key{find: middleware.JSONField(arg), label: "JSON field " + code(arg), kind: caseless}
	case kind == "form" && arg != "":
		return key{find: middleware.FormField(arg), label: "form field " + code(arg), kind: caseless}
	}
	v.failf("unknown key%s; it can be: %s", v.quote(name), listNames(r.Keys, "ip", "everyone", "bearer", "basic", "path",
		"path:NAME", "header:NAME", "query:NAME", "cookie:NAME", "json:FIELD", "form:FIELD", "KEY or KEY"))
	return key{find: middleware.Everyone} // so that the layer's other fields are judged as if it had one
}

func headerKey(name string) key {
	k := key{find: middleware.Header(name), label: "header " + code(name)}
	switch name = http.CanonicalHeaderKey(name); {
	case name == "Host":
		k.kind = hostName
	case param.HoldsCredentials(name):
		k.kind, k.header = credentials, name
	}
	return k
}

var (
	// placeholder is what a deployment's template leaves when it has not been filled in.
	placeholder = regexp.MustCompile(`\$\{.*\}|\{\{.*\}\}|<%.*%>|^\$\(\w+\)$|^\$[A-Z][A-Z\d_]{2,}$`)
	hostSyntax  = regexp.MustCompile(`^(?:\*\.)?[^*/@\s]+$`)
)

// spell returns a value that v names as the key's function would give it, and reports one
// that the function never could. A host may start with "*.". No message quotes the value.
func (k key) spell(v value, text string) string {
	switch {
	case k.unnamed != "":
		v.failf("%s", k.unnamed)
	case placeholder.MatchString(text):
		v.failf("this is a variable, and the file expands none; write the value, or name a secret one by its sha256")
	case k.kind != hostName && text != "*/*" && strings.Trim(text, "*") != text:
		v.failf("only a host can be named by wildcard; write the whole value")
	}
	switch k.kind {
	case asSent:
	case caseless:
		return middleware.FieldKey(text)
	case bearerToken:
		if strings.ContainsAny(text, " \t\n") {
			v.failf(`write the token alone, without "Bearer" or a space`)
		}
	case credentials:
		return param.UsualSpelling(text)
	case hostName:
		if !hostSyntax.MatchString(text) {
			v.failf(`write a host alone, such as "api.example.com", or "*.example.com" for all under a domain`)
		}
		if strings.Count(text, ":") > 1 && text[0] != '[' { // an IPv6 address, which has no port
			return strings.ToLower(text)
		}
		return middleware.Header("Host")(&http.Request{Host: text})
	case wholePath:
		if !strings.HasPrefix(text, "/") || strings.ContainsAny(text, "{*?") {
			v.failf(`write one whole path, such as "/search"; patterns go in routes`)
		}
		return route.UsualPath(text)
	case pathValue:
		if strings.Contains(text, "/") {
			return route.UsualPath(text)[1:]
		}
		return route.UsualValue(text, true)
	case basicUser:
		if strings.Contains(text, ":") {
			v.failf("write the user alone, without a password")
		}
	}
	return text
}

// identity is the same for keys that read the same thing.
func (k key) identity() string {
	if strings.HasPrefix(k.label, "header ") {
		return strings.ToLower(k.label)
	}
	return k.label
}

// always reports that every request has the key.
func (k key) always() bool { return k.find == nil || k.kind == wholePath || k.label == everyoneLabel }

const everyoneLabel = "all callers together"

// domainOf returns ".example.com" for a host that is written as "*.example.com".
func (k key) domainOf(spelled string) (domain string, ok bool) {
	return strings.TrimPrefix(spelled, "*"), k.kind == hostName && strings.HasPrefix(spelled, "*.")
}
