// Package harness runs the real breakwater binary and talks to it from the
// outside. Process serves any program; Proxy wraps it for tests.
package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

var buildOnce = sync.OnceValues(build)

// Binary is the path in $BREAKWATER_BIN, or else of a build of this checkout.
func Binary() (string, error) {
	if path := os.Getenv("BREAKWATER_BIN"); path != "" {
		return filepath.Abs(path)
	}
	return buildOnce()
}

// Root is the top of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "breakwater", "main.go")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("not inside a Breakwater checkout; run from one, or set BREAKWATER_BIN")
}

// build publishes the binary by a rename, since other test packages may be
// building and running it at the same time.
func build() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "test", "breakwater")
	draft := fmt.Sprintf("%s.%d", path, os.Getpid())
	defer func() { _ = os.Remove(draft) }()
	_ = os.Link(path, draft) // If it is there and up to date, go build skips the link step.

	cmd := exec.Command("go", "build", "-trimpath", "-o", draft, "./cmd/breakwater")
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building breakwater: %w\n%s", err, output)
	}
	return path, os.Rename(draft, path)
}
