package config

import (
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"
)

// Aliases let a small file stand for a huge or an endless one. These bound the
// work, far above what the largest valid config needs.
const (
	maxValues     = 200_000
	maxMergeDepth = 8
)

// A value ties a place in the file to a field of a Config, in both directions.
type value interface {
	decode(d *decoder, path string, n *yaml.Node)
	// encode returns nil for a setting that is off.
	encode() *yaml.Node
	schema() *jsonschema.Schema
}

type field struct {
	key, description string
	value            value
}

// section is a mapping with a fixed set of keys.
type section []field

func (s section) decode(d *decoder, path string, n *yaml.Node) {
	if isNull(n) {
		return
	}
	if n.Kind != yaml.MappingNode {
		d.report(path, "is %s; it takes the keys %s", describe(n), strings.Join(s.keys(), ", "))
		return
	}
	for _, e := range d.entries(path, n, 0) {
		i := slices.IndexFunc(s, func(f field) bool { return f.key == e.key.Value })
		if i < 0 {
			d.reportUnknown(s, path, e.key)
			continue
		}
		d.decode(s[i].value, child(path, e.key.Value), e.key, e.value)
	}
}

func (s section) keys() []string {
	keys := make([]string, len(s))
	for i, f := range s {
		keys[i] = f.key
	}
	return keys
}

// list is a sequence that, when given, replaces its default.
type list[T any] struct {
	items *[]T
	max   int
	// blank is an item with its defaults.
	blank T
	item  func(*T) value
}

func (l list[T]) decode(d *decoder, path string, n *yaml.Node) {
	switch {
	case isNull(n) && len(*l.items) == 0:
	case isNull(n):
		d.report(path, "has no value; write [] for none, or remove the key for the default")
	case n.Kind != yaml.SequenceNode:
		d.report(path, `is %s, not a list; start each item with "- ", or put them in [ ]`, describe(n))
	case len(n.Content) > l.max:
		d.report(path, "has %d items; keep it to %d", len(n.Content), l.max)
	default:
		*l.items = slices.Repeat([]T{l.blank}, len(n.Content))
		for i, item := range n.Content {
			d.decode(l.item(&(*l.items)[i]), element(path, i), item, item)
		}
	}
}

// decode places a single value's problems at that value, and those of a
// section or list at the key that opens it.
func (d *decoder) decode(v value, path string, key, n *yaml.Node) {
	d.given[path] = positionOf(key)
	if n.Kind == yaml.ScalarNode && !isNull(n) {
		d.given[path] = positionOf(n)
	}
	d.spend(n)
	if d.budget >= 0 {
		v.decode(d, path, resolve(n))
	}
}

func (d *decoder) spend(n *yaml.Node) {
	d.budget--
	if d.budget == -1 {
		d.problems = nil
		d.reportAt(positionOf(n), "", "the file expands to more than %d values; use fewer aliases", maxValues)
	}
}

type entry struct{ key, value *yaml.Node }

// entries lists a mapping's own keys, then those it merges in with "<<" and does not override.
func (d *decoder) entries(path string, n *yaml.Node, depth int) []entry {
	var entries []entry
	var merges []*yaml.Node
	seen := map[string]int{}
	for i := 0; i+1 < len(n.Content) && d.budget >= 0; i += 2 {
		d.spend(n)
		key, value := resolve(n.Content[i]), n.Content[i+1]
		if key.Kind != yaml.ScalarNode {
			d.reportAt(positionOf(key), path, "a key must be a plain word; look for stray brackets or an unfilled {{ template }}")
			continue
		}
		if line, again := seen[key.Value]; again {
			d.reportAt(positionOf(key), path, "%s is given twice, first on line %d; keep one", child(path, excerpt(key.Value)), line)
			continue
		}
		seen[key.Value] = key.Line
		switch {
		case key.ShortTag() != "!!merge":
			entries = append(entries, entry{key, value})
		case resolve(value).Kind == yaml.SequenceNode:
			merges = resolve(value).Content
		default:
			merges = []*yaml.Node{value}
		}
	}
	for _, merge := range merges {
		d.spend(merge)
		switch {
		case d.budget < 0:
			return nil
		case resolve(merge).Kind != yaml.MappingNode:
			d.reportAt(positionOf(merge), path, "%s merges %s; name an anchor on keys and values", child(path, "<<"), describe(resolve(merge)))
		case depth == maxMergeDepth:
			d.reportAt(positionOf(merge), path, "%s merges itself, or more than %d deep; write the keys out", child(path, "<<"), maxMergeDepth)
		default:
			for _, e := range d.entries(path, resolve(merge), depth+1) {
				if _, overridden := seen[e.key.Value]; !overridden {
					seen[e.key.Value] = e.key.Line
					entries = append(entries, e)
				}
			}
		}
	}
	return entries
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode && n.Alias != nil {
		return n.Alias
	}
	return n
}
