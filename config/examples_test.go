package config

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

var (
	fenced   = regexp.MustCompile("(?ms)^( *)```ya?ml\n(.*?)^ *```")
	declared = regexp.MustCompile(`(?m)^apiVersion: breakwater/`)
	webhooks = regexp.MustCompile(`(?ms)^webhooks:.*\bupstream:`)
)

// configsIn finds the Breakwater configs in YAML text: the text itself, or the
// values of the ConfigMaps that it holds.
func configsIn(text string) []string {
	if declared.MatchString(text) || webhooks.MatchString(text) {
		return []string{text}
	}
	var found []string
	for stream := yaml.NewDecoder(strings.NewReader(text)); ; {
		var object struct {
			Data map[string]string `yaml:"data"`
		}
		if stream.Decode(&object) != nil {
			return found
		}
		for _, value := range object.Data {
			found = append(found, configsIn(value)...)
		}
	}
}

func configsInFile(t *testing.T, file string) []string {
	switch filepath.Ext(file) {
	case ".yaml", ".yml":
		text := string(mustRead(t, file))
		if strings.Contains(text, "{{") { // a template of init, whose own tests load its output
			return nil
		}
		return configsIn(text)
	case ".md":
		var found []string
		for _, block := range fenced.FindAllStringSubmatch(string(mustRead(t, file)), -1) {
			indent, text := block[1], block[2]
			found = append(found, configsIn(strings.ReplaceAll("\n"+text, "\n"+indent, "\n")[1:])...)
		}
		return found
	default:
		return nil
	}
}

func TestPublishedExamples(t *testing.T) {
	count, schema := 0, compiledSchema(t)
	for _, root := range []string{"../README.md", "../docs", "../deploy"} {
		err := filepath.WalkDir(root, func(file string, _ fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			for _, text := range configsInFile(t, file) {
				count++
				_, err := Parse(testFile, []byte(text))
				if err := errors.Join(err, conforms(schema, text)); err != nil {
					t.Errorf("%s: %v\nin:\n%s", file, err, text)
				}
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
	if count == 0 {
		t.Error("found no example")
	}
}

func TestEveryKeyIsInTheReferenceAndTheFormatFixture(t *testing.T) {
	reference := string(mustRead(t, "../docs/configuration.md"))
	inFixture := map[string]bool{}
	for _, fixture := range []string{"testdata/v1.yaml", "testdata/v1-additions.yaml"} {
		source, err := parse(testFile, mustRead(t, fixture))
		if err != nil {
			t.Fatal(err)
		}
		for path := range source.decoder.given {
			inFixture[regexp.MustCompile(`\d+\]`).ReplaceAllString(path, "]")] = true
		}
	}
	for _, section := range settingsOf(new(Config)).sections() {
		for _, s := range section.parts() {
			if !inFixture[s.path] {
				t.Errorf("no format fixture has %s", s.path)
			}
			if len(s.sections()) == 0 && !strings.Contains(reference, "| `"+strings.TrimPrefix(s.path, "webhooks[].")+"` |") {
				t.Errorf("docs/configuration.md has no row for %s", s.path)
			}
		}
	}
}
