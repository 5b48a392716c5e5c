package config

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// decode places a single value's problems at that value, and those of a
// section or list at the key that opens it.
func (d *decoder) decode(s setting, key, n *yaml.Node) {
	d.given[s.path] = positionOf(key)
	if n.Kind == yaml.ScalarNode && !isNull(n) {
		d.given[s.path] = positionOf(n)
	}
	switch {
	case s.isSection():
		d.decodeSection(s, n)
	case s.isList():
		d.decodeList(s, n)
	default:
		d.decodeValue(s, n)
	}
}

func (d *decoder) decodeSection(s setting, n *yaml.Node) {
	if n.Kind != yaml.MappingNode {
		if !isNull(n) {
			d.report(s.path, "is %s; it takes the keys %s", describe(n), strings.Join(s.keys(), ", "))
		}
		return
	}
	parts, keys := s.parts(), s.keys()
	for _, e := range d.entries(s.path, n, map[string]bool{}) {
		if i := slices.Index(keys, e.key.Value); i >= 0 {
			d.decode(parts[i], e.key, e.value)
		} else {
			d.reportUnknown(keys, s.path, e.key)
		}
	}
}

// decodeList replaces the default.
func (d *decoder) decodeList(s setting, n *yaml.Node) {
	switch most := s.maxItems(); {
	case isNull(n) && s.preset == "":
	case isNull(n):
		d.report(s.path, "has no value; write [] for none, or remove the key for the default")
	case n.Kind != yaml.SequenceNode:
		d.report(s.path, `is %s, not a list; start each item with "- ", or put them in [ ]`, describe(n))
	case len(n.Content) > most:
		d.report(s.path, "has %d items; keep it to %d", len(n.Content), most)
	default:
		s.value.Set(reflect.MakeSlice(s.value.Type(), len(n.Content), len(n.Content)))
		for i, item := range s.parts() {
			item.fillDefaults()
			d.decode(item, n.Content[i], n.Content[i])
		}
	}
}

func (d *decoder) decodeValue(s setting, n *yaml.Node) {
	switch {
	case n.Kind != yaml.ScalarNode:
		d.report(s.path, "is %s; give a single value, in quotes if it starts with [ or {", describe(n))
	case isNull(n) || n.Value == "":
		// An unfilled template must not quietly turn off, say, client certificates.
		d.report(s.path, "has no value; give one or remove the key")
	case strings.TrimSpace(n.Value) != n.Value || strings.ContainsFunc(n.Value, isGarbled):
		d.report(s.path, "has a line break, an invisible character or a space at one end; type it again on one line")
	default:
		err := s.parse(n.Value)
		if err != nil {
			d.report(s.path, "%v", err)
		} else if s.isFile() && (s.path != "audit.file" || n.Value != AuditStdout) {
			d.files[s.path] = d.resolve(n.Value)
			s.value.SetString(d.files[s.path])
		}
	}
}

// isGarbled includes what decoding leaves of bytes that were not text.
func isGarbled(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }

// resolve starts a relative path at the config's folder.
func (d *decoder) resolve(file string) string {
	if filepath.IsAbs(file) {
		return filepath.Clean(file)
	}
	return filepath.Join(d.dir, file)
}

type entry struct{ key, value *yaml.Node }

// entries lists a mapping's own keys, then those it merges in with "<<". It leaves out, and adds to, those that are taken.
func (d *decoder) entries(path string, n *yaml.Node, taken map[string]bool) (entries []entry) {
	var merges []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], pair[1]
		switch first, again := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.reportAt(positionOf(key), path, "a key must be a plain word; look for stray brackets or an unfilled {{ template }}")
		case again:
			d.reportAt(positionOf(key), path, "%s is given twice, first on line %d; keep one", child(path, excerpt(key.Value)), first)
			continue
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merges = value.Content
		case key.ShortTag() == "!!merge":
			merges = pair[1:]
		case !taken[key.Value]:
			entries = append(entries, entry{key, value})
		}
		lines[key.Value], taken[key.Value] = key.Line, true
	}
	for _, merge := range merges {
		if merge.Kind == yaml.MappingNode {
			entries = append(entries, d.entries(path, merge, taken)...)
		} else {
			d.reportAt(positionOf(merge), path, "%s merges %s; name an anchor on keys and values", child(path, "<<"), describe(merge))
		}
	}
	return entries
}
