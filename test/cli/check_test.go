package cli

import (
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func TestCheckPrintsAConfigThatServes(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	file := configFile(t, harness.Simple(hook.URL, "cache: {allowTTL: 5s}", "limits: {maxConcurrent: 13}").YAML(), nil)
	first := run(t, "", "check", "--config", file)
	expect(t, first, 0, "maxConcurrent: 13", "maxQueue: 8192", "tokens: 10m5s = allowTTL 5s + staleFor 10m0s", "kubelet remembers a token for 2m", "is valid")
	if n := hook.Stats().Connections; n != 0 {
		t.Errorf("check made %d connections", n)
	}
	if second := run(t, "", "check", "--config", configFile(t, first.Stdout, nil)); second.Stdout != first.Stdout {
		t.Errorf("checking the output gave:\n%s%s\nwant:\n%s", second.Stdout, second.Stderr, first.Stdout)
	}
	wantOutcome(t, harness.Start(t, harness.Options{Config: first.Stdout}), "good-alice", "allowed")
}

func TestCheckListsEveryProblem(t *testing.T) {
	t.Parallel()
	file := configFile(t, "webhooks:\n- upstream: {url: 'https://a:"+marker+"@b'}\n  deadline: 3\n  \"\\e[2J\": 1\n", nil)
	result := run(t, "", "check", "--config", file)
	expect(t, result, 1, file+":2:19: webhooks[0].upstream.url holds a user name or password", file+":3:13: webhooks[0].deadline (3) has no unit", `\x1b[2J is not a known key`)
	if result.Stdout != "" {
		t.Errorf("printed settings of a bad config:\n%s", result.Stdout)
	}
}

func TestCheckWarnsOnceAndFailsOnlyWhenStrict(t *testing.T) {
	t.Parallel()
	file := configFile(t, harness.Simple(unused(t), "cache: {allowTTL: 24h}").YAML(), nil)
	for _, extra := range [][]string{nil, {"--skip-files"}} {
		args := append([]string{"check", "--config", file}, extra...)
		result := run(t, "", args...)
		expect(t, result, 0)
		if n := strings.Count(result.Stderr, "lets a revoked token work that long"); n != 1 {
			t.Errorf("warned %d times:\n%s", n, result.Stderr)
		}
		expect(t, run(t, "", append(args, "--strict")...), 1, "--strict")
	}
}

func TestCheckOpensTheFilesThatAConfigNames(t *testing.T) {
	t.Parallel()
	config := harness.Config{Webhooks: []harness.Webhook{{Upstream: "kubeconfig: hook.kubeconfig"}}}.YAML()
	missing := configFile(t, config, nil)
	expect(t, run(t, "", "check", "--config", missing), 1, "hook.kubeconfig", "no such file")
	expect(t, run(t, "", "check", "--config", missing, "--skip-files"), 0)

	lending := configFile(t, config, harness.Files{"hook.kubeconfig": kubeconfig("server: "+strings.Replace(unused(t), "http", "https", 1), "token: "+marker)})
	expect(t, run(t, "", "check", "--config", lending), 1, "clientCAFile")
}

func TestSkippedVerificationIsAWarningOnlyOffLoopback(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		cluster, upstream string
		warns             bool
	}{
		{cluster: "server: 'https://127.0.0.1:8443'"},
		{cluster: "server: 'https://[::1]:8443'"},
		{cluster: "server: 'https://192.0.2.1:8443'", warns: true},
		{cluster: "server: 'https://127.0.0.1:8443', proxy-url: 'http://192.0.2.1:3128'", warns: true},
		{cluster: "server: 'https://127.0.0.1:8443'", upstream: ", replicas: ['192.0.2.1:8443']", warns: true},
	} {
		config := harness.Config{Webhooks: []harness.Webhook{{Upstream: "kubeconfig: hook.kubeconfig" + c.upstream}}}.YAML()
		file := configFile(t, config, harness.Files{"hook.kubeconfig": kubeconfig(c.cluster+", insecure-skip-tls-verify: true", "")})
		result := run(t, "", "check", "--config", file)
		expect(t, result, 0)
		if strings.Contains(result.Stderr, "anyone on the path") != c.warns {
			t.Errorf("%+v: got %s", c, result.Stderr)
		}
	}
}
