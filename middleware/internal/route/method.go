package route

import (
	"net/http"
	"slices"
	"strings"

	"github.com/ratelayer/ratelayer/middleware/internal/param"
)

// Many frameworks let a request name the method that it is to be served as.
// That is a second reading of its method, beside the one that it was sent with.

var overrideHeaders = [...]string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// anyMethod is the override of a request that names several methods. No pattern
// has it as its method.
const anyMethod = "*"

// methodOverride returns the other method that r may be served as, or "".
func methodOverride(r *http.Request) string {
	const longestMethod = 32
	var named param.Value
	add := func(method string) {
		if len(method) > longestMethod || strings.Contains(method, ",") {
			named.AddDoubtful()
		} else if method = strings.TrimSpace(method); method != "" {
			named.Add(strings.ToUpper(method))
		}
	}
	for _, name := range overrideHeaders {
		for _, line := range r.Header[name] {
			add(line)
		}
	}
	inQuery := param.Query(r, "_method")
	if add(inQuery.Text()); named.InDoubt || inQuery.InDoubt {
		return anyMethod
	}
	return named.Text()
}

// covers reports whether a pattern's method matches a request's.
func covers(pattern, method string) bool {
	return pattern == method || pattern == http.MethodGet && method == http.MethodHead
}

// Methods is a list of methods, in which GET covers HEAD.
type Methods []string

func (list Methods) has(method string) bool {
	return slices.ContainsFunc(list, func(each string) bool { return covers(each, method) })
}

// MatchAny reports whether any reading of r's method is in the list.
func (list Methods) MatchAny(r *http.Request) bool {
	if list.has(r.Method) {
		return true
	}
	override := methodOverride(r)
	return override == anyMethod || list.has(override)
}

// MatchEvery reports whether every reading of r's method is in the list.
func (list Methods) MatchEvery(r *http.Request) bool {
	if !list.has(r.Method) {
		return false
	}
	override := methodOverride(r)
	return override == "" || list.has(override)
}
