package inject

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/breakwater/breakwater/config/yamldoc"
)

// object is a document, or an item of a List.
type object struct {
	yamldoc.Node
	group, kind, name, namespace string
}

// objectsIn takes a kind for the items of a typed list, which may leave theirs out.
func objectsIn(values []yamldoc.Node, kind string) (objects []*object, err error) {
	for _, n := range filter(values, yamldoc.Node.Exists) {
		if n.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("the document at line %d is not a Kubernetes object", n.DocumentLine())
		}
		o := &object{Node: n, kind: cmp.Or(n.Get("kind").Value, kind), name: n.Get("metadata", "name").Value}
		if namespace := n.Get("metadata", "namespace"); namespace.Exists() {
			o.namespace = namespace.Value
		}
		if group, _, found := strings.Cut(n.Get("apiVersion").Value, "/"); found {
			o.group = group
		}
		within := []*object{o}
		if itemKind, isList := strings.CutSuffix(o.kind, "List"); isList && n.Get("items").Kind == yaml.SequenceNode {
			within, err = objectsIn(n.Get("items").Children(), itemKind)
		}
		if err != nil {
			return nil, err
		}
		objects = append(objects, within...)
	}
	return objects, nil
}

// String escapes the kind too, since it comes from the input.
func (o *object) String() string {
	return fmt.Sprintf("%s %q", strings.Trim(strconv.Quote(o.kind), `"`), o.name)
}

// specOf decodes the spec that is under path.
func specOf[T any](o *object, path ...string) (T, error) {
	spec, err := yamldoc.Decode[T](o.Get(path...).Get("spec"))
	if err != nil {
		return spec, fmt.Errorf("%s, in the document at line %d, is not valid: %w", o, o.DocumentLine(), err)
	}
	return spec, nil
}

// where lists objects of the webhook's namespace. It counts no namespace as any: Helm and kubectl fill it in later.
func (in *injection) where(matches func(*object) bool) []*object {
	return filter(in.objects, func(o *object) bool {
		return (in.namespace == "" || o.namespace == "" || o.namespace == in.namespace) && matches(o)
	})
}

func (in *injection) all(group, kind string) []*object {
	return in.where(func(o *object) bool { return o.kind == kind && o.group == group })
}

// named looks in the core group.
func (in *injection) named(kind, name string) []*object {
	return filter(in.all("", kind), func(o *object) bool { return o.name == name })
}

// holds reports whether any key or value in n passes the test.
func holds(n *yaml.Node, test func(string) bool) bool {
	return n.Kind == yaml.ScalarNode && test(n.Value) || slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return holds(child, test) })
}

// mentions reports whether the number stands anywhere in n, alone or in a longer text.
func mentions(n yamldoc.Node, number int32) bool {
	return holds(n.Node, regexp.MustCompile(fmt.Sprintf(`(^|\D)%d(\D|$)`, number)).MatchString)
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// list names the choices in an error. They come from the input, so they are quoted.
func list[T any](items []T, name func(T) string) string {
	var names []string
	for _, item := range items {
		names = append(names, strconv.Quote(name(item)))
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// unique returns name, shortened to limit and numbered if it is taken.
func unique(name string, limit int, taken func(string) bool) string {
	for n, suffix := 2, ""; ; n, suffix = n+1, strconv.Itoa(n) {
		if candidate := strings.TrimRight(name[:min(len(name), limit-len(suffix))], "-.") + suffix; !taken(candidate) {
			return candidate
		}
	}
}
