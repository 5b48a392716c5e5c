package inject

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	stringTag = "!!str"
	nullTag   = "!!null"
	// maxAliased bounds, in bytes, what the aliases of one input may stand for.
	// Real charts alias a few labels or a container.
	maxAliased = 32 << 20
)

var (
	errAliases = errors.New("its aliases stand for more than 32 MiB, or for themselves; write the values out")
	nodeSize   = int(reflect.TypeFor[yaml.Node]().Size())
)

// path holds keys, and indexes in decimal.
type path []string

func (p path) to(keys ...string) path { return slices.Concat(p, keys) }
func (p path) at(index int) path      { return p.to(strconv.Itoa(index)) }

// in returns an empty node if nothing is there. Of repeated keys, the last counts.
func (p path) in(n *yaml.Node) *yaml.Node {
	for _, step := range p {
		next := new(yaml.Node)
		for i, child := range n.Content {
			if n.Kind == yaml.SequenceNode && strconv.Itoa(i) == step || n.Kind == yaml.MappingNode && i%2 == 1 && n.Content[i-1].Value == step {
				next = child
			}
		}
		n = next
	}
	return n
}

func stringsOf(mapping *yaml.Node) map[string]string {
	values := map[string]string{}
	for i := 1; i < len(mapping.Content); i += 2 {
		values[mapping.Content[i-1].Value] = mapping.Content[i].Value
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

// needsBlock reports whether n holds what would change if it were written between brackets.
func needsBlock(n *yaml.Node) bool {
	return n.HeadComment+n.LineComment+n.FootComment != "" || n.Tag == nullTag || n.Tag == "!!timestamp" || slices.ContainsFunc(n.Content, needsBlock)
}

// expander replaces aliases and merge keys by copies of what they stand for, so
// that an edit in one place cannot show in another.
type expander struct{ copied int }

func (e *expander) expand(n *yaml.Node) error {
	if n.Kind == yaml.AliasNode {
		whole := e.copyOf(n.Alias)
		if e.copied > maxAliased {
			return errAliases
		}
		whole.HeadComment, whole.LineComment, whole.FootComment = n.HeadComment, n.LineComment, n.FootComment
		*n = *whole
	}
	n.Anchor = ""
	for _, child := range n.Content {
		if err := e.expand(child); err != nil {
			return err
		}
	}
	if n.Kind == yaml.MappingNode && slices.ContainsFunc(n.Content, isMergeKey) {
		return flatten(n)
	}
	return nil
}

func (e *expander) copyOf(n *yaml.Node) *yaml.Node {
	e.copied += nodeSize + len(n.Value)
	twin := &yaml.Node{Kind: n.Kind, Style: n.Style, Tag: n.Tag, Value: n.Value, Alias: n.Alias}
	for _, child := range n.Content {
		twin.Content = append(twin.Content, e.copyOf(child))
	}
	return twin
}

func isMergeKey(n *yaml.Node) bool { return n.Value == "<<" && n.ShortTag() == "!!merge" }

// flatten follows kubectl where it departs from YAML: a merge overrides the keys above it.
func flatten(mapping *yaml.Node) error {
	var pairs []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		if !isMergeKey(pair[0]) {
			pairs = append(pairs, pair...)
			continue
		}
		merged := pair[1:]
		if pair[1].Kind == yaml.SequenceNode {
			merged = pair[1].Content
		}
		for _, other := range slices.Backward(merged) {
			if other.Kind != yaml.MappingNode {
				return errors.New("a merge key (<<) stands for something that is not a mapping")
			}
			pairs = append(pairs, other.Content...)
		}
		if len(pairs) > 0 {
			inherit(pairs[len(pairs)-2], pair)
		}
	}
	mapping.Content = nil
	places := map[string]int{}
	for pair := range slices.Chunk(pairs, 2) {
		if i, seen := places[pair[0].Value]; seen {
			inherit(pair[0], mapping.Content[i:i+2])
			copy(mapping.Content[i:], pair)
			continue
		}
		places[pair[0].Value] = len(mapping.Content)
		mapping.Content = append(mapping.Content, pair...)
	}
	return nil
}

// inherit puts above a key the comments of a pair that is going.
func inherit(key *yaml.Node, pair []*yaml.Node) {
	comments := []string{pair[0].HeadComment, pair[0].LineComment, pair[1].LineComment, pair[0].FootComment, key.HeadComment}
	key.HeadComment = strings.Join(filter(comments, func(comment string) bool { return comment != "" }), "\n")
}

// restyled is a copy, since writing changes the nodes. It gives up the few styles that are not written back faithfully.
func restyled(original *yaml.Node) *yaml.Node {
	n := *original
	switch {
	case n.Style&yaml.FlowStyle != 0 && slices.ContainsFunc(n.Content, needsBlock):
		n.Style = 0
	case n.Style&yaml.FoldedStyle != 0:
		n.Style = yaml.LiteralStyle
	}
	n.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range original.Content {
		n.Content[i] = restyled(child)
	}
	return &n
}

func toYAML(n *yaml.Node) ([]byte, error) {
	return yaml.Dump(restyled(n), yaml.WithV3Defaults(), yaml.WithIndent(2), yaml.WithCompactSeqIndent(true), yaml.WithLineWidth(-1))
}
