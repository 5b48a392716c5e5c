package inject

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// document is the text between two lines of dashes. It comes out as it went in unless it is edited.
type document struct {
	separator, text string
	// line is where the text starts in the input.
	line int
	// tree may hold several values: a run of JSON has them, and a new object joins its neighbour's.
	tree           *yaml.Node
	isJSON, edited bool
}

// render puts between before each value but the first.
func (d *document) render(between string) (string, error) {
	if !d.edited {
		return d.separator + d.text, nil
	}
	write := writeYAML
	if d.isJSON {
		write = writeJSON
	}
	var values []string
	page := *d.tree // the first value keeps the document's comments
	for value := range slices.Chunk(d.tree.Content, 1) {
		page.Content = value
		text, err := write(&page)
		if err != nil {
			return "", err
		}
		values, page = append(values, string(text)), yaml.Node{Kind: yaml.DocumentNode}
	}
	if strings.Contains(d.text, "\r\n") {
		return d.separator + strings.ReplaceAll(strings.Join(values, between), "\n", "\r\n"), nil
	}
	return d.separator + strings.Join(values, between), nil
}

// editor changes a mapping within a document.
type editor struct {
	doc  *document
	root *yaml.Node
}

func (e editor) get(at ...string) *yaml.Node { return path(at).in(e.root) }

// set makes the mappings above the value if need be, and keeps the comments of what it replaces.
func (e editor) set(at path, value *yaml.Node) {
	old := at.in(e.root)
	if same(old, value) {
		return
	}
	e.doc.edited = true
	if old.Kind != 0 {
		old.Kind, old.Style, old.Tag, old.Value, old.Content = value.Kind, value.Style, value.Tag, value.Value, value.Content
		return
	}
	above, key := at[:len(at)-1], at[len(at)-1]
	if len(above) > 0 && (above.in(e.root).Kind != yaml.MappingNode || len(above.in(e.root).Content) == 0) {
		e.set(above, &yaml.Node{Kind: yaml.MappingNode})
	}
	parent := above.in(e.root)
	parent.Content = append(parent.Content, nodeOf(key), value)
}

// add appends to a list, which may be absent.
func (e editor) add(at path, item *yaml.Node) {
	list := at.in(e.root)
	e.set(at, &yaml.Node{Kind: yaml.SequenceNode, Style: list.Style & yaml.FlowStyle, Content: append(slices.Clone(list.Content), item)})
}
