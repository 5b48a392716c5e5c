package compat

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const (
	// released is the commit of the last release.
	released = "1c439be"
	module   = "github.com/breakwater/breakwater"
	apidiff  = "golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5"
)

// build is one version of Breakwater: its source and its binary.
type build struct{ source, binary string }

// edit replaces text in one file of a build's source.
type edit struct{ file, from, to string }

// buildRelease builds the release from the repository at root, after the edits.
func buildRelease(t *testing.T, root string, edits ...edit) build {
	t.Helper()
	if exec.Command("git", "-C", root, "cat-file", "-e", released+"^{commit}").Run() != nil {
		t.Fatalf("git does not find the released commit %s in %s; in a shallow clone, run git fetch --unshallow", released, root)
	}
	dir := t.TempDir()
	b := build{source: t.TempDir(), binary: filepath.Join(dir, "breakwater")}
	archive := filepath.Join(dir, "source.tar")
	run(t, root, "git", "archive", "--output="+archive, released)
	run(t, b.source, "tar", "-xf", archive)
	for _, e := range edits {
		path := filepath.Join(b.source, e.file)
		text, err := os.ReadFile(path)
		check(t, err)
		if !bytes.Contains(text, []byte(e.from)) {
			t.Fatalf("the release's %s does not hold %q", e.file, e.from)
		}
		check(t, os.WriteFile(path, bytes.ReplaceAll(text, []byte(e.from), []byte(e.to)), 0o600))
	}
	run(t, b.source, "go", "build", "-buildvcs=false", "-o", b.binary, "./cmd/breakwater")
	return b
}

// apiBreaks are the incompatible changes in the exported Go API. apidiff exits
// with 0 whatever it finds, so its lines are the verdict.
func apiBreaks(t *testing.T, old, next build) []string {
	t.Helper()
	dir := t.TempDir()
	before, after := filepath.Join(dir, "before"), filepath.Join(dir, "after")
	run(t, old.source, "go", "run", apidiff, "-m", "-w", before, module)
	run(t, next.source, "go", "run", apidiff, "-m", "-w", after, module)
	var breaks []string
	for line := range strings.Lines(run(t, dir, "go", "run", apidiff, "-m", "-incompatible", before, after)) {
		breaks = append(breaks, "Go API: "+strings.Trim(line, "- \n"))
	}
	return breaks
}

// run returns the standard output of a program that must succeed.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	output, err := try(t, dir, program, args...)
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return output
}

// try returns standard output, or standard error if the program fails.
func try(t *testing.T, dir, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	output, err := cmd.Output()
	if err != nil {
		return stderr.String(), err
	}
	return string(output), nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
