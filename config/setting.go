package config

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"
)

// A setting is a field of a Config with its tags: a section, a list or a single value.
type setting struct {
	// path is like "webhooks[0].limits.maxQueue". The root's is "".
	path, key string
	// preset is the default, as text.
	preset string
	tag    reflect.StructTag
	value  reflect.Value
	// isSet is the field that tells zero from off, for a value that has one.
	isSet reflect.Value
}

func settingsOf(c *Config) setting { return setting{value: reflect.ValueOf(c).Elem()} }

func (s setting) isAdaptive() bool { return s.tag.Get("auto") != "" }
func (s setting) isSection() bool  { return s.value.Kind() == reflect.Struct && !s.isAdaptive() }
func (s setting) isList() bool     { return s.value.Kind() == reflect.Slice }
func (s setting) isFile() bool     { return s.tag.Get("is") == "file" }

// parts are a section's settings, or a list's items.
func (s setting) parts() (parts []setting) {
	if s.isList() {
		for i := range s.value.Len() {
			parts = append(parts, setting{path: element(s.path, i), tag: s.tag, value: s.value.Index(i)})
		}
	} else if s.isSection() {
		for field, value := range s.value.Fields() {
			if key := field.Tag.Get("key"); key != "" {
				parts = append(parts, setting{child(s.path, key), key, field.Tag.Get("default"), field.Tag, value, s.value.FieldByName(field.Name + "Set")})
			}
		}
	}
	return parts
}

func (s setting) keys() (keys []string) {
	for _, part := range s.parts() {
		keys = append(keys, part.key)
	}
	return keys
}

func (s setting) maxItems() int {
	most, _ := strconv.Atoi(s.tag.Get("max"))
	return most
}

// anyItem stands for every item of a list.
func (s setting) anyItem() setting {
	return setting{path: s.path + "[]", tag: s.tag, value: reflect.New(s.value.Type().Elem()).Elem()}
}

// sections are s, if it is one, and all that the format has below it.
func (s setting) sections() (all []setting) {
	if s.isList() {
		return s.anyItem().sections()
	} else if s.isSection() {
		all = append(all, s)
	}
	for _, part := range s.parts() {
		all = append(all, part.sections()...)
	}
	return all
}

// fillDefaults ignores errors, since a test holds every default to its value.
func (s setting) fillDefaults() {
	switch {
	case s.isSection():
		for _, part := range s.parts() {
			part.fillDefaults()
		}
	case s.preset == "":
	case s.isList():
		_ = json.Unmarshal([]byte(s.preset), s.value.Addr().Interface())
	default:
		_ = s.parse(s.preset)
	}
}

func (s setting) kind() kind {
	if figure := s.tag.Get("auto"); figure != "" {
		return kindOf(s.tag.Get("is")).orAuto(figure)
	}
	return kindOf(s.tag.Get("is"))
}

func (s setting) parse(text string) error {
	if s.isSet.IsValid() {
		s.isSet.SetBool(true)
	}
	return s.kind().parse(text, s.value)
}

func (s setting) isOff() bool {
	if s.isSet.IsValid() {
		return !s.isSet.Bool()
	}
	return s.value.IsZero() && s.preset == ""
}

// YAML returns every setting in effect, defaults included, as a file that loads
// to the same Config. It holds no secret, since a Config holds none.
func (c *Config) YAML() ([]byte, error) {
	return yaml.Dump(settingsOf(c).encode(), yaml.WithV4Defaults(), yaml.WithLineWidth(-1))
}

func (s setting) encode() *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	switch {
	case s.isSection():
		for _, part := range s.parts() {
			// A section of zeros may still hold a key that has a default.
			if encoded := part.encode(); len(encoded.Content) > 0 || !part.isSection() && !part.isOff() {
				n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: part.key}, encoded)
			}
		}
	case s.isList():
		n.Kind = yaml.SequenceNode
		for _, item := range s.parts() {
			n.Content = append(n.Content, item.encode())
		}
		if !slices.ContainsFunc(s.parts(), setting.isSection) {
			n.Style = yaml.FlowStyle
		}
	case !s.isOff():
		k := s.kind()
		n.Kind, n.Tag, n.Value = yaml.ScalarNode, k.yamlTag, k.format(s.value)
	}
	return n
}
