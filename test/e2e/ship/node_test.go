// Package ship tests what an operator takes away: the output of init, the
// manifests, the image, the units, the alerts and the release archives.
package ship

import (
	"bytes"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/internal/tools"
)

// node is a webhook that demands a client certificate, and what init made of its kubeconfig.
type node struct {
	hook                   *fakehook.Hook
	dir, config            string
	listen, admin          string
	steps                  string
	originalKubeconfigFile string
}

func newNode(t *testing.T, flags ...string) *node {
	t.Helper()
	return newNodeWith(t, get(harness.Binary())(t), flags...)
}

func newNodeWith(t *testing.T, binary string, flags ...string) *node {
	t.Helper()
	ca, old := certs.NewCA("webhook"), t.TempDir()
	client := ca.Client("original-apiserver")
	n := &node{
		hook:                   fakehook.Start(t, fakehook.Options{Cert: ca.Server(), ClientCA: ca}, fakehook.Healthy),
		dir:                    filepath.Join(openDir(t), "out"),
		listen:                 get(tools.ReserveAddress())(t),
		admin:                  get(tools.ReserveAddress())(t),
		originalKubeconfigFile: filepath.Join(old, "webhook.kubeconfig"),
	}
	n.config = n.path("proxy/breakwater.yaml")
	check(t, harness.Files{"ca.crt": ca.PEM, "client.crt": client.CertPEM, "client.key": client.KeyPEM}.Write(old))
	check(t, kube.Kubeconfig{Server: n.hook.URL + "/authenticate", CAFile: "ca.crt", CertFile: "client.crt", KeyFile: "client.key"}.Write(n.originalKubeconfigFile))
	n.steps = n.init(t, binary, flags...)
	return n
}

// init runs under the umask of a hardened host.
func (n *node) init(t *testing.T, binary string, flags ...string) string {
	t.Helper()
	args := []string{"-c", `umask 077 && exec "$@"`, "sh", binary, "init",
		"--from-kubeconfig", n.originalKubeconfigFile, "--out", n.dir, "--listen", n.listen, "--admin-listen", n.admin}
	return run(t, filepath.Dir(n.dir), "sh", append(args, flags...)...)
}

func (n *node) path(name string) string { return filepath.Join(n.dir, name) }

// enforce runs the command that the steps give.
func (n *node) enforce(t *testing.T) {
	t.Helper()
	run(t, "", get(harness.Binary())(t), "init", "--out", n.dir, "--mode", "enforce")
}

// effectiveConfig has the defaults written out.
func (n *node) effectiveConfig(t *testing.T) string {
	t.Helper()
	return run(t, "", get(harness.Binary())(t), "check", "--config", n.config)
}

// clientConfig is how kube-apiserver would reach Breakwater.
func (n *node) clientConfig(t *testing.T) *rest.Config {
	t.Helper()
	return get(clientcmd.BuildConfigFromFlags("", n.path("apiserver/webhook.kubeconfig")))(t)
}

func (n *node) client(t *testing.T) *http.Client {
	t.Helper()
	client := harness.NewClient(get(rest.TLSConfigFor(n.clientConfig(t)))(t))
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func (n *node) review(t *testing.T, client *http.Client, token string) (harness.Response, error) {
	return harness.Post(t.Context(), client, "https://"+n.listen, harness.TokenReview(token))
}

// expectProtection shows the main job: an enforcing proxy answers a user again
// while the webhook is broken, and lets no stranger in.
func (n *node) expectProtection(t *testing.T) {
	t.Helper()
	client := n.client(t)
	expect := func(token, user, outcome string) {
		t.Helper()
		if reply := get(n.review(t, client, token))(t); reply.User() != user || reply.Outcome != outcome {
			t.Fatalf("%s: got %v, want user %q and %s", token, reply, user, outcome)
		}
	}
	expect("good-alice", "alice", "allowed")
	expect("bad", "", "denied")
	n.hook.Set(fakehook.Broken)
	expect("good-alice", "alice", "cached_allow")
	expect("good-bob", "", "upstream_error")
}

// openDir is a temporary folder that other users may enter, with a path short
// enough for a unix socket.
func openDir(t *testing.T) string {
	t.Helper()
	dir := get(os.MkdirTemp("", "ship"))(t)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.Chmod(dir, 0o755))
	return dir
}

func inCheckout(t *testing.T, path string) string {
	t.Helper()
	return filepath.Join(get(tools.Root())(t), path)
}

// run returns the standard output of a program that must succeed.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(get(tools.Find(program))(t), args...)
	var stderr bytes.Buffer
	// The variables given to the make that runs these tests are not for one they start.
	cmd.Dir, cmd.Stderr, cmd.Env = dir, &stderr, append(os.Environ(), "MAKEFLAGS=")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s%s", program, strings.Join(args, " "), err, out, &stderr)
	}
	return string(out)
}

func read(t *testing.T, path string) string {
	t.Helper()
	return string(get(os.ReadFile(path))(t))
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

// replace fails unless each old text is there.
func replace(t *testing.T, text string, oldNew ...string) string {
	t.Helper()
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(text, oldNew[i]) {
			t.Fatalf("no %q in:\n%s", oldNew[i], text)
		}
	}
	return strings.NewReplacer(oldNew...).Replace(text)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// get(f())(t) is f's value, or fails the test with f's error.
func get[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
