package model

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var (
	plant     = flag.Bool("model.plant", false, "build the model over planted bugs, and see that it finds each")
	mostSeeds = flag.Uint64("model.search", 1000, "how many seeds may be needed to find a planted bug")
)

const (
	// bugVariable names the one bug that is switched on, so that a single build serves for all.
	bugVariable = "MODEL_PLANTED_BUG"
	// switchSource is added to each package that is patched.
	switchSource = `package %s

import ("bytes"; "os"; "sync")

var plantedBug, plantedMemory = os.Getenv(%q), new(sync.Map)

func plantedReplace(b []byte, from, to string) []byte { return bytes.ReplaceAll(b, []byte(from), []byte(to)) }
`
)

type bug struct {
	name    string
	breaks  promise
	patches []patch
}

// patch replaces text that occurs once in a file, which is named from the proxy folder. In
// the replacement, OLD stands for that text, and BUG is true if the bug is switched on.
type patch struct{ file, old, replacement string }

// patched returns the files of the overlay.
func patched(t *testing.T) map[string]string {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, b := range bugs() {
		for _, p := range b.patches {
			file := filepath.Join(root, p.file)
			if files[file] == "" {
				source, err := os.ReadFile(file)
				if err != nil {
					t.Fatal(err)
				}
				files[file] = string(source)
			}
			if n := strings.Count(files[file], p.old); n != 1 {
				t.Errorf("%s: %s holds %q %d times; mend the patch in bugs_test.go", b.name, p.file, p.old, n)
			}
			with := strings.NewReplacer("OLD", p.old, "BUG", fmt.Sprintf("(plantedBug == %q)", b.name)).Replace(p.replacement)
			files[file] = strings.Replace(files[file], p.old, with, 1)
			files[filepath.Join(filepath.Dir(file), "planted.go")] = fmt.Sprintf(switchSource, filepath.Base(filepath.Dir(file)), bugVariable)
		}
	}
	return files
}

func TestEveryPatchApplies(t *testing.T) { patched(t) }

func TestFindsPlantedBugs(t *testing.T) {
	if name := os.Getenv(bugVariable); name != "" {
		search(t, name)
		return
	}
	if !*plant {
		t.Skip("it takes minutes; run make planted")
	}
	binary := buildPatched(t)
	for _, b := range bugs() {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			child := exec.CommandContext(t.Context(), binary, "-test.run=^TestFindsPlantedBugs$", fmt.Sprint("-model.first=", *firstSeed), fmt.Sprint("-model.search=", *mostSeeds))
			child.Env = append(os.Environ(), bugVariable+"="+b.name, "GOMAXPROCS=1", "GOGC=400")
			out, err := child.CombinedOutput()
			var seed uint64
			if _, unread := fmt.Sscanf(string(out), "found with seed %d", &seed); err != nil || unread != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			if w := play(t, seed, allSteps()); w.broken != "" {
				t.Fatalf("seed %d fails without the bug too: %s", seed, w.broken)
			}
			t.Logf("%s: seed %d broke the promise that %s", b.name, seed, b.breaks)
		})
	}
}

// search runs in the patched build. A bug counts as found only if it breaks the right promise.
func search(t *testing.T, name string) {
	for _, b := range bugs() {
		for seed := *firstSeed; b.name == name && seed < *firstSeed+*mostSeeds; seed++ {
			if play(t, seed, allSteps()).broken == b.breaks {
				fmt.Println("found with seed", seed)
				return
			}
		}
	}
	t.Errorf("none of %d seeds found it", *mostSeeds)
}

func buildPatched(t *testing.T) (binary string) {
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for file, source := range patched(t) {
		replace[file] = write(fmt.Sprint(len(replace), ".go"), []byte(source))
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil || t.Failed() {
		t.Fatal("cannot make the overlay", err)
	}
	binary = filepath.Join(dir, "model.test")
	out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-o", binary, "-overlay", write("overlay.json", overlay), ".").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}
