package contender

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/score"
)

// Name is one thing to put in front of a webhook, as a flag spells it.
type Name string

// The contenders.
const (
	None Name = "none"
	// LongTTL is no proxy, with kube-apiserver's own cache TTL raised to allowTTL + staleFor.
	LongTTL    Name = "long-ttl"
	Nginx      Name = "nginx"
	HAProxy    Name = "haproxy"
	Breakwater Name = "breakwater"
)

// Contender is a Name, or another build of Breakwater.
type Contender struct {
	Name Name
	// Binary and Build are empty for this checkout's Breakwater.
	Binary, Build string
}

// All lists the contenders in the order that reports show them.
func All() []Name { return []Name{None, LongTTL, Nginx, HAProxy, Breakwater} }

// IsProxy is false where kube-apiserver calls the webhook itself.
func (c Contender) IsProxy() bool { return c.Name != None && c.Name != LongTTL }

// Title heads the contender's column.
func (c Contender) Title() string {
	if c.Build != "" {
		return c.Build
	}
	return map[Name]string{None: "No proxy", LongTTL: "Long TTL", Nginx: "nginx", HAProxy: "HAProxy", Breakwater: score.Breakwater}[c.Name]
}

// OtherBuild takes the path of a binary, or else a git commit, which it builds once.
func OtherBuild(ctx context.Context, build string) (Contender, error) {
	c := Contender{Name: Breakwater, Build: filepath.Base(build)}
	if info, err := os.Stat(build); err == nil && !info.IsDir() {
		c.Binary, err = filepath.Abs(build)
		return c, err
	}
	root, err := harness.Root()
	if err != nil {
		return c, err
	}
	commit, err := run(ctx, root, "git", "rev-parse", "--verify", "--end-of-options", build+"^{commit}")
	if err != nil {
		return c, fmt.Errorf("%q is neither a file nor a commit: %w", build, err)
	}
	c.Binary = filepath.Join(root, "bin", "builds", commit)
	if _, err := os.Stat(c.Binary); err == nil {
		return c, nil
	}
	return c, buildCommit(ctx, root, commit, c.Binary)
}

func buildCommit(ctx context.Context, root, commit, binary string) error {
	source, err := os.MkdirTemp("", "breakwater-source")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(source) }()
	for _, step := range [][]string{
		{"git", "-C", root, "archive", "--output", filepath.Join(source, "source.tar"), commit},
		{"tar", "-xf", "source.tar"},
		{"go", "build", "-trimpath", "-buildvcs=false", "-o", binary, "./cmd/breakwater"},
	} {
		if _, err := run(ctx, source, step[0], step[1:]...); err != nil {
			return err
		}
	}
	return nil
}

func run(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(output)), nil
}
