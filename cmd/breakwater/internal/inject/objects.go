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

func specOf[T any](o *yamldoc.Object) (T, error) {
	spec, err := yamldoc.Decode[T](o.Get("spec"))
	if err != nil {
		return spec, fmt.Errorf("%s, in the document at line %d, is not valid: %w", o, o.DocumentLine(), err)
	}
	return spec, nil
}

// isNear reports whether an object is in the webhook's namespace. It counts no namespace as any: Helm and kubectl fill it in later.
func (in *injection) isNear(o *yamldoc.Object) bool {
	return in.namespace == "" || o.Namespace == "" || o.Namespace == in.namespace
}

func (in *injection) all(group, kind string) []*yamldoc.Object {
	return filter(in.objects, func(o *yamldoc.Object) bool { return in.isNear(o) && o.Kind == kind && o.Group == group })
}

// named looks in the core group.
func (in *injection) named(kind, name string) []*yamldoc.Object {
	return filter(in.all("", kind), func(o *yamldoc.Object) bool { return o.Name == name })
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
