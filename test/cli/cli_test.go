// Package cli tests check, status, purge and doctor by running the real binary.
package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// marker is in every token and password that these tests use.
const marker = "m4rk3r"

// run also fails the test if the command printed a secret or a control character.
func run(t *testing.T, stdin string, args ...string) harness.Result {
	t.Helper()
	result := harness.Run(t, stdin, args...)
	output := result.Stdout + result.Stderr
	if strings.Contains(output, marker) {
		t.Errorf("a secret was printed:\n%s", output)
	}
	if strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		t.Errorf("a control character was printed: %q", output)
	}
	return result
}

// expect looks for each phrase in the output, wherever its lines were wrapped.
func expect(t *testing.T, result harness.Result, code int, phrases ...string) {
	t.Helper()
	output := result.Stdout + result.Stderr
	if result.Code != code {
		t.Errorf("exit code %d, want %d:\n%s", result.Code, code, output)
	}
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), phrase) {
			t.Errorf("no %q in:\n%s", phrase, output)
		}
	}
}

// shortDir leaves room for a socket's name, which t.TempDir may not.
func shortDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "bw")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func write(t *testing.T, dir string, files harness.Files) {
	t.Helper()
	if err := files.Write(dir); err != nil {
		t.Fatal(err)
	}
}

// configFile writes a config, with files beside it, and returns its path.
func configFile(t *testing.T, config string, files harness.Files) string {
	t.Helper()
	dir := shortDir(t)
	write(t, dir, files)
	write(t, dir, harness.Files{harness.ConfigName: []byte(config)})
	return filepath.Join(dir, harness.ConfigName)
}

// withSocket is a config whose process the commands can find from the file alone.
func withSocket(url string, settings ...string) harness.Config {
	config := harness.Simple(url, settings...)
	config.Admin = "socket: admin.sock"
	return config
}

// unused is the URL of a webhook that the command under test has no reason to contact.
func unused(t *testing.T) string {
	t.Helper()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	t.Cleanup(func() {
		if n := hook.Calls(); n > 0 {
			t.Errorf("the webhook got %d calls", n)
		}
	})
	return hook.URL
}

func serve(t *testing.T, config harness.Config) *harness.Proxy {
	t.Helper()
	return harness.Start(t, harness.Options{Dir: shortDir(t), Config: config.YAML()})
}

func wantOutcome(t *testing.T, p *harness.Proxy, token, outcome string) {
	t.Helper()
	if got := p.Token(token); got.Outcome != outcome {
		t.Fatalf("got %v, want %s", got, outcome)
	}
}

func kubeconfig(cluster, user string) []byte {
	return []byte(`apiVersion: v1
kind: Config
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {` + cluster + `}}]
users: [{name: u, user: {` + user + `}}]
`)
}

func TestMistakesInTheCommandLineExit2(t *testing.T) {
	t.Parallel()
	two := configFile(t, harness.Config{Webhooks: []harness.Webhook{
		{Name: "a", URL: unused(t)},
		{Name: "b", URL: unused(t), Settings: []string{"path: /b"}},
	}}.YAML(), nil)
	for args, want := range map[string]string{
		"check":                             `"config" not set`,
		"status -o yaml":                    "use text or json",
		"status --address 9441":             "HOST:PORT",
		"status --watch --interval 0s":      "--interval must be more than 0s",
		"purge --all":                       "give --config or --socket",
		"purge --config F":                  "nothing to purge",
		"purge --config F --user=":          "nothing to purge",
		"purge --config F --all=false":      "nothing to purge",
		"purge --config F --all --user a":   "none of the others",
		"purge --token-stdin " + marker:     "a token goes on standard input",
		"doctor --config F " + marker:       "a token goes on standard input",
		"doctor --config F --token-stdin":   "add --webhook with one of: a, b",
		"doctor --config F --webhook c":     "none of the config's: a, b",
		"doctor --config F --review tokens": "token, access or none",
	} {
		expect(t, run(t, marker, strings.Fields(strings.Replace(args, " F", " "+two, 1))...), 2, want)
	}
}
