package cli

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/breakwater/breakwater/test/internal/harness"
)

var (
	fencedCode   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	markdownLink = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation  = regexp.MustCompile(`[^\pL\pN _-]`)
	// mention is how a message, an alert or a comment names a page.
	mention = regexp.MustCompile(`\bdocs/[\w-]+\.md(#[\w-]+)?`)
)

func TestLinksResolve(t *testing.T) {
	t.Parallel()
	root, err := harness.Root()
	if err != nil {
		t.Fatal(err)
	}
	for _, link := range brokenLinks(t, os.DirFS(root), "README.md", "Makefile", "docs", "deploy", "cmd", "proxy", "breaker", "config") {
		t.Errorf("%s, which does not exist", link)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	t.Parallel()
	files := fstest.MapFS{
		"docs/a.md": {Data: []byte("# A\n[1](b.md#whats-in-it) [2](#a) [3](../main.go) [4](https://example.com/c.md)\n" +
			"[5](gone.md) [6](b.md#comment) [7](#gone)\n")},
		"docs/b.md": {Data: []byte("## What's in `it`?\n```sh\n# comment\n[code](gone.md)\n```\n")},
		"main.go":   {Data: []byte("// See docs/a.md#a, and docs/gone.md.\n")},
	}
	want := []string{
		"docs/a.md names docs/gone.md", "docs/a.md names docs/b.md#comment", "docs/a.md names docs/a.md#gone", "main.go names docs/gone.md",
	}
	if got := brokenLinks(t, files, "."); !slices.Equal(got, want) {
		t.Errorf("found %q, want %q", got, want)
	}
}

func brokenLinks(t *testing.T, files fs.FS, roots ...string) (broken []string) {
	t.Helper()
	for _, root := range roots {
		err := fs.WalkDir(files, root, func(file string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			text, err := fs.ReadFile(files, file)
			for _, target := range linksIn(file, string(text)) {
				if !resolves(files, target) {
					broken = append(broken, fmt.Sprintf("%s names %s", file, target))
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return broken
}

// linksIn gives each target from the top of the checkout.
func linksIn(file, text string) (targets []string) {
	if path.Ext(file) != ".md" {
		return mention.FindAllString(text, -1)
	}
	for _, link := range markdownLink.FindAllStringSubmatch(fencedCode.ReplaceAllString(text, ""), -1) {
		switch target := link[1]; {
		case strings.Contains(target, "://"):
		case strings.HasPrefix(target, "#"):
			targets = append(targets, file+target)
		default:
			targets = append(targets, path.Join(path.Dir(file), target))
		}
	}
	return targets
}

// resolves makes an anchor from a heading as GitHub does.
func resolves(files fs.FS, target string) bool {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if !hasAnchor {
		_, err := fs.Stat(files, file)
		return err == nil
	}
	text, err := fs.ReadFile(files, file)
	return err == nil && slices.ContainsFunc(heading.FindAllStringSubmatch(fencedCode.ReplaceAllString(string(text), ""), -1), func(h []string) bool {
		return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
	})
}
