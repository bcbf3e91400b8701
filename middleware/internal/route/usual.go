package route

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// MaxReadPath is the longest path that has values or one winner. Reading a longer one in
// all its ways would be work that a caller can cause without being admitted.
const MaxReadPath = 8 << 10

// UsualPath returns the one spelling that all spellings of a path come to: decoded,
// cleaned, without a final slash or a format, and with its IDs as usually written.
func UsualPath(p string) string {
	if p = unescape(p); !isRooted(p) {
		p = "/" + p
	}
	if cleanPrefix(p) < len(p) {
		p = path.Clean(p)
	}
	if len(p) > 1 {
		p = strings.TrimSuffix(p, "/")
	}
	last := p[strings.LastIndexByte(p, '/')+1:]
	p = p[:len(p)-len(last)+len(withoutFormat(last))]
	for rest := p; rest != ""; {
		var segment string
		if segment, rest = nextSegment(rest); usualID(segment) != segment {
			segments := strings.Split(p, "/")
			for i := range segments {
				segments[i] = usualID(segments[i])
			}
			return strings.Join(segments, "/")
		}
	}
	return p
}

// UsualValue is [UsualPath] for the value of a wildcard. Only one that ends its path can have a format.
func UsualValue(text string, endsPath bool) string {
	if text = unescape(text); endsPath {
		text = withoutFormat(text)
	}
	return usualID(text)
}

// Climbs reports whether a decoded path may have a ".." segment. Some routers serve such a
// path as it stands, so it can pass for any other.
func Climbs(p string) bool {
	return (strings.IndexByte(p, '.') >= 0 || hasEscape(p)) && strings.Contains(unescape(p), "/..")
}

// formats are those in which an API commonly serves one resource.
var formats = []string{"json", "xml", "html", "csv", "yaml", "yml", "atom", "rss"}

// withoutFormat cuts the format off a path's last segment. Some routers cut off anything
// after a dot, but that would make one key of "john.smith" and "john.doe". So it takes
// only common formats, and any one extension of a number or a UUID.
func withoutFormat(segment string) string {
	for {
		i := strings.LastIndexByte(segment, '.')
		if i <= 0 {
			return segment
		}
		stem := segment[:i]
		if !isNumber(stem) && !isUUID(stem) && !slices.ContainsFunc(formats, func(f string) bool { return strings.EqualFold(f, segment[i+1:]) }) {
			return segment
		}
		segment = stem
	}
}

// usualID drops the differences that parsers of numbers and UUIDs ignore.
func usualID(s string) string {
	switch {
	case len(s) > 1 && (s[0] == '0' || s[0] == '+') && isNumber(s):
		return cmp.Or(strings.TrimLeft(s, "+0"), "0")
	case isUUID(s):
		return strings.ToLower(s)
	}
	return s
}

func isNumber(s string) bool {
	digits := strings.TrimPrefix(s, "+")
	return digits != "" && strings.Trim(digits, "0123456789") == ""
}

func isUUID(s string) bool {
	return len(s) == 36 && strings.Count(s, "-") == 4 && strings.Trim(s, "0123456789abcdefABCDEF-") == ""
}
