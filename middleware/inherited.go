package middleware

import (
	"net/http"
	"reflect"
	"strings"
)

// dropInherited deletes the fields that outer middleware has set for the
// handler's response, and that would let a refusal be cached or misdescribe it.
func dropInherited(w http.ResponseWriter) {
	h := w.Header()
	for name := range h {
		switch name := http.CanonicalHeaderKey(name); name {
		case "Expires", "Surrogate-Control", "Edge-Control", "X-Accel-Expires", "Etag", "Last-Modified", "Retry-After",
			"Content-Length", "Content-Range", "Content-Disposition", "Content-Language", "Content-Location",
			"Content-Digest", "Repr-Digest", "Digest", "Content-Md5", "Accept-Ranges":
		case "Content-Encoding":
			if mayCompress(w) {
				continue
			}
		default:
			if !strings.HasSuffix(name, "-Cache-Control") { // each CDN has its own, which outranks the plain one
				continue
			}
		}
		delete(h, name)
	}
}

// mayCompress reports whether w is a wrapper. Some middleware sets
// Content-Encoding in advance and compresses whatever is then written, which is
// why [http.Error] keeps that field. The server's own writer never does.
func mayCompress(w http.ResponseWriter) bool {
	if ours, ok := w.(*outcomeWriter); ok {
		return mayCompress(ours.ResponseWriter)
	}
	t := reflect.TypeOf(w)
	return t.Kind() != reflect.Pointer || !strings.HasPrefix(t.Elem().PkgPath(), "net/http")
}
