package inject

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// readYAML returns a document node, which has no content if the text has only comments.
func readYAML(text string, aliases *expander) (*yaml.Node, error) {
	tree := new(yaml.Node)
	documents := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "\r\n", "\n")))
	if err := documents.Decode(tree); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := documents.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return nil, errors.Join(errors.New("a second document follows with no line of just --- before it"), err)
	}
	return tree, aliases.expand(tree)
}

// itemsAtOnce spreads the cost of starting the library, and keeps its memory small.
const itemsAtOnce = 20

// writeYAML writes a List in batches, since the library holds all that it is given as events.
func writeYAML(tree *yaml.Node) ([]byte, error) {
	root := tree.Content[0]
	items := path{"items"}.in(root)
	if items.Kind != yaml.SequenceNode || !slices.Contains(root.Content, items) {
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
	return n.HeadComment+n.LineComment+n.FootComment != "" || n.Tag == nullTag || n.Tag == "!!timestamp" || slices.ContainsFunc(n.Content, needsBlock)
}
