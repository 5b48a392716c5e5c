package yamldoc

import (
	"cmp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"
	kjson "sigs.k8s.io/json"
	kubeyaml "sigs.k8s.io/yaml"
)

// A Node is a place in a File. If nothing is there it reads as empty, and can still be set.
type Node struct {
	*yaml.Node
	// Key is a mapping's key, or a list's index in decimal.
	Key    string
	parent *Node
	doc    *document
}

// Exists is false for null too.
func (n Node) Exists() bool { return n.Kind != 0 && n.ShortTag() != "!!null" }

// DocumentLine is where the node's document starts in its file.
func (n Node) DocumentLine() int { return n.doc.line }

// Children returns a list's items, or a mapping's values with those that it merges in (<<).
// Of several with one key the last counts: that is not YAML's rule, but it is kubectl's.
func (n Node) Children() (all []Node) {
	for i, content := range n.Content {
		child := Node{content, strconv.Itoa(i), &n, n.doc}
		switch {
		case n.Kind != yaml.MappingNode:
			all = append(all, child)
		case i%2 == 0: // a key
		case n.Content[i-1].Value != "<<":
			child.Key = n.Content[i-1].Value
			all = append(all, child)
		case child.Kind == yaml.SequenceNode:
			for _, merged := range slices.Backward(child.Children()) {
				all = append(all, merged.Children()...)
			}
		default:
			all = append(all, child.Children()...)
		}
	}
	return all
}

// Get follows a path of keys.
func (n Node) Get(path ...string) Node {
	if len(path) == 0 {
		return n
	}
	for _, child := range slices.Backward(n.Children()) {
		if child.Key == path[0] {
			return child.Get(path[1:]...)
		}
	}
	return Node{new(yaml.Node), path[0], &n, n.doc}.Get(path[1:]...)
}

// Strings reads a mapping such as labels.
func (n Node) Strings() map[string]string {
	values := map[string]string{}
	for _, child := range n.Children() {
		values[child.Key] = child.Value
	}
	return values
}

// Decode reads a node as kubectl and kube-apiserver would.
func Decode[T any](n Node) (value T, err error) {
	text, err := dump(n.Node)
	if err == nil {
		text, err = kubeyaml.YAMLToJSON(text)
	}
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(text, &value)
	}
	return value, err
}

// Unmarshal is the lenient Decode, for a struct with no tags. It takes keys in either case, and a number as text.
func (n Node) Unmarshal(into any) error {
	text, err := dump(n.Node)
	return cmp.Or(err, kubeyaml.Unmarshal(text, into))
}

// Set takes a Node, or anything that encodes as JSON. It makes the mappings above n
// if need be, and keeps the comments of what it replaces. An equal value is no edit.
func (n Node) Set(value any) {
	if next := nodeOf(value); !same(n.Node, next) {
		n.doc.edited = true
		overwrite(n.attach(), next)
	}
}

// Add appends to a list, which may be absent.
func (n Node) Add(item any) {
	n.doc.edited = true
	list := n.attach()
	overwrite(list, &yaml.Node{Kind: yaml.SequenceNode, Style: list.Style & yaml.FlowStyle, Content: append(list.Content, nodeOf(item))})
}

// InsertAfter puts a value straight after n, which is a list's item or a document's value.
func (n Node) InsertAfter(value any) {
	n.doc.edited = true
	n.parent.Content = slices.Insert(n.parent.Content, slices.Index(n.parent.Content, n.Node)+1, nodeOf(value))
}

// Remove drops a key from its mapping, or an item from its list.
func (n Node) Remove() {
	if i := slices.Index(n.parent.Content, n.Node); i >= 0 {
		from := i
		if n.parent.Kind == yaml.MappingNode {
			from--
		}
		n.doc.edited, n.parent.Content = true, slices.Delete(n.parent.Content, from, i+1)
	}
}

// attach returns what is at n's place, which it makes if need be.
func (n Node) attach() *yaml.Node {
	if n.Kind != 0 || n.parent == nil {
		return n.Node
	}
	parent := Node{Node: n.parent.attach()}
	if since := parent.Get(n.Key); since.Kind != 0 {
		return since.Node
	}
	if parent.Kind != yaml.MappingNode || len(parent.Content) == 0 {
		overwrite(parent.Node, &yaml.Node{Kind: yaml.MappingNode})
	}
	parent.Content = append(parent.Content, nodeOf(n.Key), n.Node)
	return n.Node
}

func overwrite(n, with *yaml.Node) {
	n.Kind, n.Style, n.Tag, n.Value, n.Content, n.Alias = with.Kind, with.Style, with.Tag, with.Value, with.Content, nil
}

// same compares meanings, not layouts.
func same(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Value == b.Value && (a.Kind != yaml.ScalarNode || a.ShortTag() == b.ShortTag()) && slices.EqualFunc(a.Content, b.Content, same)
}
