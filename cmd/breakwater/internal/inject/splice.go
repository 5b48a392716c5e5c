package inject

import (
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// The parser tells where a node starts but not where it ends, so the functions
// here find that. They may be wrong, or give up with "": document checks them.

// spliceKey replaces a key's value, or adds the key at the end of its mapping.
func spliceKey(text string, at path, value any) string {
	above, name := at.split()
	parent := nodeAt(text, above)
	if parent == nil || parent.Kind != yaml.MappingNode || len(parent.Content) == 0 {
		return ""
	}
	key, old := entry(parent, name)
	whole := block(map[string]any{name: value})
	if key == nil {
		last := parent.Content[len(parent.Content)-2]
		if isFlow(parent) {
			return insertInFlow(text, last, flow(name)+": "+flow(value))
		}
		return insertLines(text, blockEnd(text, last, last.Column-1, true), last.Column-1, whole)
	}
	start, indent := offset(text, old), key.Column-1
	if isFlow(parent) {
		return text[:start] + flow(value) + text[flowEnd(text, start):]
	}
	head, body, _ := strings.Cut(strings.TrimPrefix(whole, name+":"), "\n")
	start = offset(text, key)
	// The rest of the key's line: its colon, a value, and perhaps a comment that must stay.
	parts := keyLine.FindStringSubmatchIndex(text[start:lineEnd(text, start)])
	if parts == nil {
		return ""
	}
	rest := text[start+parts[3] : lineEnd(text, start)]
	end := lineEnd(text, start)
	if old.Line > key.Line && (old.Value != "" || len(old.Content) > 0) || old.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		end = blockEnd(text, key, indent, true)
	}
	before := text[:start+parts[2]] + head + rest
	return insertLines(before+text[end:], len(before), indent, body)
}

var keyLine = regexp.MustCompile(`^[^:]*:(.*?)(?:[ \t]+#.*|\s*)\n?$`)

// spliceItem adds an item after the one at the path.
func spliceItem(text string, at path, item any) string {
	above, _ := at.split()
	list, previous := nodeAt(text, above), nodeAt(text, at)
	switch {
	case previous == nil:
		return ""
	case isFlow(list):
		return insertInFlow(text, previous, flow(item))
	}
	dash := strings.LastIndexByte(text[:offset(text, previous)], '-')
	indent := dash - strings.LastIndexByte(text[:max(dash, 0)], '\n') - 1
	return insertLines(text, blockEnd(text, previous, indent, false), max(indent, 0), block([]any{item}))
}

func nodeAt(text string, at path) *yaml.Node {
	var root yaml.Node
	if yaml.Unmarshal([]byte(text), &root) != nil || len(root.Content) == 0 {
		return nil
	}
	node := root.Content[0]
	for _, step := range at {
		if i, err := strconv.Atoi(step); err == nil && node.Kind == yaml.SequenceNode && i < len(node.Content) {
			node = node.Content[i]
		} else if _, node = entry(node, step); node == nil {
			return nil
		}
	}
	return node
}

// entry finds the last of a repeated key, which is the one that counts.
func entry(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	for i := len(mapping.Content) - 2; i >= 0 && mapping.Kind == yaml.MappingNode; i -= 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i], mapping.Content[i+1]
		}
	}
	return nil, nil
}

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

// offset turns a line, and a column in characters, into bytes.
func offset(text string, node *yaml.Node) int {
	start := 0
	for range node.Line - 1 {
		start = lineEnd(text, start)
	}
	column := 1
	for i := range text[start:] {
		if column == node.Column {
			return start + i
		}
		column++
	}
	return len(text)
}

// lineEnd is just past the line break.
func lineEnd(text string, from int) int {
	if i := strings.IndexByte(text[from:], '\n'); i >= 0 {
		return from + i + 1
	}
	return len(text)
}

// blockEnd is past the last line of an entry whose key or dash has this indent.
// A key's list may have its dashes, or a closing bracket, at the key's own indent.
func blockEnd(text string, node *yaml.Node, indent int, isKey bool) int {
	end := lineEnd(text, offset(text, node))
	next := end
	for line := range strings.Lines(text[end:]) {
		next += len(line)
		content := strings.TrimSpace(line)
		depth := len(line) - len(strings.TrimLeft(line, " "))
		switch {
		case content == "":
		case depth > indent, content[0] == ']', content[0] == '}', isKey && depth == indent && (content == "-" || strings.HasPrefix(content, "- ")):
			end = next
		case content[0] != '#':
			return end
		}
	}
	return end
}

func insertLines(text string, at, indent int, lines string) string {
	var added strings.Builder
	if lines != "" && !strings.HasSuffix(text[:at], "\n") {
		added.WriteString("\n")
	}
	for line := range strings.Lines(lines) {
		added.WriteString(strings.Repeat(" ", indent) + line)
	}
	return text[:at] + withLineEndsOf(text, added.String()) + text[at:]
}

// flowToken is a quoted string, a comment, a bracket or comma, or a word.
var flowToken = regexp.MustCompile(`"(?:[^"\\]|\\[\s\S])*"|'(?:[^']|'')*'|#.*|[][{},:]|[^][{},:\s]+`)

// flowEnd is past the last token of an entry in brackets or braces.
func flowEnd(text string, start int) int {
	end, depth := start, 0
	for next := start; ; {
		token := flowToken.FindStringIndex(text[next:])
		if token == nil {
			return end
		}
		first := text[next+token[0]]
		next += token[1]
		switch {
		case first == '#':
			continue
		case depth == 0 && strings.IndexByte(",]}", first) >= 0:
			return end
		case first == '[' || first == '{':
			depth++
		case first == ']' || first == '}':
			depth--
		}
		end = next
	}
}

func insertInFlow(text string, after *yaml.Node, added string) string {
	end := flowEnd(text, offset(text, after))
	return text[:end] + ", " + added + text[end:]
}
