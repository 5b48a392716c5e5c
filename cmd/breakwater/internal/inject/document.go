package inject

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// document is one YAML or JSON document. Each edit is made twice, to its meaning
// and to its text, and the new text is kept only if it has the new meaning. So a
// layout that the splicing misjudges, such as an edit to a node that an alias
// shares, can cost comments but never change what is applied.
type document struct {
	text string
	// line is where it starts in the input.
	line int
	// rewritten means that the layout was lost.
	rewritten bool
	// err is the first edit that failed. Later ones do nothing.
	err error
}

// tree is decoded JSON.
type tree = any

// path holds keys, and indexes in decimal.
type path []string

func (p path) to(keys ...string) path { return slices.Concat(p, keys) }
func (p path) at(index int) path      { return p.to(strconv.Itoa(index)) }
func (p path) split() (path, string)  { return p[:len(p)-1], p[len(p)-1] }

// in is nil if nothing is there.
func (p path) in(t tree) tree {
	for _, step := range p {
		switch parent := t.(type) {
		case map[string]tree:
			t = parent[step]
		case []tree:
			t = nil
			if i, err := strconv.Atoi(step); err == nil && i < len(parent) {
				t = parent[i]
			}
		default:
			return nil
		}
	}
	return t
}

func parseTree(text string) (t tree, err error) {
	raw, err := toJSON(text)
	if err != nil {
		return nil, err
	}
	values := json.NewDecoder(strings.NewReader(string(raw)))
	values.UseNumber()
	err = values.Decode(&t)
	return t, err
}

func treeOf(value any) tree {
	t, _ := parseTree(flow(value)) // it has just been encoded
	return t
}

func (d *document) parse() (t tree, ok bool) {
	if d.err == nil {
		t, d.err = parseTree(d.text)
	}
	return t, d.err == nil
}

// set gives a key a value, and makes the mappings above it if need be.
func (d *document) set(at path, value any) {
	whole, ok := d.parse()
	if !ok || reflect.DeepEqual(at.in(whole), treeOf(value)) {
		return
	}
	above, key := at.split()
	parent, _ := above.in(whole).(map[string]tree)
	if len(parent) == 0 {
		d.set(above, map[string]any{key: value})
		return
	}
	parent[key] = treeOf(value)
	d.commit(whole, spliceKey(d.text, at, value))
}

// add appends to a list, which may be absent.
func (d *document) add(at path, item any) {
	whole, _ := d.parse()
	if list, _ := at.in(whole).([]tree); len(list) > 0 {
		d.insertAfter(at.at(len(list)-1), item)
	} else {
		d.set(at, []any{item})
	}
}

// insertAfter takes the path of an item, in a list that is a mapping's value.
func (d *document) insertAfter(at path, item any) {
	whole, ok := d.parse()
	if !ok {
		return
	}
	list, index := at.split()
	above, key := list.split()
	parent := above.in(whole).(map[string]tree)
	i, _ := strconv.Atoi(index)
	parent[key] = slices.Insert(parent[key].([]tree), i+1, treeOf(item))
	d.commit(whole, spliceItem(d.text, at, item))
}

func (d *document) commit(want tree, spliced string) {
	if got, err := parseTree(spliced); err == nil && reflect.DeepEqual(got, want) {
		d.text = spliced
		return
	}
	text := block(want)
	if json.Valid([]byte(d.text)) {
		text = flow(want) + "\n"
	} else if strings.HasPrefix(d.text, "---") {
		text = "---\n" + text
	}
	d.text, d.rewritten = withLineEndsOf(d.text, text), true
}

// flow and block encode this package's own values, and so cannot fail.
func flow(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func block(value any) string {
	data, _ := yaml.Marshal(value)
	return string(data)
}

func withLineEndsOf(model, text string) string {
	if strings.Contains(model, "\r\n") {
		return strings.ReplaceAll(text, "\n", "\r\n")
	}
	return text
}
