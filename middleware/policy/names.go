package policy

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/internal/param"
)

// A key is what a key or scope field names.
type key struct {
	find  func(*http.Request) string // nil for the client's address, or no scope
	label string
	// caseless marks a key that find puts in lower case, and bearer a bearer token.
	caseless, bearer bool
	credentials      string // the header, if the key is all of one such as Authorization
	unnamed          string // why no override can name a value of the key, if so
}

// token is the name of a header or a cookie, by RFC 9110.
var token = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

func (r *reader) key(v value) key {
	items := v.filled().items()
	switch len(items) {
	case 0:
		return key{}
	case 1:
		return r.namedKey(items[0], items[0].text())
	}
	var parts []func(*http.Request) string
	var labels []string
	for _, item := range items {
		part := r.namedKey(item, item.text())
		if part.find == nil {
			item.failf(`to count each key apart for each address, leave out "ip" and set per_ip: true`)
		}
		parts, labels = append(parts, part.find), append(labels, part.label)
	}
	return key{
		find: middleware.Join(parts...), label: strings.Join(labels, " and "),
		unnamed: "a key of several parts cannot be named; make one part the layer's scope",
	}
}

func (r *reader) scope(v value) key {
	scope := r.key(v)
	if v.present() && scope.find == nil {
		v.failf(`"ip" is not a scope; set per_ip: true`)
	}
	return scope
}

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
		return key{find: middleware.Everyone, label: "all callers together", unnamed: `"everyone" tells no callers apart, so one cannot be named`}
	case kind == "bearer" && !hasArg:
		return key{find: middleware.BearerToken, label: "bearer token", bearer: true}
	case strings.ContainsAny(arg, " \t\n,=&|+#"):
		v.failf("a key has one name, and no value or operator; join keys in a list, and register anything else in code")
	case kind == "json" && strings.Contains(arg, "."):
		v.failf("json:FIELD reads a top-level field; for a nested one, register a key in code")
	case kind == "header" && token.MatchString(arg):
		k := key{find: middleware.Header(arg), label: "header " + code(arg), caseless: strings.EqualFold(arg, "Host")}
		if name := http.CanonicalHeaderKey(arg); param.HoldsCredentials(name) {
			k.credentials = name
		}
		return k
	case kind == "cookie" && token.MatchString(arg):
		return key{find: middleware.Cookie(arg), label: "cookie " + code(arg)}
	case kind == "query" && arg != "":
		return key{find: middleware.Query(arg), label: "query parameter " + code(arg)}
	case kind == "json" && arg != "":
		return key{find: middleware.JSONField(arg), label: "JSON field " + code(arg), caseless: true}
	case kind == "form" && arg != "":
		return key{find: middleware.FormField(arg), label: "form field " + code(arg), caseless: true}
	}
	v.failf("unknown key%s; it can be: %s", quoteName(name),
		listNames(r.Keys, "ip", "everyone", "bearer", "header:NAME", "query:NAME", "cookie:NAME", "json:FIELD", "form:FIELD"))
	return key{find: middleware.Everyone} // so that the layer's other fields are judged as if it had one
}

func (r *reader) condition(v value, text string) func(*http.Request) bool {
	if holds := r.Conditions[text]; holds != nil || text == "" {
		return holds
	}
	word, rest, ok := strings.Cut(text, " ")
	if !ok || !strings.EqualFold(word, "not") {
		return r.plainCondition(v, text)
	}
	holds := r.plainCondition(v, strings.TrimSpace(rest))
	return func(req *http.Request) bool { return !holds(req) }
}

func (r *reader) plainCondition(v value, text string) func(*http.Request) bool {
	word, name, _ := strings.Cut(text, " ")
	if r.Conditions[text] != nil || !strings.EqualFold(word, "has") {
		return lookUp(v, text, "condition", r.Conditions, "has KEY", "not CONDITION")
	}
	find := r.namedKey(v, strings.TrimSpace(name)).find
	if find == nil {
		v.failf("every request has an address")
	}
	return func(req *http.Request) bool { return find(req) != "" }
}

func (r *reader) cost(v value) func(*http.Request) int {
	text := v.text()
	if text == "" || r.Costs[text] != nil || !strings.ContainsAny(text[:1], "+-.0123456789") {
		return registered(v, "cost", r.Costs, "a whole number")
	}
	cost := v.number()
	if cost < 0 || int64(cost) > limiter.MaxWindowCount {
		v.failf("%d is not between 0 and %d", cost, int64(limiter.MaxWindowCount))
	}
	return func(*http.Request) int { return cost }
}

// registered returns the function that v names, or nil if v is absent.
func registered[F any](v value, what string, named map[string]F, builtIn ...string) F {
	return lookUp(v, v.text(), what, named, builtIn...)
}

func lookUp[F any](v value, name, what string, named map[string]F, builtIn ...string) F {
	f, ok := named[name]
	switch {
	case ok || name == "":
	case len(named)+len(builtIn) == 0:
		v.failf("unknown %s%s; the program has registered none", what, quoteName(name))
	default:
		v.failf("unknown %s%s; it can be: %s", what, quoteName(name), listNames(named, builtIn...))
	}
	return f
}

// nameLike is what an unknown name must look like to be quoted. Anything else
// may be a caller's key, in the wrong field or at the wrong indentation.
var nameLike = regexp.MustCompile(`^[\pL_ :.-]{1,32}\d?$`)

func quoteName(name string) string {
	if !nameLike.MatchString(name) {
		return ""
	}
	return " " + strconv.Quote(name)
}
