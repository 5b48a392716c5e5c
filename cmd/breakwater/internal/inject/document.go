package inject

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// document is one YAML document or JSON value. It comes out as it went in unless it is edited.
type document struct {
	// separator is the line of dashes before the text, if there is one.
	separator, text string
	// indent is that of the dash, for an item that was cut from a List.
	indent string
	// line is where the text starts in the input.
	line int
	// tree is a document node, which has no content if the text has only comments.
	tree           *yaml.Node
	isJSON, edited bool
}

var filledLine = regexp.MustCompile(`.+`)

func wrap(root *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{root}}
}

func parseYAML(text string, aliases *expander) (*yaml.Node, error) {
	tree := new(yaml.Node)
	documents := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "\r\n", "\n")))
	if err := documents.Decode(tree); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := documents.Decode(new(yaml.Node)); err == nil {
		return nil, errors.New("a second document follows with no line of just --- before it")
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return tree, aliases.expand(tree)
}

// render reads what it wrote back in, so that no fault in writing can change what is applied.
func (d *document) render() (string, error) {
	if !d.edited {
		return d.separator + d.text, nil
	}
	var text string
	if d.isJSON {
		var out bytes.Buffer
		if err := writeJSON(jsontext.NewEncoder(&out, jsontext.WithIndent("  "), jsontext.AllowDuplicateNames(true)), d.tree.Content[0]); err != nil {
			return "", err
		}
		text = out.String()
	} else {
		out, err := toYAML(d.tree)
		if err != nil {
			return "", err
		}
		text = string(out)
		if again, err := parseYAML(text, new(expander)); err != nil || !same(again, d.tree) {
			return "", errors.New("its layout cannot be written back with the same meaning; pipe it in as JSON")
		}
		text = filledLine.ReplaceAllString(text, d.indent+"$0")
	}
	if strings.Contains(d.text, "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return d.separator + text, nil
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
