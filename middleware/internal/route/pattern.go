package route

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
	"unicode"
)

// An ending is what a pattern allows after its segments.
type ending int

const (
	bare    ending = iota // nothing: "/a"
	slash                 // one slash: "/a/{$}"
	subtree               // a slash and then anything: "/a/" and "/a/{rest...}"
	endings
)

// anySegment stands for a wildcard among a pattern's segments. No literal is empty.
const anySegment = ""

const capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

type pattern struct {
	method, host string
	segments     []string // decoded
	// names has each segment's wildcard name, or "", and then that of a "{rest...}".
	names  []string
	ending ending
}

// These are far beyond any real route, and keep one quick to refuse.
const (
	maxPatternLen = 1024
	maxSegments   = 64
)

// runTogether finds where one pattern ends and another starts, as in "/login,/signup".
var runTogether = regexp.MustCompile(`/.*[,;|] ?(?:[A-Z]+ )?/`)

// parse parses a ServeMux pattern. It also refuses what ServeMux accepts but
// its author cannot have meant, since a limit that never matches goes unnoticed.
func parse(text string) (pattern, error) {
	written, err := respell(text)
	if err != nil {
		return pattern{}, err
	}
	if written.reason != "" {
		return pattern{}, written.advice()
	}

	p := pattern{method: written.method, host: written.host}
	for segment := range strings.SplitSeq(written.path[1:], "/") {
		switch {
		case segment == "{$}":
			p.ending = slash
		case segment == "" || strings.HasSuffix(segment, "...}"):
			p.ending, p.names = subtree, append(p.names, strings.Trim(segment, "{.}"))
		case segment[0] == '{':
			p.segments, p.names = append(p.segments, anySegment), append(p.names, strings.Trim(segment, "{}"))
		default:
			literal, _ := url.PathUnescape(segment) // the speller has checked it
			p.segments, p.names = append(p.segments, literal), append(p.names, "")
		}
	}
	return p, nil
}

// A spelling is a pattern's parts as ServeMux would have them.
type spelling struct {
	method, host, path string
	reason             string // why it differs from what was written, if it does
}

func (s spelling) String() string { return strings.TrimSpace(s.method + " " + s.host + s.path) }

// advice returns an error that offers a spelling which would be accepted. One repair
// can uncover another, as when cutting off a query leaves a "$" at the end.
func (s spelling) advice() error {
	const mostRepairs = 8
	right := s
	for range mostRepairs {
		var err error
		if right, err = respell(right.String()); err != nil {
			return err
		}
		if right.reason == "" {
			return fmt.Errorf("%s; write %q", s.reason, right)
		}
	}
	return errors.New(s.reason)
}

func respell(text string) (spelling, error) {
	if err := validateText(text); err != nil {
		return spelling{}, err
	}
	s := speller{names: map[string]bool{}}
	method, target, err := split(text)
	if err != nil {
		return spelling{}, err
	}
	s.change(text, strings.TrimSpace(text), "a pattern has no space around it")
	method = s.method(method)
	host, urlPath := s.target(target)
	return spelling{method, host, urlPath, s.reason}, s.err
}

// validateText refuses text that is too long, or is not one pattern.
func validateText(text string) error {
	if len(text) > maxPatternLen || strings.Count(text, "/") > maxSegments {
		return fmt.Errorf("a pattern has at most %d bytes and %d segments", maxPatternLen, maxSegments)
	}
	if strings.ContainsFunc(strings.TrimSpace(text), func(c rune) bool { return c != '\t' && unicode.IsControl(c) }) {
		return errors.New("a pattern is one line, without control characters")
	}
	if runTogether.MatchString(text) {
		return errors.New("this looks like several patterns; give each its own place in the list, or write a comma in a path as %2C")
	}
	return nil
}

// split separates a pattern's method, if it has one, from its host and path.
func split(text string) (method, target string, err error) {
	switch fields := strings.FieldsFunc(strings.TrimSpace(text), func(c rune) bool { return c == ' ' || c == '\t' }); {
	case len(fields) == 1 && strings.Trim(fields[0], capitals) == "":
		return "", "", fmt.Errorf("a method needs a path; for every path, write %q", fields[0]+" /")
	case len(fields) == 1:
		return "", fields[0], nil
	case len(fields) == 2 && !strings.Contains(fields[0], "/"):
		return fields[0], fields[1], nil
	}
	return "", "", errors.New(`a pattern is a path with at most one method before it, as in "GET /search"; a space in a path is %20`)
}

// A speller rewrites the parts of a pattern as ServeMux would have them.
type speller struct {
	reason string // why the first change was needed
	err    error  // the first fault that has no evident repair
	names  map[string]bool
}

// change returns right, and notes the reason if it is not what was written.
func (s *speller) change(written, right, reason string) string {
	if right != written {
		s.reason = cmp.Or(s.reason, reason)
	}
	return right
}

func (s *speller) fail(format string, args ...any) {
	s.err = cmp.Or(s.err, fmt.Errorf(format, args...))
}

func (s *speller) method(method string) string {
	upper := strings.ToUpper(method)
	if upper == "*" || upper == "ANY" || upper == "ALL" {
		return s.change(method, "", "a pattern without a method matches them all")
	}
	if strings.Trim(upper, capitals+"0123456789-_") != "" {
		s.fail("%q is not a method; give each method a pattern of its own", method)
	} else if method != "" {
		s.err = cmp.Or(s.err, ValidateMethod(method))
	}
	return s.change(method, upper, "methods are upper-case")
}

