package yamldoc

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	// maxAliased bounds, in bytes, what the aliases of one file may stand for.
	// Real charts alias a few labels or a container.
	maxAliased = 32 << 20
	// itemsAtOnce spreads the cost of starting the library, and keeps its memory small.
	itemsAtOnce = 20
)

// ErrAliases is for a small file that stands for a huge or an endless one.
var ErrAliases = errors.New("its aliases stand for more than 32 MiB, or for themselves; write the values out")

// Aliases counts what the aliases of one file have stood for.
type Aliases struct {
	copied int
	// Last is the alias that was expanded last.
	Last *yaml.Node
}

// Expand replaces aliases by copies of what they stand for, so that an edit in one place cannot show in another.
func (a *Aliases) Expand(n *yaml.Node) error {
	if n.Alias != nil {
		a.Last = n
		overwrite(n, a.copyOf(n.Alias))
	}
	if a.copied > maxAliased {
		return ErrAliases
	}
	n.Anchor = ""
	for _, child := range n.Content {
		if err := a.Expand(child); err != nil {
			return err
		}
	}
	return nil
}

func (a *Aliases) copyOf(n *yaml.Node) *yaml.Node {
	a.copied += int(reflect.TypeFor[yaml.Node]().Size()) + len(n.Value)
	twin := &yaml.Node{Kind: n.Kind, Style: n.Style, Tag: n.Tag, Value: n.Value, Alias: n.Alias, Line: n.Line, Column: n.Column}
	for _, child := range n.Content {
		twin.Content = append(twin.Content, a.copyOf(child))
	}
	return twin
}

// readYAML returns a document node, which has no content if the text has only comments.
func readYAML(text string, aliases *Aliases) (*yaml.Node, error) {
	tree := new(yaml.Node)
	documents := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "\r\n", "\n")))
	if err := documents.Decode(tree); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := documents.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return nil, errors.Join(errors.New("a second document follows with no line of just --- before it"), err)
	}
	return tree, aliases.Expand(tree)
}

// writeYAML writes a List in batches, since the library holds all that it is given as events.
func writeYAML(tree *yaml.Node) ([]byte, error) {
	root := tree.Content[0]
	items := Node{Node: root}.Get("items").Node
	if items.Kind != yaml.SequenceNode || len(items.Content) == 0 || !slices.Contains(root.Content, items) {
		return dump(tree)
	}
	var written []byte
	for batch := range slices.Chunk(items.Content, itemsAtOnce) {
		text, err := dump(&yaml.Node{Kind: yaml.SequenceNode, Content: batch})
		if err != nil {
			return nil, err
		}
		written = append(written, text...)
	}
	defer overwrite(items, new(*items))
	marker := "items" + rand.Text()
	root.Style, items.Style, items.Content = 0, 0, []*yaml.Node{nodeOf(marker)}
	frame, err := dump(tree)
	return bytes.Replace(frame, []byte("- "+marker+"\n"), written, 1), err
}

func dump(n *yaml.Node) ([]byte, error) {
	return yaml.Dump(restyled(n), yaml.WithV3Defaults(), yaml.WithIndent(2), yaml.WithCompactSeqIndent(true), yaml.WithLineWidth(-1))
}

// restyled is a copy, since writing changes the nodes. It gives up the few styles that are not written back faithfully.
func restyled(original *yaml.Node) *yaml.Node {
	n := *original
	switch {
	case n.Style&yaml.FlowStyle != 0 && slices.ContainsFunc(n.Content, needsBlock):
		n.Style = 0
	case strings.Contains(n.Value, "\n") && strings.ContainsAny(n.Value[:1], " \t\n"):
		n.Style = yaml.DoubleQuotedStyle
	case n.Tag == "!!merge":
		n.Tag = "" // or it is spelt out
	case n.Style&yaml.FoldedStyle != 0:
		n.Style = yaml.LiteralStyle
	}
	n.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range original.Content {
		n.Content[i] = restyled(child)
	}
	return &n
}

// needsBlock reports whether n holds what would change if it were written between brackets.
func needsBlock(n *yaml.Node) bool {
	return n.HeadComment+n.LineComment+n.FootComment != "" || n.Tag == "!!null" || n.Tag == "!!timestamp" || slices.ContainsFunc(n.Content, needsBlock)
}
