package route

import (
	"net/http"
	"slices"
)

// MethodIn returns the method that a valid pattern names, or "".
func MethodIn(text string) string {
	method, _, _ := split(text)
	return method
}

// Covers reports whether, under this method, a pattern with the id matches every request
// that the given pattern does. The method "" stands for all of them.
func (t *Table) Covers(id int, method, text string) bool {
	p, err := parse(text)
	if err != nil || t.Empty() {
		return false
	}
	var covered func(n *node, segments []string) bool
	covered = func(n *node, segments []string) bool {
		has := func(e ending) bool {
			return slices.ContainsFunc(n.rules[e], func(r rule) bool { return r.ids.Has(id) && (r.method == "" || covers(r.method, method)) })
		}
		switch {
		case n == nil:
			return false
		case len(segments) == 0:
			return has(p.ending) || p.ending == slash && has(subtree)
		}
		return has(subtree) || covered(n.wildcard, segments[1:]) || covered(n.literal(segments[0]), segments[1:])
	}
	return covered(t.anyHost, p.segments) || covered(t.byHost[p.host], p.segments)
}

// Passing returns the methods that a pattern's method, a list of methods to apply to and
// a list to spare all let through. It holds "" if there is no end to them.
func Passing(pattern string, methods, spared []string) []string {
	candidates := methods
	switch {
	case pattern == http.MethodGet:
		candidates = []string{http.MethodGet, http.MethodHead}
	case pattern != "":
		candidates = []string{pattern}
	case len(methods) == 0:
		return []string{""}
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(method string) bool {
		return len(methods) > 0 && !listed(method, methods) || listed(method, spared)
	})
}