func (s *speller) target(target string) (host, urlPath string) {
	if _, afterScheme, found := strings.Cut(target, "://"); found && !isRooted(target) {
		target = s.change(target, afterScheme, "a pattern has no scheme")
	}
	if strings.HasPrefix(target, "^") || strings.HasSuffix(target, "$") {
		target = s.change(target, strings.TrimSuffix(strings.TrimPrefix(target, "^"), "$"), "a dollar sign is %24, and a pattern is not a regular expression")
	}
	host, rest, hasPath := strings.Cut(target, "/")
	name, _, _ := strings.Cut(strings.ToLower(host), ":")
	if host != "" && (!hasPath || !isHostName(name)) {
		if strings.Contains(host, ".") && strings.ContainsAny(host, "*{") {
			s.fail("a host has no wildcards; give each host a pattern of its own")
		}
		return "", s.path(s.change(target, "/"+target, `a path starts with "/", and a host is "localhost" or has a dot`))
	}
	return s.change(host, strings.TrimRight(name, "."), "a host is lower-case, without a port or a final dot"), s.path("/" + rest)
}

// isHostName tells a host from the first segment of a path that lacks its slash.
func isHostName(name string) bool {
	return name == "localhost" || strings.Index(strings.TrimRight(name, "."), ".") > 0 &&
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
}

// anyFormat finds how other routers say that a path may end in a format.
var anyFormat = regexp.MustCompile(`([^/(])(?:\.\{\w+\}|\.:\w+|\(\.:\w+\)|\{\.\w+\})$`)

func (s *speller) path(p string) string {
	if strings.Contains(p, "${") {
		s.fail("a pattern has no variables; write the path itself")
	}
	p = s.withoutRegexps(p)
	if strings.HasSuffix(p, "/.*") || strings.HasSuffix(p, "/.+") {
		p = s.change(p, p[:len(p)-2], `a final "/" matches everything under a path`)
	}
	if strings.ContainsAny(p, `\[`) || strings.Contains(p, "(") && strings.Contains(p, "|") {
		s.fail(`a pattern is not a regular expression; give each path its own, or use a wildcard such as "/users/{id}"`)
	}
	p = s.change(p, anyFormat.ReplaceAllString(p, "$1"), `a pattern matches its path with any format, such as ".json", already`)
	if i := strings.IndexAny(p, "?#"); i >= 0 {
		p = s.change(p, p[:i], "a pattern has no query or fragment")
	}
	clean := path.Clean(p)
	if clean != "/" && strings.HasSuffix(p, "/") {
		clean += "/"
	}
	segments := strings.Split(s.change(p, clean, `a path has no empty, "." or ".." segments`), "/")
	for i, segment := range segments {
		segments[i] = s.segment(segment, i == len(segments)-1)
	}
	return strings.Join(segments, "/")
}

// withoutRegexps drops the expression from each "{name:expression}". It comes
// before the path is split, because an expression can hold any character.
func (s *speller) withoutRegexps(p string) string {
	var out strings.Builder
	depth, colon := 0, -1
	for i := range len(p) {
		switch {
		case p[i] == '{':
			depth++
		case p[i] == ':' && depth == 1 && colon < 0:
			colon = i
		case p[i] == '}' && depth > 0:
			if depth--; depth == 0 && colon >= 0 {
				if end := p[colon:]; end == ":.*}" || end == ":.+}" {
					out.WriteString("...")
				}
				colon = -1
			}
		}
		if colon < 0 {
			out.WriteByte(p[i])
		}
	}
	if colon >= 0 {
		s.fail("a brace is not closed")
	}
	return s.change(p, out.String(), "a wildcard takes no regular expression")
}

func (s *speller) segment(segment string, last bool) string {
	if segment == "{$}" {
		if !last {
			s.fail("{$} belongs at the end")
		}
		return segment
	}
	if _, inside, found := strings.Cut(segment, "{"); found {
		name, _, _ := strings.Cut(inside, "}")
		name, isRest := strings.CutSuffix(name, "...")
		if isRest && !last {
			s.fail("{%s...} belongs at the end", name)
		}
		return s.change(segment, s.wildcard(name, isRest), "a wildcard is a whole segment, in braces, with a Go identifier of its own as its name")
	}
	switch {
	case last && segment != "" && strings.Trim(segment, "*") == "":
		return s.change(segment, "", `a final "/" matches everything under a path, and "*" is no wildcard`)
	case strings.Contains(segment, "*"):
		return s.change(segment, s.wildcard(strings.Trim(segment, "*"), last && segment[0] == '*'), `"*" is no wildcard`)
	case strings.HasPrefix(segment, ":"), strings.HasPrefix(segment, "<"):
		return s.change(segment, s.wildcard(strings.Trim(segment, ":<>"), false), "a wildcard is written in braces")
	}
	literal, err := url.PathUnescape(segment)
	if err != nil {
		s.fail("%q has a bad escape; a percent sign is %%25", segment)
	} else if literal == "." || literal == ".." || strings.Contains(literal, "/") {
		s.fail("routers disagree about %q; put a wildcard such as {name} in its place", segment)
	}
	return segment
}

// wildcard spells a wildcard, with a name that is valid and not yet taken.
func (s *speller) wildcard(name string, isRest bool) string {
	name = strings.Map(func(c rune) rune {
		if c == '_' || unicode.IsLetter(c) || unicode.IsDigit(c) {
			return c
		}
		return -1
	}, name)
	base := cmp.Or(strings.TrimLeftFunc(name, unicode.IsDigit), "name")
	name = base
	for n := 2; s.names[name]; n++ {
		name = fmt.Sprint(base, n)
	}
	s.names[name] = true
	if isRest {
		name += "..."
	}
	return "{" + name + "}"
}
