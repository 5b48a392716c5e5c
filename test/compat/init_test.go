package compat

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

const kubeconfig = `apiVersion: v1
kind: Config
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: %q, certificate-authority: ca.crt}}]
users: [{name: u, user: {tokenFile: token}}]
`

// initBreaks has next serve from, and then change, a folder that old's init wrote and
// its operator edited. kube-apiserver keeps the kubeconfig that it read at its start.
func initBreaks(t *testing.T, old, next build) []string {
	t.Helper()
	ca, dir := certs.NewCA("webhook"), shortDir(t)
	hook := fakehook.Start(t, fakehook.Options{Cert: ca.Server()}, fakehook.Healthy)
	check(t, harness.Files{"kubeconfig": fmt.Appendf(nil, kubeconfig, hook.URL), "ca.crt": ca.PEM, "token": []byte("secret")}.Write(dir))
	from := []string{"--from-kubeconfig", filepath.Join(dir, "kubeconfig"), "--out", filepath.Join(dir, "out")}
	run(t, dir, old.binary, slices.Concat([]string{"init", "--listen", reserve(t), "--admin-listen", reserve(t)}, from)...)

	config := filepath.Join(dir, "out", "proxy", "breakwater.yaml")
	text, err := os.ReadFile(config)
	check(t, err)
	check(t, os.WriteFile(config, append(text, "log: {level: debug}\n"...), 0o600))
	caller, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "out", "apiserver", "webhook.kubeconfig"))
	check(t, err)
	secure, err := rest.TLSConfigFor(caller)
	check(t, err)

	for _, step := range []struct {
		when string
		args []string
	}{
		{"as it was written", []string{"check", "--config", config}},
		{"after init refresh", slices.Concat([]string{"init", "refresh"}, from)},
		{"after init --add", slices.Concat([]string{"init", "--add", "--kind", "authorization"}, from)},
	} {
		output, err := try(t, dir, next.binary, step.args...)
		if err == nil {
			err = serves(t, next, config, secure)
		}
		if err != nil {
			return []string{fmt.Sprintf("init: %s, the release's folder does not work: %v\n%s", step.when, err, output)}
		}
		if got := leaves(t, run(t, "", next.binary, "check", "--config", config))[".log.level"]; got != `"debug"` {
			return []string{"init: " + step.when + ", the operator's edit is gone"}
		}
	}
	return nil
}

func serves(t *testing.T, b build, config string, secure *tls.Config) error {
	p, err := harness.Launch(harness.Options{Binary: b.binary, Dir: filepath.Dir(config), Args: []string{"serve", "--config", config}, TLS: secure})
	if err != nil {
		return err
	}
	defer p.Kill() // init's config drains for a minute
	got, err := harness.Post(t.Context(), p.Client, p.URL, harness.TokenReview("good-alice"))
	if err == nil && got.User() != "alice" {
		err = fmt.Errorf("a good token got %v", got)
	}
	return err
}

func reserve(t *testing.T) string {
	t.Helper()
	address, err := tools.ReserveAddress()
	check(t, err)
	return address
}
