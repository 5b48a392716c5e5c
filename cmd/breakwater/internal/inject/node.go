package inject

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"
)

const (
	stringTag = "!!str"
	nullTag   = "!!null"
	// maxAliased bounds, in bytes, what the aliases of one input may stand for.
	// Real charts alias a few labels or a container.
	maxAliased = 32 << 20
)

var errAliases = errors.New("its aliases stand for more than 32 MiB, or for themselves; write the values out")

// path holds keys, and indexes in decimal.
type path []string

func (p path) to(keys ...string) path { return slices.Concat(p, keys) }
func (p path) at(index int) path      { return p.to(strconv.Itoa(index)) }

// in returns an empty node if nothing is there.
func (p path) in(n *yaml.Node) *yaml.Node {
	for _, step := range p {
		if n = children(n)[step]; n == nil {
			return new(yaml.Node)
		}
	}
	return n
}

// children follows kubectl where it departs from YAML: a repeated key or a merge (<<) overrides the keys above it.
func children(n *yaml.Node) map[string]*yaml.Node {
	found := map[string]*yaml.Node{}
	for i, child := range n.Content {
		switch {
		case n.Kind == yaml.SequenceNode:
			found[strconv.Itoa(i)] = child
		case i%2 == 0: // a key
		case n.Content[i-1].Value != "<<":
			found[n.Content[i-1].Value] = child
		case child.Kind == yaml.SequenceNode:
			for _, merged := range slices.Backward(child.Content) {
				maps.Copy(found, children(merged))
			}
		default:
			maps.Copy(found, children(child))
		}
	}
	return found
}

func stringsOf(mapping *yaml.Node) map[string]string {
	values := map[string]string{}
	for key, child := range children(mapping) {
		values[key] = child.Value
	}
	return values
}

// holds reports whether any key or value in n passes the test.
func holds(n *yaml.Node, test func(string) bool) bool {
	return n.Kind == yaml.ScalarNode && test(n.Value) || slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return holds(child, test) })
}

// same compares meanings, not layouts.
func same(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Value == b.Value && (a.Kind != yaml.ScalarNode || a.ShortTag() == b.ShortTag()) && slices.EqualFunc(a.Content, b.Content, same)
}

// expander replaces aliases by copies of what they stand for, so that an edit in one place cannot show in another.
type expander struct{ copied int }

func (e *expander) expand(n *yaml.Node) error {
	if from := n.Alias; from != nil {
		whole := e.copyOf(from)
		n.Kind, n.Style, n.Tag, n.Value, n.Content, n.Alias = whole.Kind, whole.Style, whole.Tag, whole.Value, whole.Content, nil
	}
	if e.copied > maxAliased {
		return errAliases
	}
	n.Anchor = ""
	for _, child := range n.Content {
		if err := e.expand(child); err != nil {
			return err
		}
	}
	return nil
}

func (e *expander) copyOf(n *yaml.Node) *yaml.Node {
	e.copied += int(reflect.TypeFor[yaml.Node]().Size()) + len(n.Value)
	twin := &yaml.Node{Kind: n.Kind, Style: n.Style, Tag: n.Tag, Value: n.Value, Alias: n.Alias}
	for _, child := range n.Content {
		twin.Content = append(twin.Content, e.copyOf(child))
	}
	return twin
}
