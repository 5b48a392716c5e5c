package config

import (
	"encoding/json"
	"strconv"

	"github.com/google/jsonschema-go/jsonschema"
)

// Schema returns the format's JSON Schema, in the draft that editors know best.
func Schema() *jsonschema.Schema {
	root := configKeys(defaultConfig()).schema()
	root.Schema, root.Title = "http://json-schema.org/draft-07/schema#", "Breakwater config"

	// The rest are the rules of validate that only ask which keys are given.
	require(root, "webhooks")
	webhooks := root.Properties["webhooks"]
	webhooks.Types, webhooks.MinItems = []string{"array"}, new(1)
	require(webhooks.Items, "upstream")
	upstream := webhooks.Items.Properties["upstream"]
	require(upstream)
	upstream.OneOf = []*jsonschema.Schema{{Required: []string{"url"}}, {Required: []string{"kubeconfig"}}}
	upstream.DependencySchemas = map[string]*jsonschema.Schema{"kubeconfig": nothingIn("tls")}
	upstream.Properties["tls"].DependencyStrings = map[string][]string{"certFile": {"keyFile"}, "keyFile": {"certFile"}}
	upstream.Properties["replicas"].UniqueItems, upstream.Properties["denyStatuses"].UniqueItems = true, true
	rule := webhooks.Items.Properties["refuse"].Items
	require(rule)
	rule.MinProperties, rule.MaxProperties = new(1), new(1)
	listener := root.Properties["listen"].Properties["tls"]
	listener.AnyOf = []*jsonschema.Schema{{Required: []string{"clientCAFile"}}, nothingIn("clientNames")}
	listener.DependencyStrings = map[string][]string{
		"certFile": {"keyFile"}, "keyFile": {"certFile"}, "serverName": {"certFile"}, "clientCAFile": {"certFile"},
	}
	root.Properties["peers"].DependencyStrings = map[string][]string{"address": {"keyFile"}, "keyFile": {"address"}}
	return root
}

// require forbids a section to be empty, or to lack any of keys.
func require(s *jsonschema.Schema, keys ...string) { s.Types, s.Required = []string{"object"}, keys }

func nothingIn(key string) *jsonschema.Schema {
	return &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{key: {MaxItems: new(0), MaxProperties: new(0)}}}
}

func (s section) schema() *jsonschema.Schema {
	object := &jsonschema.Schema{
		Types:      []string{"object", "null"},
		Properties: map[string]*jsonschema.Schema{}, PropertyOrder: s.keys(),
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}}, // printed as false
	}
	for _, f := range s {
		object.Properties[f.key] = f.value.schema()
		object.Properties[f.key].Description = f.description
	}
	return object
}

func (l list[T]) schema() *jsonschema.Schema {
	array := &jsonschema.Schema{Types: []string{"array", "null"}, Items: l.item(&l.blank).schema(), MaxItems: &l.max}
	array.Items.Default = nil
	if len(*l.items) > 0 {
		array.Types = []string{"array"}
		array.Default, _ = json.Marshal(*l.items) // only a list of numbers has a default
	}
	return array
}

func (v scalar) schema() *jsonschema.Schema {
	v.shape.Default = json.RawMessage(v.format())
	if len(v.shape.Default) > 0 && (v.isText || !json.Valid(v.shape.Default)) {
		v.shape.Default = json.RawMessage(strconv.Quote(v.format()))
	}
	return &v.shape
}

// numeric is the shape of a number within a range, or of text that matches pattern.
func (v scalar) numeric(kind string, least, most float64, pattern string) scalar {
	v.shape = jsonschema.Schema{Types: []string{kind, "string"}, Minimum: &least, Maximum: &most, Pattern: pattern}
	return v
}
