// Package testtree lays out files for the tests of commands that read a node.
package testtree

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Write makes files, in which DIR stands for their folder, and returns that.
func Write(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(strings.ReplaceAll(text, "DIR", dir)), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
