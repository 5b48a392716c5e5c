package setup

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config"
)

const kubeconfig = `apiVersion: v1
kind: Config
current-context: hook
contexts:
- {name: hook, context: {cluster: hook, user: apiserver}}
clusters:
- {name: hook, cluster: {server: "https://hook.example:5000/v1beta1"}}
users:
- {name: apiserver, user: {token: hook-secret}}
- {name: admin, user: {token: unrelated-secret}}
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node is a folder that stands for a host. In its files, @DIR@ is that folder.
type node struct {
	*testing.T
	dir string
}

func newNode(t *testing.T, files map[string]string) node {
	t.Helper()
	// Shorter than t.TempDir, which may leave no room for the socket's name.
	dir, err := os.MkdirTemp("", "init")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	n := node{t, dir}
	n.write("kubeconfig", kubeconfig)
	for name, text := range files {
		n.write(name, text)
	}
	return n
}

func (n node) path(name string) string { return filepath.Join(n.dir, name) }

func (n node) write(name, text string) {
	n.Helper()
	must(n.T, os.MkdirAll(filepath.Dir(n.path(name)), 0o755))
	must(n.T, os.WriteFile(n.path(name), []byte(strings.ReplaceAll(text, "@DIR@", n.dir)), 0o600))
}

func (n node) read(name string) string {
	n.Helper()
	data, err := os.ReadFile(n.path(name))
	must(n.T, err)
	return strings.ReplaceAll(string(data), n.dir, "@DIR@")
}

func (n node) edit(name, from, to string) {
	n.Helper()
	n.contains(name, from)
	n.write(name, strings.Replace(n.read(name), from, to, 1))
}

func (n node) contains(name string, wants ...string) {
	n.Helper()
	for _, want := range wants {
		if text := n.read(name); !strings.Contains(text, want) {
			n.Errorf("no %q in %s:\n%s", want, name, text)
		}
	}
}

// snapshot is every file under out.
func (n node) snapshot() map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(n.dir), "out", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = n.read(name)
		}
		return nil
	})
	return files
}

// bare has only --out, and --apiserver-manifest if the node has a file named flags.
func (n node) bare() Options {
	o := Options{Dir: n.path("out"), Version: "v1+meta"}
	if _, err := os.Stat(n.path("flags")); err == nil {
		o.APIServer = n.path("flags")
	}
	return o
}

func (n node) first() Options {
	o := n.bare()
	o.Kubeconfig = n.path("kubeconfig")
	return o
}

func (n node) fromGit() Options {
	o := n.bare()
	o.Config = n.path("git.yaml")
	return o
}

func try(o Options) (p *Plan, changed []string, err error) {
	if p, err = New(o); err == nil {
		changed, err = p.Write()
	}
	return p, changed, err
}

// apply also shows that a second run changes nothing.
func (n node) apply(o Options) (*Plan, []string) {
	n.Helper()
	p, changed, err := try(o)
	must(n.T, err)
	n.settled(o)
	return p, changed
}

func (n node) settled(o Options) {
	n.Helper()
	before := n.snapshot()
	_, _, err := try(o)
	must(n.T, err)
	n.unchanged(before)
}

func (n node) unchanged(before map[string]string) {
	n.Helper()
	for name, text := range n.snapshot() {
		if before[name] != text {
			n.Errorf("%s changed from:\n%s\nto:\n%s", name, before[name], text)
		}
	}
}

func (n node) refuses(o Options, want string) {
	n.Helper()
	before := n.snapshot()
	if _, _, err := try(o); err == nil || !strings.Contains(err.Error(), want) {
		n.Errorf("got %v, want %q", err, want)
	}
	n.unchanged(before)
}

func (n node) config() *config.Config {
	n.Helper()
	cfg, err := config.Load(n.path("out/" + configFile))
	must(n.T, err)
	return cfg
}

func (n node) server(name string) *apiserver.Server {
	n.Helper()
	s, err := apiserver.Read(n.path(name), "")
	must(n.T, err)
	return s
}

func (n node) refresh(force bool) error {
	n.Helper()
	folder, err := Open(n.path("out"))
	must(n.T, err)
	_, err = folder.Refresh(force)
	return err
}
