package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/group"
	"github.com/breakwater/breakwater/test/internal/harness"
)

var (
	commandLines = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) `)
	flagLines    = regexp.MustCompile(`(?m)^ {2}(?:(-\w), | {4})(--[a-z0-9-]+)`)
)

// commandLine has a fact for each command and flag that --help lists.
func commandLine(t *testing.T, b build, command ...string) []string {
	t.Helper()
	name := strings.Join(append([]string{"breakwater"}, command...), " ")
	help := run(t, "", b.binary, append(slices.Clone(command), "--help")...)
	facts := []string{"command " + name}
	for _, match := range flagLines.FindAllStringSubmatch(help, -1) {
		for _, spelling := range match[1:] {
			if spelling != "" {
				facts = append(facts, "flag "+name+" "+spelling)
			}
		}
	}
	_, list, _ := strings.Cut(help, "Available Commands:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	for _, match := range commandLines.FindAllStringSubmatch(list, -1) {
		facts = append(facts, commandLine(t, b, append(slices.Clone(command), match[1])...)...)
	}
	return facts
}

// configBreaks has both builds read old's files of every key, and what old's check
// printed of them. Only the keys that a file sets are compared, since a default may change.
func configBreaks(t *testing.T, old, next build) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(old.source, "config", "testdata", "v1*.yaml"))
	if err != nil || len(files) == 0 {
		t.Fatalf("the release has no file of every key: %v", err)
	}
	var breaks []string
	for _, file := range files {
		printed := file + ".printed"
		check(t, os.WriteFile(printed, []byte(run(t, "", old.binary, "check", "--skip-files", "--config", file)), 0o600))
		breaks = slices.Concat(breaks, valueBreaks(t, old, next, "the release's file", file), valueBreaks(t, old, next, "check's output", printed))
	}
	return breaks
}

func valueBreaks(t *testing.T, old, next build, what, file string) []string {
	t.Helper()
	args := []string{"check", "--skip-files", "--config", file}
	printed, err := try(t, "", next.binary, args...)
	if err != nil {
		return []string{"config: " + what + " is refused: " + printed}
	}
	text, err := os.ReadFile(file)
	check(t, err)
	before, after := leaves(t, run(t, "", old.binary, args...)), leaves(t, printed)
	var want, got []string
	for key := range leaves(t, string(text)) {
		want, got = append(want, "config "+key+": "+before[key]), append(got, "config "+key+": "+after[key])
	}
	return lost(t, want, got)
}

// leaves maps the path of each scalar in a YAML or JSON document to its value.
func leaves(t *testing.T, document string) map[string]string {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(document))
	check(t, err)
	found := map[string]string{}
	var walk func(path string, value json.RawMessage)
	walk = func(path string, value json.RawMessage) {
		var object map[string]json.RawMessage
		var list []json.RawMessage
		if json.Unmarshal(value, &object) != nil && json.Unmarshal(value, &list) != nil {
			found[path] = string(value)
		}
		for key, child := range object {
			walk(path+"."+key, child)
		}
		for i, child := range list {
			walk(fmt.Sprintf("%s[%d]", path, i), child)
		}
	}
	walk("", data)
	return found
}

// adminInterface has a fact for each route, JSON field and metric of a binary that
// uses what the release could do, and has seen every kind of review succeed and fail.
func adminInterface(t *testing.T, binary string, r release) []string {
	t.Helper()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	ca := certs.NewCA("compat")
	pair := ca.Server()
	config := harness.Config{
		Listen: "tls: {certFile: tls.crt, keyFile: tls.key}", Admin: "socket: admin.sock", State: "dir: state",
		Webhooks: []harness.Webhook{
			{Name: "enforced", URL: hook.URL, Settings: []string{"path: /a", "deadline: 25s", "cache: {allowTTL: 0s}", "canary: {tokenFile: canary}"}},
			{Name: "observed", URL: hook.URL, Settings: []string{"path: /b", "mode: observe"}},
		},
	}
	options := harness.Options{Dir: shortDir(t), Config: config.YAML(), Files: harness.Files{}}
	if r.hasPeers {
		g, err := group.New(2)
		check(t, err)
		t.Cleanup(g.Remove)
		peer := g.Options(1, harness.Simple(hook.URL))
		peer.Binary = binary
		harness.Start(t, peer)
		config.Webhooks[0].Upstream = fmt.Sprintf("replicas: [%q]", strings.TrimPrefix(hook.URL, "http://"))
		options = g.Options(0, config)
		options.Config += "audit: {file: audit.log}\n"
	}
	options.Binary, options.TLS = binary, ca.ClientConfig(nil)
	maps.Copy(options.Files, harness.Files{"tls.crt": pair.CertPEM, "tls.key": pair.KeyPEM, "canary": []byte("good-canary")})
	p := harness.Start(t, options)
	p.Eventually("the peer is connected", func() bool { return !r.hasPeers || group.Connected(p.Process) == 1 })
	// Doctor's exit code is its finding, and only its fields matter here.
	report, _ := exec.CommandContext(t.Context(), binary, "doctor", "--config", p.ConfigFile, "-o", "json").Output()
	for _, script := range []fakehook.Script{fakehook.Healthy, unavailable} {
		hook.Set(script)
		for _, review := range [][]byte{harness.TokenReview("good-alice"), harness.AccessReview("alice"), harness.AdmissionReview("uid", 1)} {
			p.Post("/a", review)
			p.Post("/b", review)
		}
	}
	return slices.Concat(fields(t, "status", p.Admin("/status").Body), fields(t, "doctor", report), metrics(p), routes(t, p))
}

func routes(t *testing.T, p *harness.Proxy) []string {
	t.Helper()
	socket := &http.Client{Timeout: harness.Patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(p.Dir, "admin.sock"))
		},
	}}
	paths := []string{"/metrics", "/status", "/readyz/shutdown"}
	for _, probe := range []string{"/livez", "/healthz", "/readyz"} {
		paths = append(paths, probe, probe+"/ping", probe+"/watchdog")
	}
	var facts []string
	for listener, client := range map[string]*http.Client{"address": p.Client, "socket": socket} {
		for _, path := range paths {
			got, err := harness.Get(client, p.AdminURL+path)
			check(t, err)
			facts = append(facts, fmt.Sprintf("route GET %s on the admin %s gives %d", path, listener, got.Code))
		}
		for _, selector := range []string{`{"user":"alice"}`, `{"token":"good-alice"}`, `{"all":true}`} {
			got, err := harness.Post(t.Context(), client, p.AdminURL+"/purge", []byte(selector))
			check(t, err)
			facts = append(facts, fmt.Sprintf("route POST /purge %s on the admin %s gives %d", selector, listener, got.Code))
		}
	}
	return facts
}

var index = regexp.MustCompile(`\[\d+\]`)

func fields(t *testing.T, of string, document []byte) []string {
	t.Helper()
	var facts []string
	for key := range leaves(t, string(document)) {
		// The keys of these two say what happened, and are no part of the format.
		if !strings.Contains(key, ".outcomes.") && !strings.Contains(key, ".staleCauses.") {
			facts = append(facts, of+" "+index.ReplaceAllString(key, "[]"))
		}
	}
	return facts
}

func metrics(p *harness.Proxy) []string {
	var facts []string
	for name, family := range p.Metrics() {
		if !strings.HasPrefix(name, "breakwater_") {
			continue
		}
		facts = append(facts, fmt.Sprintf("metric %s, a %s", name, family.GetType()))
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				facts = append(facts, fmt.Sprintf("metric %s{%s}", name, label.GetName()))
			}
		}
	}
	return facts
}

func unavailable(fakehook.Call) fakehook.Reply {
	return fakehook.Text(http.StatusServiceUnavailable, "")
}

// shortDir stands in for t.TempDir, whose name can be too long for a socket.
func shortDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "compat")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
