package bodyfield

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/ratelayer/ratelayer/middleware/internal/param"
)

// JSON returns the field name of r's JSON body, which is a string or a whole number. A dot
// in name leads into an object, or is part of a field's own name. Names are compared as encoding/json compares them: unescaped,
// and ignoring case. Content-Type is not required to say JSON, since few
// handlers check it.
func JSON(r *http.Request, name string) string {
	body := peek(r)
	switch {
	case body == nil || len(body.unread) == 0:
		return ""
	case isEncoded(r.Header):
		return doubt(r)
	case !mayBeObject(body.unread):
		return ""
	case !body.whole || !json.Valid(body.unread):
		if body.tooLong || mayHideField(body.unread, name[strings.LastIndexByte(name, '.')+1:]) {
			return doubt(r)
		}
		return ""
	}

	var field param.Value
	findField(&field, body.unread, name)
	if field.Count == 0 {
		return ""
	}
	elsewhere := func(name string) bool {
		return contradicts(param.Field(r.URL.RawQuery, name), field) || hasOtherMeaning(r.Header, body.unread, name)
	}
	outer, inner, nested := strings.Cut(name, ".") // a form would have it as user[email]
	if field.Count > 1 || field.InDoubt || elsewhere(name) || nested && elsewhere(outer+"["+strings.ReplaceAll(inner, ".", "][")+"]") {
		return doubt(r)
	}
	return field.Text()
}

// contradicts reports whether the query gives another value than the body.
func contradicts(inQuery, inBody param.Value) bool {
	return inQuery.Count > 0 && (inQuery.InDoubt || !strings.EqualFold(inQuery.Text(), inBody.Text()))
}

// mayBeObject reports whether a lenient parser could take text for the start of
// an object. Some skip a byte-order mark or a comment, and some read UTF-16.
func mayBeObject(text []byte) bool {
	for _, c := range text {
		if c == '{' || c == '/' {
			return true
		}
		if strings.IndexByte(" \t\r\n\x00\xef\xbb\xbf\xfe\xff", c) < 0 {
			return false
		}
	}
	return true
}

// mayHideField reports whether a lenient parser could find the field in broken
// JSON, as json.Decoder does when something follows the object.
func mayHideField(text []byte, name string) bool {
	fold := func(s string) string { return strings.ToLower(strings.ToUpper(s)) }
	_, afterName, _ := strings.Cut(fold(string(text)), fold(name))
	return strings.Trim(afterName, "\"': \t\r\n") != "" ||
		bytes.Contains(text, []byte(`\u`)) || bytes.IndexByte(text, 0) >= 0 // the name may be escaped, or in UTF-16
}

// hasOtherMeaning reports whether body could hold the field when it is read as
// its Content-Type says. A JSON string can hide "&email=" or "<email>".
func hasOtherMeaning(h http.Header, body []byte, name string) bool {
	for _, contentType := range h["Content-Type"] {
		if contentType == "application/json" {
			continue
		}
		if len(contentType) > maxContentType { // too long to look into, so it may say either
			contentType = urlencoded + " xml"
		}
		contentType = strings.ToLower(contentType)
		if strings.Contains(contentType, urlencoded) && param.Field(string(body), name).Count > 0 ||
			strings.Contains(contentType, "xml") && bytes.IndexByte(body, '<') >= 0 {
			return true
		}
	}
	return false
}

// findField adds each value that name has in the object that starts doc, which is valid JSON.
func findField(field *param.Value, doc []byte, name string) {
	outer, inner, nested := strings.Cut(name, ".")
	depth := 0
	var previous []byte // the last string passed
	for i := 0; i < len(doc); i++ {
		switch doc[i] {
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return
			}
		case '"':
			previous = leadingString(doc[i:])
			i += len(previous) - 1
		case ':':
			if depth != 1 {
				continue
			}
			switch key, value := unquote(previous), bytes.TrimLeft(doc[i+1:], " \t\r\n"); {
			case bytes.EqualFold(key, []byte(name)):
				addValue(field, value)
			case !nested || !bytes.EqualFold(key, []byte(outer)):
			case value[0] == '{':
				findField(field, value, inner)
			case value[0] == '[': // some binders take the first of a list
				field.AddDoubtful()
			}
		}
	}
}

// addValue adds the value that starts doc, which is the rest of an object.
func addValue(field *param.Value, doc []byte) {
	switch doc[0] {
	case '"':
		field.Add(string(unquote(leadingString(doc))))
	case 'n', 't', 'f': // null, true and false name nobody
		field.Add("")
	default:
		// A handler may find 100 in 1e2 or in [100], so only plain digits will do.
		if value := doc[:bytes.IndexAny(doc, ",} \t\r\n")]; len(bytes.Trim(value, "-0123456789")) == 0 {
			field.Add(string(value))
		} else {
			field.AddDoubtful()
		}
	}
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

// unquote returns the text of a valid JSON string.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 && utf8.Valid(quoted) {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	if json.Unmarshal(quoted, &text) != nil {
		return nil
	}
	return []byte(text)
}
