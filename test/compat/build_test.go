package compat

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A release is one that users may be running.
type release struct {
	commit string
	// hasPeers is set from the release that added peers, replicas and the audit trail.
	hasPeers bool
}

var releases = []release{{commit: "1c439be"}, {commit: "b4dabcb", hasPeers: true}}

// build is one version of Breakwater: its source and its binary.
type build struct {
	release
	source, binary string
}

// edit replaces text in one file of a build's source.
type edit struct{ file, from, to string }

// buildRelease builds the release from the repository at root, after the edits.
func buildRelease(t *testing.T, root string, r release, edits ...edit) build {
	t.Helper()
	if exec.Command("git", "-C", root, "cat-file", "-e", r.commit+"^{commit}").Run() != nil {
		t.Fatalf("git does not find the released commit %s in %s; in a shallow clone, run git fetch --unshallow", r.commit, root)
	}
	dir := t.TempDir()
	b := build{release: r, source: t.TempDir(), binary: filepath.Join(dir, "breakwater")}
	archive := filepath.Join(dir, "source.tar")
	run(t, root, "git", "archive", "--output="+archive, r.commit)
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
	// With no profile, no path and no cgo, the dependencies are in the build cache already.
	run(t, b.source, "env", "CGO_ENABLED=0", "go", "build", "-pgo=off", "-trimpath", "-buildvcs=false", "-o", b.binary, "./cmd/breakwater")
	return b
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
