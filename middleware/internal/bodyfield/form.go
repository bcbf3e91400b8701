package bodyfield

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const urlencoded = "application/x-www-form-urlencoded"

// Form returns the field name of r's urlencoded or multipart body. Names are
// compared ignoring case, as form binders compare them. If earlier middleware
// has parsed the form, the field is taken from there, as the handler's will be.
//
// The result is "" unless the body has exactly one such field, that field is
// not a file, and the query has none.
func Form(r *http.Request, name string) string {
	contentTypes := r.Header["Content-Type"]
	if len(contentTypes) != 1 || len(contentTypes[0]) > maxContentType || inQuery(r, name) || isEncoded(r.Header) {
		return ""
	}
	if len(r.PostForm) > 0 {
		return scanParsed(r, name).sole()
	}
	mediaType, boundary := parseContentType(contentTypes[0])
	switch mediaType {
	case urlencoded:
		return scanPairs(string(peek(r)), name).sole()
	case "multipart/form-data":
		return scanParts(peek(r), boundary, name).sole()
	}
	return ""
}

func parseContentType(contentType string) (mediaType, boundary string) {
	if contentType == urlencoded || strings.HasPrefix(contentType, urlencoded+";") {
		return urlencoded, ""
	}
	// The type comes back even when a parameter is malformed, and net/http uses it then too.
	mediaType, params, _ := mime.ParseMediaType(contentType)
	return mediaType, params["boundary"]
}

// sightings are the places in a form where a handler could find a field.
type sightings struct {
	count int
	value string // of the last one; "" if handlers could disagree about it
}

func (s *sightings) add(value string) { s.count, s.value = s.count+1, value }

func (s sightings) sole() string {
	if s.count != 1 {
		return ""
	}
	return s.value
}

func inQuery(r *http.Request, name string) bool {
	return r.URL.RawQuery != "" && scanPairs(r.URL.RawQuery, name).count > 0
}

// scanPairs looks for a field in urlencoded text, without building a map.
func scanPairs(text, name string) (found sightings) {
	for pair := range strings.SplitSeq(text, "&") {
		// net/http drops a pair with a semicolon, which other parsers split or keep.
		for piece := range strings.SplitSeq(pair, ";") {
			key, value, _ := strings.Cut(piece, "=")
			if !isEscapedName(key, name) {
				continue
			}
			if len(piece) < len(pair) {
				value = ""
			}
			value, _ = url.QueryUnescape(value) // "" for a bad escape
			if found.add(value); found.count > 1 {
				return found
			}
		}
	}
	return found
}

func isEscapedName(key, name string) bool {
	// A letter can fold to one of three bytes, and each byte can be escaped.
	if len(key) > 9*len(name) {
		return false
	}
	key, err := url.QueryUnescape(key)
	return err == nil && strings.EqualFold(key, name)
}

// scanParts looks for a field in a multipart body. A broken body has none.
func scanParts(body []byte, boundary, name string) (found sightings) {
	parts := multipart.NewReader(bytes.NewReader(body), boundary)
	for {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF means that the body was cut short
			return found
		}
		if err != nil {
			return sightings{}
		}
		if !strings.EqualFold(part.FormName(), name) {
			continue
		}
		value, err := io.ReadAll(part)
		if err != nil || part.FileName() != "" || !isPlainTransfer(part.Header.Get("Content-Transfer-Encoding")) {
			return sightings{}
		}
		found.add(string(value))
	}
}

// isPlainTransfer reports whether a part's bytes are its value, whether or not
// a parser heeds its Content-Transfer-Encoding.
func isPlainTransfer(encoding string) bool {
	switch strings.ToLower(encoding) {
	case "", "7bit", "8bit", "binary":
		return true
	}
	return false
}

// scanParsed looks for a field in a form that net/http has parsed already.
func scanParsed(r *http.Request, name string) (found sightings) {
	for key, values := range r.PostForm {
		if !strings.EqualFold(key, name) {
			continue
		}
		if !slices.Equal(values, r.Form[key]) {
			return sightings{} // FormValue and PostFormValue disagree
		}
		for _, value := range values {
			found.add(value)
		}
	}
	return found
}
