package config

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"sigs.k8s.io/yaml"
)

// compiledSchema goes through the JSON that users get. It also holds every default to its key's schema.
func compiledSchema(t *testing.T) *jsonschema.Resolved {
	t.Helper()
	data, err := json.Marshal(Schema())
	if err != nil {
		t.Fatal(err)
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(data, &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
	if err != nil {
		t.Fatal(err)
	}
	return resolved
}

func conforms(schema *jsonschema.Resolved, text string) error {
	var document any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return err
	}
	return schema.Validate(document)
}

func TestSchemaAcceptsWhatLoads(t *testing.T) {
	schema := compiledSchema(t)
	texts := []string{
		"listen: {tls: {clientNames: []}}\nwebhooks: [{upstream: {kubeconfig: k, tls: {}}}]",
		"listen:\nstate: {}\n" + minimal + "  refuse:\n",
		minimal + `  limits: {maxConcurrent: "13", maxQueue: 1e+03, maxBodySize: 2097152, maxQueueWait: 0}`,
		minimal + "  refuse: [{prefix: 0123}]\n  cache: {maxBytes: 1.5Gi, denyTTL: 1m30s}",
		"webhooks: [{upstream: {url: 'https://[::1]:5000/a@b', tls: {serverName: '::1'}}}]\npeers: {address: ':9442', keyFile: k}",
	}
	files, _ := filepath.Glob("testdata/warnings/*.yaml")
	formats, _ := filepath.Glob("testdata/*.yaml")
	for _, file := range append(files, formats...) {
		texts = append(texts, string(mustRead(t, file)))
	}
	for _, text := range texts {
		printed, err := mustParse(t, text).YAML()
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{text, string(printed)} {
			if err := conforms(schema, text); err != nil {
				t.Errorf("%v\nin:\n%s", err, text)
			}
		}
	}
}

func TestSchemaRefusesMistakes(t *testing.T) {
	unseen := slices.Concat(
		// Gone by the time that YAML has become JSON.
		strings.Fields("duplicate-key octal two-documents yes"),
		// One value judged by another.
		strings.Fields(`ciphers-with-1.3 ciphers-without-http2 duplicate-name duplicate-path growth-below-cap lent-certificate
			loop loop-to-admin off-loopback replica-loop same-port timeout-before-deadline tls-with-http wait-past-deadline`),
		// A number within text, or the length of a path once it is absolute.
		strings.Fields("bad-ip bad-port endless-lifetime long-socket"),
	)
	schema := compiledSchema(t)
	files, _ := filepath.Glob("testdata/mistakes/*.yaml")
	if len(files) <= len(unseen) {
		t.Fatalf("only %d fixtures", len(files))
	}
	for _, file := range files {
		err := conforms(schema, string(mustRead(t, file)))
		if slices.Contains(unseen, strings.TrimSuffix(filepath.Base(file), ".yaml")) != (err == nil) {
			t.Errorf("%s: got %v", file, err)
		}
	}
}

func TestSchemaDescribesEveryKeyAndGivesItsDefault(t *testing.T) {
	var defaults func(s *jsonschema.Schema) map[string]any
	defaults = func(s *jsonschema.Schema) map[string]any {
		object := map[string]any{}
		for key, property := range s.Properties {
			if property.Description == "" {
				t.Errorf("%s has no description", key)
			}
			if len(property.Default) > 0 {
				object[key] = property.Default
			} else if property.Properties != nil {
				object[key] = defaults(property)
			}
		}
		return object
	}
	root := Schema()
	document, webhook := defaults(root), defaults(root.Properties["webhooks"].Items)
	wantEqual(t, string(webhook["deadline"].(json.RawMessage)), `"auto"`)
	webhook["upstream"].(map[string]any)["url"] = "http://127.0.0.1:5000"
	document["webhooks"] = []any{webhook}
	text, err := json.Marshal(document)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, mustParse(t, string(text)), mustParse(t, minimal))
}
