package config

import (
	"slices"

	"go.yaml.in/yaml/v4"
)

// YAML returns every setting in effect, defaults included, as a file that loads
// to the same Config. It holds no secret, since a Config holds none.
func (c *Config) YAML() ([]byte, error) {
	return yaml.Dump(configKeys(c).encode(), yaml.WithV4Defaults(), yaml.WithLineWidth(-1))
}

func (s section) encode() *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for _, f := range s {
		if encoded := f.value.encode(); encoded != nil {
			n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: f.key}, encoded)
		}
	}
	if len(n.Content) == 0 {
		return nil
	}
	return n
}

func (l list[T]) encode() *yaml.Node {
	if *l.items == nil {
		return nil
	}
	n := &yaml.Node{Kind: yaml.SequenceNode}
	for i := range *l.items {
		n.Content = append(n.Content, l.item(&(*l.items)[i]).encode())
	}
	if !slices.ContainsFunc(n.Content, func(item *yaml.Node) bool { return item.Kind != yaml.ScalarNode }) {
		n.Style = yaml.FlowStyle
	}
	return n
}

func (v scalar) encode() *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: v.format()}
	if n.Value == "" {
		return nil
	}
	if v.isText {
		n.Tag = "!!str"
	}
	return n
}
