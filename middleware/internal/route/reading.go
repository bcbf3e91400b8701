package route

import (
	"cmp"
	"iter"
	"net/url"
	"path"
	"strings"
)

// A reading is a path as some router would split it. It starts with a slash.
type reading struct {
	path    string
	escaped bool // whether the segments are still percent-encoded
}

// readings yields the decoded path (gorilla) and the escaped one (chi,
// ServeMux), each as sent and cleaned. depth is the most segments that matter.
func readings(u *url.URL, depth int) iter.Seq[reading] {
	return func(yield func(reading) bool) {
		if yieldVariants(reading{path: u.Path}, depth, yield) && u.RawPath != "" {
			yieldVariants(reading{path: u.RawPath, escaped: true}, depth, yield)
		}
	}
}

// isPlain reports that every router reads the path as it stands, as they do nearly all.
func isPlain(u *url.URL) bool {
	p := u.Path
	return u.RawPath == "" && isRooted(p) && p[len(p)-1] != '/' &&
		strings.IndexByte(p, '.') < 0 && !hasEscape(p) && !strings.Contains(p, "//")
}

// cutFormat returns path without the format of its last segment, as chi's
// URLFormat serves "/login.json" as "/login".
func cutFormat(path string) (stem string, found bool) {
	path = strings.TrimRight(path, "/")
	for i := len(path) - 1; i > 0 && path[i] != '/'; i-- {
		if path[i] == '.' {
			return path[:i], true
		}
	}
	return "", false
}

// yieldVariants yields a path as sent and, if they differ, its cleaned forms.
//
// There can be several. A router behind http.StripPrefix("/api") cleans only
// what it is given, so ".." stops at the prefix and "/api/../login" reaches the
// handler of "/api/login". Any number of leading segments may be such a prefix.
func yieldVariants(sent reading, depth int, yield func(reading) bool) bool {
	p := sent.path
	if !isRooted(p) {
		p = "/" + p
	}
	if !yield(reading{p, sent.escaped}) {
		return false
	}
	n := cleanPrefix(p)
	if n == len(p) {
		return true
	}

	head := p[:n]
	climbs, tail := cleanRelative(p[n:])
	kept := len(head)
	for ; climbs > 0 && kept > 0; climbs-- {
		kept = strings.LastIndexByte(head[:kept], '/')
	}
	for segments := strings.Count(head[:kept], "/"); ; segments++ {
		if !yield(reading{cmp.Or(head[:kept]+tail, "/"), sent.escaped}) {
			return false
		}
		if kept == len(head) || segments > depth {
			return true
		}
		segment, _ := nextSegment(head[kept:])
		kept += len("/") + len(segment)
	}
}

// cleanRelative cleans the end of a path. It returns how many segments that end
// removes from what precedes it, and what it then appends.
func cleanRelative(end string) (climbs int, tail string) {
	tail = "/" + path.Clean("."+end) + "/"
	for strings.HasPrefix(tail, "/../") {
		tail = tail[len("/.."):]
		climbs++
	}
	if tail == "/./" {
		tail = "/"
	}
	if !strings.HasSuffix(end, "/") {
		tail = tail[:len(tail)-1]
	}
	return climbs, tail
}

// cleanPrefix returns the length of p up to the first segment that cleaning
// would remove, or len(p). A trailing slash stays.
func cleanPrefix(p string) int {
	for i := 1; i < len(p); i++ {
		// Both bytes that can start such a segment, '.' and '/', pass this test.
		if p[i]|1 != '/' || p[i-1] != '/' {
			continue
		}
		if segment, _ := nextSegment(p[i-1:]); segment == "" || segment == "." || segment == ".." {
			return i - 1
		}
	}
	return len(p)
}

// nextSegment splits a path that starts with a slash. rest is empty or starts
// with a slash too.
func nextSegment(p string) (segment, rest string) {
	end := 1
	for end < len(p) && p[end] != '/' { // segments are too short for IndexByte to pay
		end++
	}
	return p[1:end], p[end:]
}

func isRooted(p string) bool { return p != "" && p[0] == '/' }
