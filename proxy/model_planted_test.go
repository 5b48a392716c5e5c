package proxy

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
)

// plantedBug replaces one piece of source with code that misbehaves when planted is true.
type plantedBug struct {
	name, file string
	old, new   string
	breaks     promise
}

func plantedBugs() []plantedBug {
	return []plantedBug{
		{
			"a slot is freed at the deadline", "call.go",
			"slot.Late()", "slot.Late(); if planted { slot.Done(breaker.Failed) }", promiseCap,
		},
		{
			"stale use lasts two seconds too long", "internal/cache/stale.go",
			"c.instant(now) >= allow.staleUntil", "c.instant(now) >= allow.staleUntil+map[bool]instant{true: 2 * time.Second}[planted]", promiseStaleBound,
		},
		{
			"a reply in flight is stored after a purge", "internal/cache/cache.go",
			"c.epoch++", "if !planted { c.epoch++ }", promisePurge,
		},
		{
			"a denial leaves the allow in place", "internal/cache/cache.go",
			"c.revoke(call.Key)", "if !planted { c.revoke(call.Key) }", promiseRevocation,
		},
		{
			"a failure is never covered by a stale allow", "internal/cache/stale.go",
			"if !ok || c.instant(now)", "if !ok || planted || c.instant(now)", promiseStaysIn,
		},
		{
			"a clock set back to before the last save goes unnoticed", "internal/state/dir.go",
			"snap.Saved.After(now)", "!planted && snap.Saved.After(now)", promiseStaleBound,
		},
	}
}

// TestModelCatchesPlantedBugs shows that the model can fail, and for the right
// reason. The bugs exist only in an overlay of the source. They share one build,
// and an environment variable turns on one at a time.
func TestModelCatchesPlantedBugs(t *testing.T) {
	t.Parallel()
	binary := buildWithBugs(t, plantedBugs())
	for _, bug := range plantedBugs() {
		t.Run(bug.name, func(t *testing.T) {
			model := exec.CommandContext(t.Context(), binary, "-test.run=^TestModel$", "-test.failfast", "-model.seeds=200")
			model.Env = append(os.Environ(), "PLANTED_BUG="+bug.name)
			out, err := model.CombinedOutput()
			if err == nil || !strings.Contains(string(out), bug.breaks.broken()) {
				t.Errorf("want %q; the model ended with %v:\n%s", bug.breaks.broken(), err, out)
			}
		})
	}
}

func buildWithBugs(t *testing.T, bugs []plantedBug) (binary string) {
	t.Helper()
	sources := map[string]string{}
	for _, bug := range bugs {
		if _, ok := sources[bug.file]; !ok {
			data, err := os.ReadFile(bug.file)
			if err != nil {
				t.Fatal(err)
			}
			sources[bug.file] = strings.Replace(string(data), "\nimport ", "\nimport plantedOS \"os\"\nimport ", 1)
		}
		if n := strings.Count(sources[bug.file], bug.old); n != 1 {
			t.Fatalf("%s has %q %d times, not once; plant %q anew", bug.file, bug.old, n, bug.name)
		}
		planted := fmt.Sprintf(`(plantedOS.Getenv("PLANTED_BUG") == %q)`, bug.name)
		sources[bug.file] = strings.Replace(sources[bug.file], bug.old, strings.ReplaceAll(bug.new, "planted", planted), 1)
	}

	dir := t.TempDir()
	write := func(name string, data []byte) string {
		name = filepath.Join(dir, strings.ReplaceAll(name, "/", "_"))
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return name
	}
	replace := map[string]string{}
	for file, source := range sources {
		replace[file] = write(file, []byte(source))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	if err != nil {
		t.Fatal(err)
	}

	binary = filepath.Join(dir, "planted.test")
	args := []string{"test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", write("overlay.json", overlay), "-o", binary}
	// Built as this test was, every dependency is in the build cache already.
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "-race" || setting.Key == "-trimpath" {
				args = append(args, setting.Key+"="+setting.Value)
			}
		}
	}
	if out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("the source with planted bugs does not build: %v\n%s", err, out)
	}
	return binary
}
