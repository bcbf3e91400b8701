package policy

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

func (r *reader) cost(v value) func(*http.Request) int {
	text := v.text()
	if text == "" || r.Costs[text] != nil || !strings.ContainsAny(text[:1], "+-.0123456789") {
		return registered(v, "cost", r.Costs, "a whole number")
	}
	cost := v.number()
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
		v.failf("unknown %s%s; the program has registered none", what, v.quote(name))
	default:
		v.failf("unknown %s%s; it can be: %s", what, v.quote(name), listNames(named, builtIn...))
	}
	return f
}

// nameLike is what an unknown name must look like to be quoted. Anything else
// may be a caller's key, in the wrong field or at the wrong indentation.
var nameLike = regexp.MustCompile(`^(?:[\p{Ll} :.-]|\p{Lu}){1,32}\d?$|^\p{Ll}{1,12}(?:_\p{Ll}{1,12}){1,2}$`)

// quote returns an unknown name for a message, or "" if that would not be safe. Once there
// have been overrides, any name may be one of their keys that has lost its place.
func (v value) quote(name string) string {
	if v.report.sawOverrides || !nameLike.MatchString(name) {
		return ""
	}
	return " " + strconv.Quote(name)
}
