package policy

import (
	"bytes"
	"errors"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"
)

// YAML that is cut short is often still valid, and its tail is where a layer's
// routes and exceptions stand. This file tells such YAML from a whole policy.

// checkSuccessor returns an error if next may be only the start of a file.
func (d *document) checkSuccessor(next *document, writtenInPlace bool) error {
	var cause string
	switch {
	case next.closed():
		return nil
	case d.closed():
		cause = `the policy in force marks its end and this file does not; its last line must be "..."`
	case writtenInPlace && !reachesEnd(next.root, d.root):
		cause = `it stops before the end of the policy in force; if that is meant, add a last line "..."`
	case writtenInPlace && d.endsLine() && !next.endsLine():
		cause = "it has lost its final line break"
	default:
		return nil
	}
	return &Error{File: next.name, Err: errors.New("the file looks half-written: " + cause)}
}

// endMarker is YAML's own, which cannot be part of a value.
var endMarker = regexp.MustCompile(`[\r\n]\.\.\.(?:\s+#[^\r\n]*)*\s*$`)

// closed reports that the file shows where it ends, so that it cannot be the
// start of a longer policy.
func (d *document) closed() bool {
	return d.root.Style&yaml.FlowStyle != 0 || endMarker.Match(d.ascii())
}

func (d *document) endsLine() bool {
	text := bytes.TrimRight(d.ascii(), " \t")
	return bytes.HasSuffix(text, []byte("\n")) || bytes.HasSuffix(text, []byte("\r"))
}

// ascii makes the ASCII characters of a UTF-16 file read like those of any other.
func (d *document) ascii() []byte {
	return bytes.ReplaceAll(d.data, []byte{0}, nil)
}

// reachesEnd reports whether next has the place where old ends, with any value.
func reachesEnd(next, old *yaml.Node) bool {
	last := len(old.Content) - 1
	switch {
	case last < 0 || next.Kind != old.Kind || next.Style&yaml.FlowStyle != 0:
		return !isNull(next) || isNull(old)
	case old.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(next.Content, 2) {
			if fold(pair[0].Value) == fold(old.Content[last-1].Value) {
				return reachesEnd(pair[1], old.Content[last])
			}
		}
		return false
	}

	tail := old.Content[last]
	if slices.ContainsFunc(next.Content, func(item *yaml.Node) bool { return equal(item, tail) }) {
		return true
	}
	// The last element was edited, or is missing. An edited one stands no earlier
	// than it did, and is none of the others pushed down by an insertion.
	for _, item := range next.Content[min(last, len(next.Content)):] {
		same := func(other *yaml.Node) bool { return equal(firstValue(item), firstValue(other)) }
		if same(tail) || !slices.ContainsFunc(old.Content, same) {
			return reachesEnd(item, tail)
		}
	}
	return false
}

// firstValue tells the elements of a list apart: for a layer, it is the name.
func firstValue(item *yaml.Node) *yaml.Node {
	if item.Kind == yaml.MappingNode && len(item.Content) > 0 {
		return item.Content[1]
	}
	return item
}

func equal(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, equal)
}
