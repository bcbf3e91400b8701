package route

import (
	"path"
	"slices"
	"strings"
)

// UsualPath returns the one spelling that all spellings of a path come to: decoded,
// cleaned, and without a final slash or a format.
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
	return p[:len(p)-len(last)+len(withoutFormat(last))]
}

// formats are those in which an API commonly serves one resource.
var formats = []string{"json", "xml", "html", "csv", "yaml", "yml", "atom", "rss"}

// withoutFormat cuts the format off a path's last segment. Some routers cut off anything
// after a dot, but that would make one key of "john.smith" and "john.doe". So it takes
// only a common format, or any after a number or a UUID.
func withoutFormat(segment string) string {
	stem, format, found := strings.Cut(segment, ".")
	if !found {
		return segment
	}
	if isID(stem) && strings.Trim(format, "0123456789.") != "" && !strings.Contains(format, "@") {
		return stem
	}
	for {
		i := strings.LastIndexByte(segment, '.')
		if i <= 0 || !slices.ContainsFunc(formats, func(f string) bool { return strings.EqualFold(f, segment[i+1:]) }) {
			return segment
		}
		segment = segment[:i]
	}
}

func isID(s string) bool {
	const uuidLen = 36
	return s != "" && strings.Trim(s, "0123456789") == "" || len(s) == uuidLen && strings.Trim(s, "0123456789abcdefABCDEF-") == ""
}
