package policy

import (
	"cmp"
	"encoding/json"
	"mime"
	"net/http"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/ratelayer/ratelayer/middleware"
)

func (r *reader) refusal(v value) middleware.RefuseFunc {
	if v.present() && v.node.Kind == yaml.MappingNode {
		return readResponse(v.mapping()).write
	}
	if name := v.text(); r.Refusals[name] == nil && fold(name) == "problemdetails" {
		return middleware.ProblemDetails
	}
	return registered(v, "refusal", r.Refusals, "problem-details", "or the fields status, content_type and body")
}

// A response is a fixed answer in place of the 429.
type response struct {
	status      int
	contentType string
	body        []byte
}

func readResponse(m *mapping) response {
	defer m.done()
	status, contentType, body := m.field("status"), m.field("content_type"), m.required("body")
	res := response{status: http.StatusTooManyRequests, contentType: cmp.Or(contentType.text(), "application/json"), body: readBody(body)}
	if status.present() {
		if res.status = status.number(); res.status < 400 || res.status > 599 {
			status.failf("%d is not between 400 and 599", res.status)
		}
	}
	switch mediaType, _, err := mime.ParseMediaType(res.contentType); {
	case err != nil || !strings.Contains(mediaType, "/"):
		contentType.failf("%.64q is not a media type such as text/plain", res.contentType)
	case body.present() && (mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")) && !json.Valid(res.body):
		body.failf("it is not JSON; correct it, or set content_type")
	}
	return res
}

// maxConvertedBody bounds the YAML library's search for repeated fields, which
// takes quadratic time.
const maxConvertedBody = 8 << 10

// readBody returns text as it is, and a mapping or a list as JSON.
func readBody(v value) []byte {
	if !v.present() || !v.ok() {
		return nil
	}
	if v.node.Kind == yaml.ScalarNode {
		return []byte(v.node.Value)
	}
	if !expandsWithin(v.node, maxConvertedBody) {
		v.failf("a body over %d bytes must be written as text", maxConvertedBody)
		return nil
	}
	var data any
	if err := v.node.Load(&data); err != nil {
		v.failf("it has a field twice, or one whose name is not text")
	}
	body, err := json.Marshal(data)
	if err != nil {
		v.failf("JSON cannot hold it; put its names and unusual values in quotes")
	}
	return body
}

func (res response) write(w http.ResponseWriter, r *http.Request, d *middleware.Decision) {
	if d.Status != http.StatusTooManyRequests { // a missing key or a failed store, of which the body would be untrue
		middleware.ProblemDetails(w, r, d)
		return
	}
	w.Header().Set("Content-Type", res.contentType)
	w.WriteHeader(res.status)
	_, _ = w.Write(res.body) // it fails only when the caller has gone
}
