package config

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/google/jsonschema-go/jsonschema"
)

// Schema returns the format's JSON Schema, in the draft that editors know best.
func Schema() *jsonschema.Schema {
	root := settingsOf(new(Config)).schema()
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
	upstream.Properties["denyStatuses"].Items.Not = &jsonschema.Schema{Enum: []any{http.StatusTooManyRequests, http.StatusRequestTimeout}}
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

func (s setting) schema() *jsonschema.Schema {
	shape := jsonschema.Schema{Types: []string{"array"}}
	switch {
	case s.isSection():
		shape.Types, shape.PropertyOrder, shape.Properties = []string{"object", "null"}, s.keys(), map[string]*jsonschema.Schema{}
		shape.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}} // printed as false
		for _, part := range s.parts() {
			shape.Properties[part.key] = part.schema()
			shape.Properties[part.key].Description = part.tag.Get("doc")
		}
	case s.isList():
		shape.Items, shape.MaxItems = s.anyItem().schema(), new(s.maxItems())
		if s.preset == "" {
			shape.Types = append(shape.Types, "null")
		}
	default:
		shape = s.kind().shape
	}
	shape.Default = json.RawMessage(s.preset)
	if s.preset != "" && (s.kind().yamlTag != "" || !json.Valid(shape.Default)) {
		shape.Default = json.RawMessage(strconv.Quote(s.preset))
	}
	return &shape
}
