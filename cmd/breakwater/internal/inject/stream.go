package inject

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
	kjson "sigs.k8s.io/json"
	kubeyaml "sigs.k8s.io/yaml"
)

// stream is the input. Its documents, joined, are the input again.
type stream struct {
	documents []*document
	objects   []*object
	aliases   expander
}

// object is a document, or an item of a List.
type object struct {
	editor
	group, kind, name, namespace string
	// list holds the object, if it is an item.
	list *yaml.Node
}

// separator is the line on which kubectl splits documents.
var separator = regexp.MustCompile(`^---\s*(#.*\s*)?$`)

func parseStream(text string) (*stream, error) {
	if strings.Contains(text, "\r") && !strings.Contains(text, "\n") {
		return nil, errors.New("the lines of standard input end in a bare carriage return, which kubectl does not split documents on; use LF or CRLF")
	}
	parts, start, end, number := []document{{line: 1}}, 0, 0, 1
	for line := range strings.Lines(text) {
		end, number = end+len(line), number+1
		if strings.HasPrefix(line, "---") && separator.MatchString(line) {
			parts, start = append(parts, document{separator: line, line: number}), end
		}
		parts[len(parts)-1].text = text[start:end]
	}
	s := new(stream)
	for _, part := range parts {
		if err := s.read(part); err != nil {
			return nil, fmt.Errorf("the document at line %d cannot be read: %w", part.line, err)
		}
	}
	if len(s.objects) == 0 {
		return nil, errors.New("standard input holds no Kubernetes object; pipe in the webhook's manifests")
	}
	return s, nil
}

func (s *stream) read(part document) (err error) {
	if pieces, kind := s.listItems(part); pieces != nil {
		s.documents = append(s.documents, pieces...)
		for _, item := range filter(pieces, func(d *document) bool { return d.tree != nil }) {
			err = cmp.Or(err, s.collect(item, item.tree.Content[0].Content, item.tree.Content[0], kind))
		}
		return err
	}
	documents := jsonValues(part)
	if documents == nil {
		if part.tree, err = parseYAML(part.text, &s.aliases); err != nil {
			// Parse again below as many lines, so that the error has the input's line number.
			_, located := parseYAML(strings.Repeat("\n", part.line-1)+part.text, new(expander))
			return cmp.Or(located, err)
		}
		documents = []*document{&part}
	}
	s.documents = append(s.documents, documents...)
	for _, doc := range documents {
		if err := s.collect(doc, doc.tree.Content, nil, ""); err != nil {
			return err
		}
	}
	return nil
}

// jsonValues is nil unless the text is a run of JSON values.
func jsonValues(part document) (values []*document) {
	from := jsontext.NewDecoder(strings.NewReader(part.text), jsontext.AllowDuplicateNames(true))
	for start := 0; ; part.separator = "" {
		root, err := readJSON(from)
		if errors.Is(err, io.EOF) {
			return values
		} else if err != nil {
			return nil
		}
		end := len(part.text) - len(strings.TrimLeft(part.text[from.InputOffset():], " \t\r\n"))
		text := part.text[start:end]
		values = append(values, &document{separator: part.separator, text: text, line: part.line, tree: wrap(root), isJSON: true})
		start, part.line = end, part.line+strings.Count(text, "\n")
	}
}

// collect takes a kind for the items of a typed list, which may leave theirs out.
func (s *stream) collect(doc *document, roots []*yaml.Node, list *yaml.Node, kind string) error {
	for _, root := range roots {
		if root.ShortTag() == nullTag {
			continue
		} else if root.Kind != yaml.MappingNode {
			return errors.New("it is not a Kubernetes object")
		}
		o := &object{editor: editor{doc, root}, list: list}
		o.kind, o.name = cmp.Or(o.get("kind").Value, kind), o.get("metadata", "name").Value
		if namespace := o.get("metadata", "namespace"); namespace.ShortTag() != nullTag {
			o.namespace = namespace.Value
		}
		if group, _, found := strings.Cut(o.get("apiVersion").Value, "/"); found {
			o.group = group
		}
		itemKind, isList := strings.CutSuffix(o.kind, "List")
		if items := o.get("items"); !isList || items.Kind != yaml.SequenceNode {
			s.objects = append(s.objects, o)
		} else if err := s.collect(doc, items.Content, items, itemKind); err != nil {
			return err
		}
	}
	return nil
}

// insertAfter puts a new object straight after o. At the end of the stream it
// could follow a webhook configuration that already intercepts its kind.
func (s *stream) insertAfter(o *object, added *yaml.Node) {
	o.doc.edited = true
	if o.list != nil {
		o.list.Content = slices.Insert(o.list.Content, slices.Index(o.list.Content, o.root)+1, added)
		return
	}
	doc := &document{text: o.doc.text, tree: wrap(added), isJSON: o.doc.isJSON, edited: true}
	if slices.ContainsFunc(s.documents, func(d *document) bool { return d.separator != "" }) {
		doc.separator = "---\n"
		if strings.Contains(doc.text, "\r\n") {
			doc.separator = "---\r\n"
		}
	}
	s.documents = slices.Insert(s.documents, slices.Index(s.documents, o.doc)+1, doc)
}

func (s *stream) render() (out []byte, err error) {
	for _, doc := range s.documents {
		text, err := doc.render()
		if err != nil {
			return nil, fmt.Errorf("the document at line %d cannot be edited: %w", doc.line, err)
		}
		out = append(out, text...)
	}
	return out, nil
}

// String escapes the kind too, since it comes from the input.
func (o *object) String() string {
	return fmt.Sprintf("%s %q", strings.Trim(strconv.Quote(o.kind), `"`), o.name)
}

// inNamespace counts no namespace as any: Helm and kubectl fill it in later.
func (o *object) inNamespace(name string) bool {
	return name == "" || o.namespace == "" || o.namespace == name
}

// decode reads a part of an object as kubectl and kube-apiserver would.
func decode[T any](o *object, at ...string) (value T, err error) {
	text, err := toYAML(o.get(at...))
	if err == nil {
		text, err = kubeyaml.YAMLToJSON(text)
	}
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(text, &value)
	}
	if err != nil {
		return value, fmt.Errorf("%s, in the document at line %d, is not valid: %w", o, o.doc.line, err)
	}
	return value, nil
}
