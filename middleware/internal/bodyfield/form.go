package bodyfield

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"

	"github.com/ratelayer/ratelayer/middleware/internal/param"
)

const urlencoded = "application/x-www-form-urlencoded"

// Form returns the field name of r's urlencoded or multipart form. As with
// [http.Request.FormValue], it can be in the query instead. Names are compared
// ignoring case, as form binders compare them.
func Form(r *http.Request, name string) string {
	inQuery := param.Field(r.URL.RawQuery, name)
	inBody, otherFormat := scanBody(r, name)
	switch {
	case inBody.Count == 0 && !inQuery.InDoubt && (inQuery.Count == 0 || !otherFormat):
		return inQuery.Text()
	case inBody.Count == 1 && !inBody.InDoubt && !contradicts(inQuery, inBody):
		return inBody.Text()
	}
	return doubt(r)
}

// scanBody looks for a field in r's body. If earlier middleware has parsed the
// form, it looks there, as the handler will.
func scanBody(r *http.Request, name string) (field param.Value, otherFormat bool) {
	if len(r.PostForm) > 0 {
		return scanParsed(r, name), false
	}
	if r.Body == nil || r.Body == http.NoBody {
		return field, false
	}
	if lines := r.Header["Content-Type"]; len(lines) > 1 || len(lines) == 1 && len(lines[0]) > maxContentType {
		// Handlers may differ on the format, so the body must have the field in neither.
		body := peek(r)
		text := strings.ToLower(string(body.unread))
		if !body.whole || isEncoded(r.Header) || param.Field(text, name).Count > 0 || strings.Contains(text, "content-disposition") {
			field.AddDoubtful()
		}
		return field, true
	}
	mediaType, boundary := parseContentType(r.Header.Get("Content-Type"))
	if mediaType != urlencoded && mediaType != "multipart/form-data" {
		return field, r.ContentLength != 0
	}
	switch body := peek(r); {
	case len(body.unread) == 0:
	case !body.whole || isEncoded(r.Header):
		field.AddDoubtful()
	case mediaType == urlencoded:
		field = param.Field(string(body.unread), name)
	default:
		field = scanParts(body.unread, boundary, name)
	}
	return field, false
}

func parseContentType(contentType string) (mediaType, boundary string) {
	if contentType == urlencoded || strings.HasPrefix(contentType, urlencoded+";") {
		return urlencoded, ""
	}
	// The type comes back even when a parameter is malformed, and net/http uses it then too.
	mediaType, params, _ := mime.ParseMediaType(contentType)
	return mediaType, params["boundary"]
}

// scanParts looks for a field in a multipart body.
func scanParts(body []byte, boundary, name string) (field param.Value) {
	parts := multipart.NewReader(bytes.NewReader(body), boundary)
	for {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF means that the body was cut short
			return field
		}
		if err != nil { // another parser may read on
			field.AddDoubtful()
			return field
		}
		if !strings.EqualFold(part.FormName(), name) {
			continue
		}
		value, err := io.ReadAll(part)
		if err != nil || part.FileName() != "" || !isPlainTransfer(part.Header.Get("Content-Transfer-Encoding")) {
			field.AddDoubtful()
		} else {
			field.Add(string(value))
		}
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
func scanParsed(r *http.Request, name string) (field param.Value) {
	for key, values := range r.PostForm {
		if !strings.EqualFold(key, name) {
			continue
		}
		for _, value := range values {
			if r.Form.Get(key) == value {
				field.Add(value)
			} else { // FormValue and PostFormValue disagree
				field.AddDoubtful()
			}
		}
	}
	return field
}
