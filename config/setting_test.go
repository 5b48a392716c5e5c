package config

import (
	"strings"
	"testing"
)

// The compiler does not read tags, so this does.
func TestEveryTagIsWellFormed(t *testing.T) {
	for _, section := range settingsOf(new(Config)).sections() {
		for _, s := range section.parts() {
			if s.isList() {
				if s.maxItems() == 0 {
					t.Errorf("%s has no max", s.path)
				}
				s = s.anyItem()
			}
			if s.isSection() {
				continue
			}
			words := strings.Fields(s.tag.Get("is"))
			if len(words) == 0 || s.kind().parse == nil {
				t.Fatalf("%s is of no kind", s.path)
			}
			// Each bound, choice and default is itself a valid value, which prints as it was written.
			for _, text := range append(words[1:], strings.Fields(s.preset+" "+s.tag.Get("auto"))...) {
				if err := s.parse(text); err != nil || s.kind().format(s.value) != text {
					t.Errorf("%s: %s gives %s, %v", s.path, text, s.kind().format(s.value), err)
				}
			}
			if s.isAdaptive() != (s.preset == "auto" && words[0] != "oneOf") {
				t.Errorf("%s needs both a default of auto and a figure behind it", s.path)
			}
		}
	}
}
