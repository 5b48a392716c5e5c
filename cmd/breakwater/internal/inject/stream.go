package inject

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

const byteOrderMark = "\ufeff"

// stream is the input. Its documents' texts, joined, are the input again.
type stream struct {
	mark      string
	isJSON    bool
	documents []*document
	objects   []*object
}

// object is a document, or an item of a List, as it was before any edit.
type object struct {
	metav1.TypeMeta
	Metadata struct {
		Name, Namespace string
		// The values are loose, so that a fault in an object that is left alone stops nothing.
		Labels, Annotations map[string]tree
	}
	doc  *document
	root path
	raw  json.RawMessage
}

var separator = regexp.MustCompile(`(?m)^---(\s|$)`)

func parseStream(data []byte) (*stream, error) {
	text, marked := strings.CutPrefix(toUTF8(data), byteOrderMark)
	s := new(stream)
	if marked {
		s.mark = byteOrderMark
	}
	if strings.Contains(text, "\r") && !strings.Contains(text, "\n") {
		return nil, errors.New("the lines of standard input end in a bare carriage return, which kubectl does not split documents on; use LF or CRLF")
	}
	starts := jsonStarts(text)
	if s.isJSON = starts != nil; !s.isJSON {
		starts = []int{0}
		for _, match := range separator.FindAllStringIndex(text, -1) {
			starts = append(starts, match[0])
		}
	}
	line := 1
	for i, end := range append(starts[1:len(starts):len(starts)], len(text)) {
		doc := &document{text: text[starts[i]:end], line: line}
		raw, err := toJSON(doc.text)
		if err != nil {
			// Parse again with the lines before it, so that the error has the input's line number.
			_, err = toJSON(strings.Repeat("\n", line-1) + doc.text)
			return nil, fmt.Errorf("the document at line %d is not valid YAML: %w", line, err)
		}
		if err := s.collect(doc, nil, raw, ""); err != nil {
			return nil, fmt.Errorf("the document at line %d is not a Kubernetes object: %w", line, err)
		}
		s.documents, line = append(s.documents, doc), line+strings.Count(doc.text, "\n")
	}
	if len(s.objects) == 0 {
		return nil, errors.New("standard input holds no Kubernetes object; pipe in the webhook's manifests")
	}
	return s, nil
}

// toJSON reads a document as kubectl does.
func toJSON(text string) ([]byte, error) {
	if json.Valid([]byte(text)) {
		return []byte(text), nil
	}
	return yaml.YAMLToJSON([]byte(text))
}

// toUTF8 takes the UTF-16 that a redirection in PowerShell writes, as kubectl does.
func toUTF8(data []byte) string {
	for mark, order := range map[string]binary.ByteOrder{"\xff\xfe": binary.LittleEndian, "\xfe\xff": binary.BigEndian} {
		if rest, ok := bytes.CutPrefix(data, []byte(mark)); ok && len(rest)%2 == 0 {
			var units []uint16
			for pair := range slices.Chunk(rest, 2) {
				units = append(units, order.Uint16(pair))
			}
			return string(utf16.Decode(units))
		}
	}
	return string(data)
}

// jsonStarts is nil unless text is a run of JSON values.
func jsonStarts(text string) (starts []int) {
	for values := json.NewDecoder(strings.NewReader(text)); ; {
		start := values.InputOffset()
		if err := values.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			return starts
		} else if err != nil {
			return nil
		}
		starts = append(starts, int(start))
	}
}

// collect takes a kind for the items of a typed list, which may leave theirs out.
func (s *stream) collect(doc *document, root path, raw json.RawMessage, kind string) error {
	if raw = bytes.TrimSpace(raw); string(raw) == "null" {
		return nil
	} else if raw[0] != '{' {
		return errors.New("it has no apiVersion and kind")
	}
	o := &object{TypeMeta: metav1.TypeMeta{Kind: kind}, doc: doc, root: root, raw: raw}
	if err := json.Unmarshal(raw, o); err != nil {
		return err
	}
	var list struct {
		Items []json.RawMessage `json:"items"`
	}
	kind, isList := strings.CutSuffix(o.Kind, "List")
	if !isList || kjson.UnmarshalCaseSensitivePreserveInts(raw, &list) != nil || list.Items == nil {
		s.objects = append(s.objects, o)
		return nil
	}
	for i, item := range list.Items {
		if err := s.collect(doc, root.to("items").at(i), item, kind); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) bytes() []byte {
	out := []byte(s.mark)
	for _, doc := range s.documents {
		out = append(out, doc.text...)
	}
	return out
}

// insertAfter puts a new object straight after o. At the end of the stream it
// could follow a webhook configuration that already intercepts its kind. It must
// be the last edit, since it moves the later items of a List.
func (s *stream) insertAfter(o *object, added any) {
	if len(o.root) > 0 {
		o.doc.insertAfter(o.root, added)
		return
	}
	text := "---\n" + block(added)
	if s.isJSON {
		text = flow(added) + "\n"
	}
	if !strings.HasSuffix(o.doc.text, "\n") {
		text = "\n" + text
	}
	s.documents = slices.Insert(s.documents, slices.Index(s.documents, o.doc)+1, &document{text: withLineEndsOf(o.doc.text, text)})
}

func (o *object) String() string { return fmt.Sprintf("%s %q", o.Kind, o.Metadata.Name) }

func (o *object) set(at path, value any) { o.doc.set(slices.Concat(o.root, at), value) }
func (o *object) add(at path, item any)  { o.doc.add(slices.Concat(o.root, at), item) }

// group is the API group. The core group's is empty.
func (o *object) group() string { return o.GroupVersionKind().Group }

// inNamespace counts no namespace as any: Helm and kubectl fill it in later.
func (o *object) inNamespace(name string) bool {
	return name == "" || o.Metadata.Namespace == "" || o.Metadata.Namespace == name
}

// specOf decodes an object's spec as kube-apiserver would.
func specOf[T any](o *object) (T, error) {
	var whole struct {
		Spec T `json:"spec"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(o.raw, &whole); err != nil {
		return whole.Spec, fmt.Errorf("%s, in the document at line %d, is not valid: %w", o, o.doc.line, err)
	}
	return whole.Spec, nil
}
