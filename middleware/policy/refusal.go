package policy

import (
	"bytes"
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

// maxConvertedBody is far beyond any real refusal, which a flood is sent over and over.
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
	return appendJSON(nil, v, v.node)
}

// appendJSON keeps the order of a body's fields, and each value as it was typed. What JSON
// would not read as a number, such as 0123 or a date, is text.
func appendJSON(b []byte, body value, node *yaml.Node) []byte {
	appendText := func(text string) {
		quoted, _ := json.Marshal(text) // no string fails
		b = append(b, quoted...)
	}
	switch node = dealias(node); node.Kind { //nolint:exhaustive // the rest are single values
	case yaml.SequenceNode:
		b = append(b, '[')
		for _, item := range node.Content {
			b = append(appendJSON(b, body, item), ',')
		}
		return append(bytes.TrimSuffix(b, []byte(",")), ']')
	case yaml.MappingNode:
		m, seen := &mapping{value: body}, map[string]bool{}
		m.add(node, false)
		b = append(b, '{')
		for _, e := range m.entries {
			if e.key.Kind != yaml.ScalarNode || seen[e.key.Value] && !e.merged {
				body.failf("it has a field twice, or one whose name is not text")
			} else if !seen[e.key.Value] {
				seen[e.key.Value] = true
				appendText(e.key.Value)
				b = append(appendJSON(append(b, ':'), body, e.value), ',')
			}
		}
		return append(bytes.TrimSuffix(b, []byte(",")), '}')
	}
	switch tag := node.ShortTag(); {
	case tag == "!!null":
		return append(b, "null"...)
	case tag == "!!bool":
		return append(b, strings.ToLower(node.Value)...)
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(node.Value)):
		return append(b, node.Value...)
	case tag == "!!float" && strings.ContainsAny(node.Value, "nN"): // .inf and .nan
		body.failf("JSON cannot hold it; put its unusual values in quotes")
	}
	appendText(node.Value)
	return b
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
