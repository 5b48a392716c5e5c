// Package yamldoc edits an operator's YAML or JSON, and reads it as kubectl does.
//
// A document that is not edited comes out byte for byte. One that is keeps its
// comments and order, but is indented afresh and has its aliases written out.
package yamldoc

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// File is a stream of documents.
type File []*document

// document is the text between two lines of dashes.
type document struct {
	separator, text string
	// line is where the text starts in the file.
	line int
	// tree may hold several values: a run of JSON has them, and a new value joins its neighbour's.
	tree           *yaml.Node
	isJSON, edited bool
}

// separator is the line on which kubectl splits documents.
var separator = regexp.MustCompile(`^---\s*(#.*\s*)?$`)

// Parse reads every document.
func Parse(text string) (File, error) {
	if strings.Contains(text, "\r") && !strings.Contains(text, "\n") {
		return nil, errors.New("the lines end in a bare carriage return, which kubectl does not split documents on; use LF or CRLF")
	}
	file, start, end, number := File{{line: 1}}, 0, 0, 1
	for line := range strings.Lines(text) {
		end, number = end+len(line), number+1
		if strings.HasPrefix(line, "---") && separator.MatchString(line) {
			file, start = append(file, &document{separator: line, line: number}), end
		}
		file[len(file)-1].text = text[start:end]
	}
	var aliases Aliases
	for _, doc := range file {
		var err error
		doc.tree = readJSON(doc.text)
		doc.isJSON = doc.tree != nil
		if !doc.isJSON {
			doc.tree, err = readYAML(doc.text, &aliases)
		}
		if err != nil {
			// Parse again below as many lines, so that the error has the file's line number.
			_, located := readYAML(strings.Repeat("\n", doc.line-1)+doc.text, new(Aliases))
			return nil, fmt.Errorf("the document at line %d cannot be read: %w", doc.line, cmp.Or(located, err))
		}
	}
	return file, nil
}

// Values returns what is at the top of each document that is not empty.
func (f File) Values() (values []Node) {
	for _, doc := range f {
		for _, value := range (Node{Node: doc.tree, doc: doc}).Children() {
			if value.Exists() {
				values = append(values, value)
			}
		}
	}
	return values
}

// Root returns the first value. If there is none it is empty, and is no part of the file.
func (f File) Root() Node {
	return append(f.Values(), Node{Node: new(yaml.Node), doc: new(document)})[0]
}

// Text returns the file with its edits.
func (f File) Text() (string, error) {
	between := "---\n"
	if len(f) == 1 && f[0].isJSON {
		between = ""
	}
	var out strings.Builder
	for _, doc := range f {
		text, err := doc.render(between)
		if err != nil {
			return "", fmt.Errorf("the document at line %d cannot be edited: %w", doc.line, err)
		}
		out.WriteString(doc.separator + text)
	}
	return out.String(), nil
}

// render puts between before each value but the first.
func (d *document) render(between string) (string, error) {
	if !d.edited {
		return d.text, nil
	}
	write := writeYAML
	if d.isJSON {
		write = writeJSON
	}
	var values []string
	page := *d.tree // the first value keeps the document's comments
	for _, value := range d.tree.Content {
		page.Content = []*yaml.Node{value}
		text, err := write(&page)
		if err != nil {
			return "", err
		}
		values, page = append(values, string(text)), yaml.Node{Kind: yaml.DocumentNode}
	}
	if strings.Contains(d.text, "\r\n") {
		return strings.ReplaceAll(strings.Join(values, between), "\n", "\r\n"), nil
	}
	return strings.Join(values, between), nil
}
