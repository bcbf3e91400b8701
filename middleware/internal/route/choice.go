package route

import (
	"math/bits"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ratelayer/ratelayer/middleware/internal/param"
)

// A Choice is one layer's patterns. Where a [Table] says whether a request matches, a
// Choice says which pattern a router would serve it by: the most specific. From the
// left, a literal segment beats a wildcard, which beats a subtree. A pattern with a host
// beats all without, and on one path a pattern with a method beats one without.
type Choice struct {
	table    Table // an id is an index of patterns
	patterns []pattern
}

// Add adds the next pattern, whose index is the number of those before it.
func (c *Choice) Add(text string) error {
	p, err := c.table.add(text, len(c.patterns))
	c.patterns = append(c.patterns, p)
	return err
}

// Repeats reports whether an earlier pattern matches just what the last one does.
func (c *Choice) Repeats() bool {
	last := &c.patterns[len(c.patterns)-1]
	return slices.ContainsFunc(c.patterns[:len(c.patterns)-1], func(p pattern) bool {
		return p.ending == last.ending && p.method == last.method && p.host == last.host && slices.Equal(p.segments, last.segments)
	})
}

// Has reports whether a pattern has a wildcard of this name.
func (c *Choice) Has(wildcard string) bool {
	return wildcard != "" && slices.ContainsFunc(c.patterns, func(p pattern) bool { return slices.Contains(p.names, wildcard) })
}

// Winners appends the index of the pattern that wins each reading of r, each index once.
// Nearly every request has one reading, and so one winner.
func (c *Choice) Winners(r *http.Request, winners []int) []int {
	c.eachWinner(r, func(i int, _ string, _ bool) {
		if !slices.Contains(winners, i) {
			winners = append(winners, i)
		}
	})
	if len(winners) > 0 && r.Method != http.MethodConnect && methodOverride(r) != anyMethod {
		return winners
	}
	// Nobody can tell how such a request will be served, so every match wins.
	matches := NewSet(len(c.patterns))
	c.table.MatchAny(r, matches)
	for i := range c.patterns {
		if matches.Has(i) && !slices.Contains(winners, i) {
			winners = append(winners, i)
		}
	}
	return winners
}

// Value returns what a wildcard stands for in r, in its usual spelling. It is in doubt
// if two readings give it different values.
func (c *Choice) Value(r *http.Request, wildcard string) (v param.Value) {
	if len(r.URL.Path) > MaxReadPath {
		v.AddDoubtful()
	}
	c.eachWinner(r, func(i int, path string, plain bool) {
		p := &c.patterns[i]
		at := slices.Index(p.names, wildcard)
		switch {
		case at < 0:
		case plain && p.ending == bare && at == len(p.segments)-1: // the usual case, which needs no walk
			v.Add(usualID(path[strings.LastIndexByte(path, '/')+1:]))
		default:
			if text := p.valueAt(at, path); text != "" && text != "." && text != ".." {
				v.Add(text)
			}
		}
	})
	return v
}

// valueAt returns the segment of a matching path that has this index, or for the
// wildcard that ends a subtree all the rest.
func (p *pattern) valueAt(at int, path string) string {
	var segment string
	for range min(at+1, len(p.segments)) {
		if path == "" {
			return ""
		}
		segment, path = nextSegment(path)
	}
	if at == len(p.segments) {
		return UsualPath(path)[1:]
	}
	return UsualValue(segment, isOnlySlashes(path))
}

// eachWinner calls won with the pattern that wins each reading, and that reading's path.
// A path without its format comes as the path that it was cut from. A plain path has no
// other reading, and needs no decoding or cutting.
func (c *Choice) eachWinner(r *http.Request, won func(i int, path string, plain bool)) {
	t := &c.table
	if t.Empty() || len(r.URL.Path) > MaxReadPath {
		return
	}
	host, agreed := t.hostRoot(r)
	s := search{method: r.Method}
	if host == nil && isPlain(r.URL) {
		best := s.best(t.anyHost, r.URL.Path)
		if best >= 0 && !s.stretched && (!s.metMethod || len(c.patterns) == 1 || methodOverride(r) == "") {
			won(best, r.URL.Path, true)
			return
		}
	}
	for {
		for reading := range readings(r.URL, t.depth) {
			for _, s.decodes = range []bool{false, true} {
				if !s.decodes || hasEscape(reading.path) {
					c.eachWinnerOf(reading.path, &s, host, agreed, won)
				}
			}
		}
		if !s.metMethod || s.method != r.Method {
			return
		}
		if s.method = methodOverride(r); s.method == "" || s.method == r.Method {
			return
		}
	}
}

