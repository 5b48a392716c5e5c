package setup

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
)

// maxNodes stops aliases that multiply. A large pod has about a thousand.
const maxNodes = 200_000

// document is an operator's YAML, which keeps its comments through an edit, and
// every byte if there is none.
type document struct {
	mapping
	text []byte
	top  *yaml.Node
}

// mapping is a part of a document. A path is keys joined by dots. What is not there reads as empty.
type mapping struct {
	node   *yaml.Node
	edited *bool
}

func parseDocument(file string, text []byte) (*document, error) {
	var top yaml.Node
	if err := yaml.Unmarshal(text, &top); err != nil {
		return nil, process.Invalid(file, "YAML file", err)
	}
	if len(top.Content) == 0 || top.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New(show(file) + " holds no settings")
	}
	budget := maxNodes
	whole := expand(&top, &budget)
	if budget < 0 {
		return nil, errors.New(show(file) + " expands to too many values")
	}
	// Kubernetes takes text that starts with a brace for JSON, which our output is not.
	whole.Content[0].Style = 0
	return &document{mapping{whole.Content[0], new(bool)}, text, whole}, nil
}

// expand copies a node with its aliases and merges written out, so that an edit changes one place.
func expand(n *yaml.Node, budget *int) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	*budget--
	copied := *n
	copied.Anchor, copied.Content = "", nil
	for i := 0; i < len(n.Content) && *budget >= 0; i++ {
		copied.Content = append(copied.Content, expand(n.Content[i], budget))
	}
	at := indexOf(&copied, "<<")
	if at < 0 {
		return &copied
	}
	merged := copied.Content[at : at+1]
	if merged[0].Kind == yaml.SequenceNode {
		merged = merged[0].Content
	}
	copied.Content = slices.Concat(copied.Content[:at-1], copied.Content[at+1:])
	for _, from := range merged {
		for pair := range slices.Chunk(from.Content, 2) {
			if indexOf(&copied, pair[0].Value) < 0 {
				copied.Content = append(copied.Content, pair...)
			}
		}
	}
	return &copied
}

// indexOf finds a key's value in a node's Content.
func indexOf(n *yaml.Node, key string) int {
	for i := 1; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i-1].Value == key {
			return i
		}
	}
	return -1
}

func (d *document) bytes() ([]byte, error) {
	if !*d.edited {
		return d.text, nil
	}
	return yaml.Dump(d.top, yaml.WithV4Defaults(), yaml.WithLineWidth(-1))
}

func (m mapping) at(path string) mapping {
	for key := range strings.SplitSeq(path, ".") {
		i := indexOf(m.node, key)
		if i < 0 || m.node.Content[i].ShortTag() == "!!null" {
			return mapping{new(yaml.Node), m.edited}
		}
		m.node = m.node.Content[i]
	}
	return m
}

func (m mapping) has(path string) bool { return !m.at(path).node.IsZero() }

func (m mapping) get(path string) string { return m.at(path).node.Value }

func (m mapping) items(path string) (items []mapping) {
	for _, item := range m.at(path).node.Content {
		items = append(items, mapping{item, m.edited})
	}
	return items
}

func scalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

func (m mapping) set(path, value string) {
	if m.get(path) != value {
		m.put(path, scalar(value))
	}
}

// fill sets a value that is not there.
func (m mapping) fill(path, value string) {
	if !m.has(path) {
		m.set(path, value)
	}
}

func (m mapping) put(path string, value *yaml.Node) {
	*m.edited = true
	key, rest, nested := strings.Cut(path, ".")
	if nested {
		if !m.has(key) {
			m.put(key, &yaml.Node{Kind: yaml.MappingNode})
		}
		m.at(key).put(rest, value)
	} else if i := indexOf(m.node, key); i >= 0 {
		value.LineComment, m.node.Content[i] = m.node.Content[i].LineComment, value
	} else {
		m.node.Content = append(m.node.Content, scalar(key), value)
	}
}

// remove also drops a section that it leaves empty.
func (m mapping) remove(section, key string) {
	if part := m.at(section).node; indexOf(part, key) >= 0 {
		i := indexOf(part, key)
		*m.edited, part.Content = true, slices.Delete(part.Content, i-1, i+1)
		if i = indexOf(m.node, section); len(part.Content) == 0 {
			m.node.Content = slices.Delete(m.node.Content, i-1, i+1)
		}
	}
}

// setList makes a list hold these items.
func (m mapping) setList(path string, items []mapping) {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range items {
		list.Content = append(list.Content, item.node)
	}
	m.put(path, list)
}

// push adds to a list a mapping of paths and values, and returns it.
func (m mapping) push(path string, pathValue ...string) mapping {
	item := mapping{&yaml.Node{Kind: yaml.MappingNode}, m.edited}
	for pair := range slices.Chunk(pathValue, 2) {
		item.set(pair[0], pair[1])
	}
	m.setList(path, append(m.items(path), item))
	return item
}

// named returns the first item of a list with that name.
func (m mapping) named(path, name string) (item mapping, found bool) {
	for _, item := range m.items(path) {
		if item.get("name") == name {
			return item, true
		}
	}
	return item, false
}
