package route

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A node holds the patterns that start with the segments that lead to it.
type node struct {
	edges    []edge
	literals map[string]*node // the same children, once they are too many to compare
	longest  int              // the length of the longest literal
	wildcard *node
	rules    [endings][]rule
}

type edge struct {
	literal string
	child   *node
}

// fewEdges is the most children that are compared one by one.
const fewEdges = 8

// A rule is the ids of the patterns that share a path and a method.
type rule struct {
	method string // empty for any
	ids    Set
}

func (n *node) insert(p pattern, id int) {
	for _, segment := range p.segments {
		if segment == anySegment {
			n.wildcard = cmp.Or(n.wildcard, new(node))
			n = n.wildcard
			continue
		}
		if n.literal(segment) == nil {
			n.addEdge(segment)
		}
		n = n.literal(segment)
	}
	rules := &n.rules[p.ending]
	i := slices.IndexFunc(*rules, func(r rule) bool { return r.method == p.method })
	if i < 0 {
		i, *rules = len(*rules), append(*rules, rule{method: p.method})
	}
	ids := &(*rules)[i].ids
	for len(*ids) <= id/64 {
		*ids = append(*ids, 0)
	}
	ids.Add(id)
}

func (n *node) addEdge(segment string) {
	n.edges, n.longest = append(n.edges, edge{segment, new(node)}), max(n.longest, len(segment))
	if len(n.edges) == fewEdges+1 {
		n.literals = map[string]*node{}
	}
	for i := len(n.literals); n.literals != nil && i < len(n.edges); i++ {
		n.literals[n.edges[i].literal] = n.edges[i].child
	}
}

// childOf returns the node under key, making it and the map as needed.
func childOf(children *map[string]*node, key string) *node {
	if *children == nil {
		*children = map[string]*node{}
	}
	if (*children)[key] == nil {
		(*children)[key] = new(node)
	}
	return (*children)[key]
}

func (n *node) literal(segment string) *node {
	if len(segment) > n.longest {
		return nil
	}
	if len(n.edges) > fewEdges {
		return n.literals[segment]
	}
	for _, e := range n.edges {
		if e.literal == segment {
			return e.child
		}
	}
	return nil
}

// decodedLiteral returns the child that segment names once its escapes are
// decoded. It is nil for a segment that has none.
func (n *node) decodedLiteral(segment string) *node {
	if len(segment) > len("%2F")*n.longest || !hasEscape(segment) {
		return nil
	}
	decoded, err := url.PathUnescape(segment)
	if err != nil {
		return nil
	}
	return n.literal(decoded)
}

// A walk matches one reading. It recurses no deeper than the longest pattern,
// whatever the path.
type walk struct {
	method          string
	into            Set
	generously      bool // whether anyMethod matches every method, or none
	escaped         bool // whether segments may hold escapes
	trailingSlashes int  // how many end the path; strict ignores it

	// These report that the outcome depends on the method: a pattern matched the
	// path, and named this method or another. Only then is an override looked for.
	matchedMethod, passedOverMethod bool
}

// generous collects the patterns under n that any router could match to rest.
func (w *walk) generous(n *node, rest string) {
	for n != nil {
		w.collect(n.rules[subtree])
		if len(rest) <= w.trailingSlashes || w.escaped && isEscapedSlash(rest[1:]) {
			w.collect(n.rules[bare])
			w.collect(n.rules[slash])
		}
		if len(rest) <= 1 {
			return
		}
		var segment string
		segment, rest = nextSegment(rest)
		if n.wildcard != nil {
			w.generous(n.wildcard, rest) // even for an empty segment, as chi does
		}
		if w.escaped {
			w.generous(n.decodedLiteral(segment), rest)
		}
		if w.method == http.MethodConnect {
			w.cutShort(n, segment)
		}
		n = n.literal(segment)
	}
}

// cutShort collects the patterns under each literal that segment only starts
// with. For CONNECT, ServeMux takes a path's first byte for a slash unseen, so
// behind http.StripPrefix("/api") it serves "/apiXlogin" as "/api/login".
func (w *walk) cutShort(n *node, segment string) {
	for _, e := range n.edges {
		if len(segment) > len(e.literal) && strings.HasPrefix(segment, e.literal) {
			w.everything(e.child)
		}
	}
}

// everything collects the patterns at and under n, whatever their paths.
func (w *walk) everything(n *node) {
	if n == nil {
		return
	}
	for _, rules := range n.rules {
		w.collect(rules)
	}
	for _, e := range n.edges {
		w.everything(e.child)
	}
	w.everything(n.wildcard)
}

// strict collects the patterns under n that every router would match to rest.
func (w *walk) strict(n *node, rest string) {
	for n != nil {
		if rest == "" {
			w.collect(n.rules[bare])
			return
		}
		w.collect(n.rules[subtree])
		if rest == "/" {
			w.collect(n.rules[slash])
			return
		}
		var segment string
		segment, rest = nextSegment(rest)
		if segment == "" || w.escaped && isEscapedSlash(segment) {
			return
		}
		// A wildcard matches with or without a format, unless nothing else is left.
		// A literal such as "robots.txt" is taken to mean what it says.
		if n.wildcard != nil && !isOnlyFormat(segment, rest) {
			w.strict(n.wildcard, rest)
		}
		if w.escaped && hasEscape(segment) {
			return // ServeMux decodes it and chi does not, so no literal suits both
		}
		n = n.literal(segment)
	}
}

func (w *walk) collect(rules []rule) {
	for _, r := range rules {
		switch {
		case r.method == "":
		case covers(r.method, w.method) || w.method == anyMethod && w.generously:
			w.matchedMethod = true
		default:
			w.passedOverMethod = true
			continue
		}
		w.into.union(r.ids)
	}
}

// isOnlyFormat reports whether segment ends the path, and is such as ".json".
func isOnlyFormat(segment, rest string) bool {
	return segment[0] == '.' && !strings.Contains(segment[1:], ".") && strings.Trim(rest, "/") == ""
}

func hasEscape(segment string) bool { return strings.IndexByte(segment, '%') >= 0 }

// isEscapedSlash reports whether ServeMux takes segment for a trailing slash.
func isEscapedSlash(segment string) bool { return segment == "%2F" || segment == "%2f" }
