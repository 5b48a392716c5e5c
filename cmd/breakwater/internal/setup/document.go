package setup

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config/yamldoc"
)

// document is a file of settings that is being edited.
type document struct {
	section
	yamldoc.File
	original string
}

// section is a part of a document, in which a path is keys joined by dots.
type section struct{ node yamldoc.Node }

func parseDocument(name string, text []byte) (*document, error) {
	file, err := process.ParseYAML(name, text)
	root := file.Root()
	if root.Kind != yaml.MappingNode {
		return nil, cmp.Or(err, errors.New(show(name)+" holds no settings"))
	}
	root.Style = 0 // Kubernetes takes text that starts with a brace for JSON.
	return &document{section{root}, file, string(text)}, nil
}

func (d *document) bytes() ([]byte, error) {
	text, err := d.Text()
	return []byte(text), err
}

// mergesFirst puts each merge (<<) before its mapping's own keys. In a config those
// win wherever they stand, and in a document the last key does.
func mergesFirst(n *yaml.Node) {
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 && child.Value == "<<" {
			n.Content = slices.Concat(n.Content[i:i+2], n.Content[:i], n.Content[i+2:])
		}
		mergesFirst(child)
	}
}

func (s section) at(path string) yamldoc.Node { return s.node.Get(strings.Split(path, ".")...) }

func (s section) has(path string) bool { return s.at(path).Exists() }

func (s section) get(path string) string { return s.at(path).Value }

func (s section) items(path string) (items []section) {
	for _, item := range s.at(path).Children() {
		items = append(items, section{item})
	}
	return items
}

// set leaves alone what has the wrong shape, so that the mistake is reported and not painted over.
func (s section) set(path, value string) {
	n := s.node
	for key := range strings.SplitSeq(path, ".") {
		if n.Exists() && n.Kind != yaml.MappingNode {
			return
		}
		n = n.Get(key)
	}
	if n.Value != value && len(n.Content) == 0 {
		n.Set(value)
	}
}

// fill sets a value that is not there.
func (s section) fill(path, value string) { s.set(path, cmp.Or(s.get(path), value)) }

// remove also drops a mapping that it leaves empty.
func (s section) remove(path, key string) {
	s.at(path).Get(key).Remove()
	if left := s.at(path); left.Kind == yaml.MappingNode && len(left.Content) == 0 {
		left.Remove()
	}
}

// named returns the first item of a list with that name.
func (s section) named(path, name string) (item section, found bool) {
	for _, item := range s.items(path) {
		if item.get("name") == name {
			return item, true
		}
	}
	return item, false
}

// ensure is named, but adds the item if need be.
func (s section) ensure(path, name string) section {
	if _, found := s.named(path, name); !found {
		s.at(path).Add(map[string]string{"name": name})
	}
	item, _ := s.named(path, name)
	return item
}
