package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
	kubeyaml "sigs.k8s.io/yaml"
)

const stringTag = "!!str"

// readJSON is nil unless the text is a run of JSON values. YAML parsers do not know all of JSON's escapes.
func readJSON(text string) *yaml.Node {
	tree := &yaml.Node{Kind: yaml.DocumentNode}
	for from := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true)); ; {
		value, err := readValue(from)
		if errors.Is(err, io.EOF) {
			return tree
		} else if err != nil {
			return nil
		}
		tree.Content = append(tree.Content, value)
	}
}

func readValue(from *jsontext.Decoder) (*yaml.Node, error) {
	token, err := from.ReadToken()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.SequenceNode}
	switch token.Kind() {
	case '"':
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: stringTag, Style: yaml.DoubleQuotedStyle, Value: token.String()}, nil
	case '{':
		n.Kind = yaml.MappingNode
	case '[':
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: token.String()}, nil
	}
	for from.PeekKind() != '}' && from.PeekKind() != ']' {
		child, err := readValue(from)
		if err != nil {
			return nil, err
		}
		n.Content = append(n.Content, child)
	}
	_, err = from.ReadToken()
	return n, err
}

func writeJSON(tree *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	err := writeValue(jsontext.NewEncoder(&out, jsontext.WithIndent("  "), jsontext.AllowDuplicateNames(true)), tree.Content[0])
	return out.Bytes(), err
}

func writeValue(to *jsontext.Encoder, n *yaml.Node) error {
	begin, end := jsontext.BeginObject, jsontext.EndObject
	switch {
	case n.Kind == yaml.ScalarNode && (n.Tag == stringTag || !json.Valid([]byte(n.Value))):
		return to.WriteToken(jsontext.String(n.Value))
	case n.Kind == yaml.ScalarNode:
		return to.WriteValue(jsontext.Value(n.Value))
	case n.Kind == yaml.SequenceNode:
		begin, end = jsontext.BeginArray, jsontext.EndArray
	}
	if err := to.WriteToken(begin); err != nil {
		return err
	}
	for _, child := range n.Content {
		if err := writeValue(to, child); err != nil {
			return err
		}
	}
	return to.WriteToken(end)
}

// nodeOf takes a Node, or one of the program's own values, which always encode.
func nodeOf(value any) *yaml.Node {
	if n, isNode := value.(Node); isNode {
		return n.Node
	}
	data, _ := json.Marshal(value)
	n := readJSON(string(data)).Content[0]
	unquote(n)
	return n
}

// unquote leaves quotes where kubectl needs them, as on "no" and "8443".
func unquote(n *yaml.Node) {
	if n.Tag == stringTag {
		if written, _ := kubeyaml.Marshal(n.Value); strings.Contains(n.Value, "\n") {
			n.Style = yaml.LiteralStyle
		} else if string(written) == n.Value+"\n" {
			n.Style = 0
		}
	}
	for _, child := range n.Content {
		unquote(child)
	}
}
