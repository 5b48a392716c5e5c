package compat

import (
	"slices"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/harness"
)

// breaks lists what old offers and next does not.
func breaks(t *testing.T, old, next build) []string {
	t.Helper()
	return slices.Concat(
		lost(t, commandLine(t, old), commandLine(t, next)),
		configBreaks(t, old, next),
		lost(t, adminInterface(t, old.binary, old.release), adminInterface(t, next.binary, old.release)),
		stateBreaks(t, old, next),
		initBreaks(t, old, next),
	)
}

// lost names each fact of before that after lacks.
func lost(t *testing.T, before, after []string) []string {
	t.Helper()
	if len(before) == 0 {
		t.Fatal("nothing was learnt of the release, so nothing could be found missing")
	}
	var missing []string
	for _, fact := range slices.Compact(slices.Sorted(slices.Values(before))) {
		if !slices.Contains(after, fact) {
			missing = append(missing, "lost: "+fact)
		}
	}
	return missing
}

func TestCompatibility(t *testing.T) {
	root, err := harness.Root()
	check(t, err)
	binary, err := harness.Binary()
	check(t, err)
	var built []build
	for _, r := range releases {
		built = append(built, buildRelease(t, root, r))
	}
	for _, old := range built {
		t.Run(old.commit, func(t *testing.T) {
			t.Parallel()
			for _, broken := range breaks(t, old, build{source: root, binary: binary}) {
				t.Error(broken)
			}
			if old.hasPeers {
				t.Run("as a peer", func(t *testing.T) { checkMixedPeers(t, old, build{binary: binary}) })
			}
		})
	}

	t.Run("planted breaks are found", func(t *testing.T) {
		t.Parallel()
		planted := map[string]edit{
			"init: as it was written":                 {"config/schema.go", `"clientCAFile"`, `"callersFile"`},
			"check's output is refused":               {"config/schema.go", `"openFor"`, `"shutFor"`},
			"command breakwater version":              {"cmd/breakwater/main.go", "newVersionCommand(),", ""},
			"flag breakwater check --strict":          {"cmd/breakwater/check.go", `"strict"`, `"harsh"`},
			"flag breakwater status -w":               {"cmd/breakwater/status.go", `"watch", "w"`, `"watch", ""`},
			"maxDenials":                              {"config/schema.go", `"maxDenials"`, `"mostDenials"`},
			"route GET /healthz/ping":                 {"proxy/server/probes.go", `"healthz"`, `"health"`},
			"status .webhooks[].cache.denials":        {"proxy/status.go", `json:"denials"`, `json:"refusals"`},
			"metric breakwater_slots_peak":            {"proxy/collect.go", `"slots_peak"`, `"slots_most"`},
			"metric breakwater_build_info{version}":   {"proxy/server/admin.go", `"Always 1.", "version"`, `"Always 1.", "release"`},
			"state: 300 of the release's 300 allows ": {"proxy/internal/state/format.go", "version = 1", "version = 2"},
		}
		var edits []edit
		for _, e := range planted {
			edits = append(edits, e)
		}
		report := strings.Join(breaks(t, built[0], buildRelease(t, root, releases[0], edits...)), "\n")
		for words := range planted {
			if !strings.Contains(report, words) {
				t.Errorf("the report lacks %q:\n%s", words, report)
			}
		}
	})
}
