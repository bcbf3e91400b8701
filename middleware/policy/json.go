package policy

import (
	"bytes"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v4"
)

// fromJSON returns the tree that the YAML parser would make of valid JSON, were it not
// to refuse some of JSON's escapes.
func fromJSON(data []byte) *yaml.Node {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	open, line := []*yaml.Node{new(yaml.Node)}, 1
	for from := int64(0); ; from = decoder.InputOffset() {
		token, err := decoder.Token()
		if err != nil { // the end, since the data is valid
			return open[0].Content[0]
		}
		line += bytes.Count(data[from:decoder.InputOffset()], []byte("\n"))
		node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!float", Value: fmt.Sprint(token), Line: line}
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			*node = yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Style: yaml.FlowStyle, Line: line}
		case json.Delim('['):
			*node = yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq", Style: yaml.FlowStyle, Line: line}
		case true, false:
			node.Tag = "!!bool"
		case nil:
			node.Tag, node.Value = "!!null", "null"
		case node.Value:
			node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
		}
		parent := open[len(open)-1]
		if parent.Content = append(parent.Content, node); node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
}
