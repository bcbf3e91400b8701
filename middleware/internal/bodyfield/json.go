package bodyfield

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"unicode/utf8"
)

// JSON returns the top-level string field name of r's JSON body. Names are
// compared as encoding/json compares them: unescaped, and ignoring case.
//
// The result is "" unless the body is one valid object with exactly one such
// field. Content-Type is not required to say JSON, since few handlers check
// it, but the result is "" if a handler that obeys it could find the field
// elsewhere: in the query, or in the same bytes read as a form or as XML.
func JSON(r *http.Request, name string) string {
	body := peek(r)
	if len(body) == 0 || inQuery(r, name) || hasOtherMeaning(r.Header, body, name) || !json.Valid(body) {
		return ""
	}
	return string(unquote(soleString(body, name)))
}

// hasOtherMeaning reports whether body could hold the field when it is read as
// its Content-Type says. A JSON string can hide "&email=" or "<email>".
func hasOtherMeaning(h http.Header, body []byte, name string) bool {
	for _, contentType := range h["Content-Type"] {
		if contentType == "application/json" {
			continue
		}
		if len(contentType) > maxContentType {
			return true // too long to look into
		}
		contentType = strings.ToLower(contentType)
		if strings.Contains(contentType, urlencoded) && scanPairs(string(body), name).count > 0 ||
			strings.Contains(contentType, "xml") && bytes.IndexByte(body, '<') >= 0 {
			return true
		}
	}
	return false
}

// soleString returns, with its quotes, the value of the only top-level field
// of that name in valid JSON. It is nil if there is no such string.
func soleString(doc []byte, name string) (value []byte) {
	depth, count := 0, 0
	var previous []byte // the last string passed
	for i := 0; i < len(doc); i++ {
		switch doc[i] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			previous = leadingString(doc[i:])
			i += len(previous) - 1
		case ':':
			if depth == 1 && bytes.EqualFold(unquote(previous), []byte(name)) {
				count++
				if rest := bytes.TrimLeft(doc[i+1:], " \t\r\n"); rest[0] == '"' {
					value = leadingString(rest)
					i = len(doc) - len(rest) + len(value) - 1
				}
			}
		}
	}
	if count != 1 {
		return nil
	}
	return value
}

// leadingString returns the valid string that starts doc, with its quotes.
func leadingString(doc []byte) []byte {
	i := 1
	for ; doc[i] != '"'; i++ {
		if doc[i] == '\\' {
			i++
		}
	}
	return doc[:i+1]
}

// unquote returns the text of a valid JSON string, or nil for nil.
func unquote(quoted []byte) []byte {
	if quoted == nil {
		return nil
	}
	if bytes.IndexByte(quoted, '\\') < 0 && utf8.Valid(quoted) {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	if json.Unmarshal(quoted, &text) != nil {
		return nil
	}
	return []byte(text)
}
