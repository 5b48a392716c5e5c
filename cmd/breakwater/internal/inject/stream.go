package inject

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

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
	parent                       *yaml.Node
}

// separator is the line on which kubectl splits documents.
var separator = regexp.MustCompile(`^---\s*(#.*\s*)?$`)

func parseStream(text string) (*stream, error) {
	if strings.Contains(text, "\r") && !strings.Contains(text, "\n") {
		return nil, errors.New("the lines of standard input end in a bare carriage return, which kubectl does not split documents on; use LF or CRLF")
	}
	s, start, end, number := &stream{documents: []*document{{line: 1}}}, 0, 0, 1
	for line := range strings.Lines(text) {
		end, number = end+len(line), number+1
		if strings.HasPrefix(line, "---") && separator.MatchString(line) {
			s.documents, start = append(s.documents, &document{separator: line, line: number}), end
		}
		s.documents[len(s.documents)-1].text = text[start:end]
	}
	for _, doc := range s.documents {
		if err := s.read(doc); err != nil {
			return nil, fmt.Errorf("the document at line %d cannot be read: %w", doc.line, err)
		}
	}
	if len(s.objects) == 0 {
		return nil, errors.New("standard input holds no Kubernetes object; pipe in the webhook's manifests")
	}
	return s, nil
}

func (s *stream) read(doc *document) (err error) {
	doc.tree = readJSON(doc.text)
	doc.isJSON = doc.tree != nil
	if !doc.isJSON {
		doc.tree, err = readYAML(doc.text, &s.aliases)
	}
	if err != nil {
		// Parse again below as many lines, so that the error has the input's line number.
		_, located := readYAML(strings.Repeat("\n", doc.line-1)+doc.text, new(expander))
		return cmp.Or(located, err)
	}
	return s.collect(doc, doc.tree, "")
}

// collect takes a kind for the items of a typed list, which may leave theirs out.
func (s *stream) collect(doc *document, parent *yaml.Node, kind string) error {
	for _, root := range parent.Content {
		if root.ShortTag() == nullTag {
			continue
		} else if root.Kind != yaml.MappingNode {
			return errors.New("it is not a Kubernetes object")
		}
		o := &object{editor: editor{doc, root}, parent: parent}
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
		} else if err := s.collect(doc, items, itemKind); err != nil {
			return err
		}
	}
	return nil
}

// insertAfter puts a new object straight after o. At the end of the stream it
// could follow a webhook configuration that already intercepts its kind.
func (o *object) insertAfter(added *yaml.Node) {
	o.doc.edited = true
	o.parent.Content = slices.Insert(o.parent.Content, slices.Index(o.parent.Content, o.root)+1, added)
}

func (s *stream) render() (out []byte, err error) {
	between := "---\n"
	if len(s.documents) == 1 && s.documents[0].isJSON {
		between = ""
	}
	for _, doc := range s.documents {
		text, err := doc.render(between)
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
	text, err := dump(o.get(at...))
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
