package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"
)

// parseDocument reads a file that is YAML of a bounded size, whatever it says.
func parseDocument(name string, data []byte) (*yaml.Node, error) {
	fail := func(line int, format string, args ...any) (*yaml.Node, error) {
		return nil, &Error{File: name, Line: line, Err: fmt.Errorf(format, args...)}
	}
	if len(data) > MaxSize {
		return fail(0, "the file is larger than 1 MB (%d bytes)", MaxSize)
	}
	var all []yaml.Node
	if text := bytes.TrimPrefix(data, []byte("\ufeff")); json.Valid(text) {
		all = []yaml.Node{{Content: []*yaml.Node{fromJSON(text)}}}
	} else if err := yaml.Load(data, &all, yaml.WithAllDocuments()); err != nil {
		if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
			return fail(syntax.Mark.Line, "not valid YAML or JSON: %s", describeSyntax(syntax))
		}
		return fail(0, "not valid YAML or JSON: %w", err)
	}

	var root *yaml.Node
	for _, doc := range all {
		switch node := doc.Content[0]; {
		case isNull(node):
		case root != nil:
			return fail(node.Line, "a second YAML document starts here, and a policy is one")
		default:
			root = node
		}
	}
	if root == nil {
		return fail(0, "the file is empty")
	}
	if !expandsWithin(root, MaxSize) {
		return fail(0, "the file's aliases expand to more than 1 MB (%d bytes)", MaxSize)
	}
	return root, nil
}

// describeSyntax adds the likely cause to the parser's commonest messages.
func describeSyntax(err *yaml.LoadError) string {
	switch {
	case strings.HasPrefix(err.Message, "unknown anchor"): // it quotes the name, which may be a caller's key
		return "an alias has no anchor; put text that starts with * in quotes"
	case strings.Contains(err.Message, "cannot start any token"):
		return err.Message + ", such as a tab in the indentation, a backtick or @"
	case strings.HasPrefix(err.Message, "mapping values are not allowed"):
		return err.Message + "; here and above, check the indentation, that a plain space follows each colon, and that comments start with #"
	case strings.HasSuffix(err.Message, "expected ',' or ']'"):
		return fmt.Sprintf("%s in the list from line %d; inside […], quote text that has a {wildcard}", err.Message, err.ContextMark.Line)
	case err.ContextMark.Line != 0 && err.ContextMark.Line != err.Mark.Line:
		return fmt.Sprintf("%s, %s from line %d", err.Message, err.ContextMsg, err.ContextMark.Line)
	}
	return err.Message
}

// expandsWithin does work in proportion to budget, even if aliases form a cycle.
func expandsWithin(root *yaml.Node, budget int) bool {
	for pending := []*yaml.Node{root}; len(pending) > 0 && budget >= 0; {
		node := dealias(pending[len(pending)-1])
		pending = append(pending[:len(pending)-1], node.Content...)
		budget -= len(node.Value) + len(node.Content)
	}
	return budget >= 0
}

func dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}
