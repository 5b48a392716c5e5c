package worlds

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/breakwater/breakwater/breaker"
)

func TestEveryRuleIsListedGuardedAndDocumented(t *testing.T) {
	files, err := filepath.Glob("../../breaker/*.go")
	if err != nil {
		t.Fatal(err)
	}
	listed := slices.Sorted(slices.Values(Rules()))
	for what, pattern := range map[string]string{"guarded": `\.has\("([^"]*)"\)`, "documented": `(?m)^//\t([a-z-]+)  `} {
		var found []breaker.Rule
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
				found = append(found, breaker.Rule(match[1]))
			}
		}
		slices.Sort(found)
		if found = slices.Compact(found); !slices.Equal(found, listed) {
			t.Errorf("%s: %v\nlisted: %v", what, found, listed)
		}
	}
}
