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
	"slices"
	"strconv"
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

// Object is a Kubernetes object: a document, or an item of a List.
type Object struct {
	Node
	Group, Kind, Name, Namespace string
}

// String escapes the kind too, since it comes from the input.
func (o *Object) String() string {
	return fmt.Sprintf("%s %q", strings.Trim(strconv.Quote(o.Kind), `"`), o.Name)
}

// Pod returns what has the metadata and spec of an object's pods, and whether it is of a kind that runs servers.
func (o *Object) Pod() (pod Node, runs bool) {
	if o.Kind == "Pod" {
		return o.Node, true
	}
	kinds := []string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "DeploymentConfig", "Rollout"}
	return o.Get("spec", "template"), slices.Contains(kinds, o.Kind)
}

// Objects opens up each List.
func (f File) Objects() ([]*Object, error) { return objectsIn(f.Values(), "") }

// objectsIn takes a kind for the items of a typed list, which may leave theirs out.
func objectsIn(values []Node, kind string) (objects []*Object, err error) {
	for _, n := range slices.DeleteFunc(values, func(n Node) bool { return !n.Exists() }) {
		o := &Object{Node: n, Kind: cmp.Or(n.Get("kind").Value, kind), Name: n.Get("metadata", "name").Value}
		if namespace := n.Get("metadata", "namespace"); namespace.Exists() {
			o.Namespace = namespace.Value
		}
		if group, _, found := strings.Cut(n.Get("apiVersion").Value, "/"); found {
			o.Group = group
		}
		within := []*Object{o}
		if itemKind, isList := strings.CutSuffix(o.Kind, "List"); isList && n.Get("items").Kind == yaml.SequenceNode {
			within, err = objectsIn(n.Get("items").Children(), itemKind)
		} else if n.Kind != yaml.MappingNode {
			err = fmt.Errorf("the document at line %d is not a Kubernetes object", n.DocumentLine())
		}
		if err != nil {
			return nil, err
		}
		objects = append(objects, within...)
	}
	return objects, nil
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