func (c *Choice) eachWinnerOf(path string, s *search, host *node, agreed bool, won func(int, string, bool)) {
	try := func(spelling string) (best int) {
		if best = s.best(host, spelling); best >= 0 {
			won(best, path, false)
		}
		if best < 0 || !agreed {
			if other := s.best(c.table.anyHost, spelling); other >= 0 {
				won(other, path, false)
				best = max(best, other)
			}
		}
		return best
	}
	s.stretched = false
	best := try(path)
	if s.strict = s.stretched; s.strict { // ServeMux would serve it by another pattern, if any
		try(path)
		s.strict = false
	}
	// A router may drop a final slash or a format. The rest of the path is then no less
	// specific, so only a pattern that spells it all out can win as well.
	tryExact := func(spelling string) {
		s.exact = best >= 0
		try(spelling)
		s.exact = false
	}
	if trimmed := strings.TrimRight(path, "/"); trimmed != path && trimmed != "" {
		tryExact(trimmed)
	}
	if best >= 0 && c.patterns[best].endsInLiteral() { // such as "/robots.txt", which means what it says
		return
	}
	stem, found := cutFormat(path)
	for cuts := 0; found && cuts <= c.table.depth; cuts++ {
		tryExact(stem)
		stem, found = cutFormat(stem)
	}
}

func (p *pattern) endsInLiteral() bool {
	return p.ending != subtree && len(p.segments) > 0 && p.segments[len(p.segments)-1] != anySegment
}

// A search finds the most specific pattern for one spelling of a path.
type search struct {
	method string
	// decodes has segments compared with their escapes decoded, and exact leaves out subtrees.
	decodes, exact bool
	// strict has a final slash count, and stretched reports that the winner needed it not to.
	strict, stretched bool
	// metMethod reports that a pattern with a method matched the path, so that an override matters.
	metMethod bool
}

// best returns the index of the winner under n, or -1.
func (s *search) best(n *node, rest string) int {
	if n == nil {
		return -1
	}
	order, fitting := [...]ending{bare, slash, subtree}, 1
	switch {
	case rest == "":
	case isOnlySlashes(rest) || s.decodes && isEscapedSlash(rest[1:]):
		order, fitting = [...]ending{slash, subtree, bare}, 2
	default:
		segment, tail := nextSegment(rest)
		child := n.literal(segment)
		if s.decodes && hasEscape(segment) {
			child = n.decodedLiteral(segment)
		}
		if i := s.best(child, tail); i >= 0 {
			return i
		}
		if i := s.best(n.wildcard, tail); i >= 0 {
			return i
		}
		return s.first(n, subtree)
	}
	for rank, e := range order {
		if i := s.first(n, e); i >= 0 && (rank < fitting || !s.strict) {
			s.stretched = s.stretched || rank >= fitting
			return i
		}
	}
	return -1
}

// first returns the pattern that ends at n in this way and best fits the method, or -1.
func (s *search) first(n *node, e ending) int {
	best, bestFit := -1, 0
	for _, r := range n.rules[e] {
		fit := 0
		switch s.metMethod = s.metMethod || r.method != ""; {
		case e == subtree && s.exact:
		case r.method == s.method:
			fit = 3
		case covers(r.method, s.method):
			fit = 2
		case r.method == "":
			fit = 1
		}
		if fit > bestFit {
			word := slices.IndexFunc(r.ids, func(ids uint64) bool { return ids != 0 })
			best, bestFit = word*64+bits.TrailingZeros64(r.ids[word]), fit
		}
	}
	return best
}

func isOnlySlashes(path string) bool {
	return (len(path) < 2 || path[1] == '/') && strings.TrimLeft(path, "/") == ""
}

// unescape decodes text for as long as that changes it, since a router and its handler may each do so.
func unescape(text string) string {
	for range 3 {
		if !hasEscape(text) {
			break
		}
		decoded, err := url.PathUnescape(text)
		if err != nil {
			break
		}
		text = decoded
	}
	return text
}
