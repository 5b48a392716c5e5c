package inject

import (
	"strings"

	"go.yaml.in/yaml/v4"
)

// listItems cuts a List in block style at its dashes, so that each item is kept
// or written by itself, as a document is. It returns nothing unless every piece
// parses alone, which an alias to another item does not.
func (s *stream) listItems(part document) (pieces []*document, itemKind string) {
	piece, start, end := &document{separator: part.separator, line: part.line}, 0, 0
	pieces = append(pieces, piece)
	dash, inItems, number := "", false, part.line
	for line := range strings.Lines(part.text) {
		content := strings.TrimLeft(line, " ")
		if inItems && dash == "" && strings.HasPrefix(content, "- ") {
			dash = line[:len(line)-len(content)] + "- "
		}
		isItem := inItems && dash != "" && strings.HasPrefix(line, dash)
		if isItem || inItems && !strings.ContainsAny(line[:1], " #-\r\n") {
			piece, start, inItems = &document{line: number, indent: strings.TrimSuffix(dash, "- ")}, end, isItem
			pieces = append(pieces, piece)
		}
		inItems = inItems || len(pieces) == 1 && strings.TrimRight(line, " \r\n") == "items:"
		end, number = end+len(line), number+1
		piece.text = part.text[start:end]
	}
	if dash == "" {
		return nil, ""
	}
	items, frame := pieces[1:], pieces[0].text
	if !inItems {
		items, frame = items[:len(items)-1], frame+piece.text
	}
	tree, err := parseYAML(frame, &s.aliases)
	if err != nil || len(tree.Content) == 0 || (path{"items"}).in(tree.Content[0]).Tag != nullTag {
		return nil, ""
	}
	itemKind, isList := strings.CutSuffix(path{"kind"}.in(tree.Content[0]).Value, "List")
	for _, item := range items {
		item.tree, err = parseYAML(item.text, &s.aliases)
		if err != nil || !isList || item.tree.Content[0].Kind != yaml.SequenceNode {
			return nil, ""
		}
	}
	return pieces, itemKind
}
