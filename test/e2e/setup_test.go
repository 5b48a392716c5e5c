package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
)

// mutualTLS is Config.Listen for a proxy started by serveMutualTLS.
const mutualTLS = "tls: {certFile: tls.crt, keyFile: tls.key, clientCAFile: ca.crt}"

// serveMutualTLS starts Breakwater as on a control plane, and returns with it
// the kubeconfig by which kube-apiserver calls path.
func serveMutualTLS(t *testing.T, webhook harness.Webhook, path string) (p *harness.Proxy, kubeconfig string) {
	t.Helper()
	ca := certs.NewCA("breakwater")
	server, client := ca.Server(), ca.Client("kube-apiserver")
	p = harness.Start(t, harness.Options{
		Config: harness.Config{Listen: mutualTLS, Webhooks: []harness.Webhook{webhook}}.YAML(),
		Files: harness.Files{
			"ca.crt": ca.PEM, "tls.crt": server.CertPEM, "tls.key": server.KeyPEM,
			"client.crt": client.CertPEM, "client.key": client.KeyPEM,
		},
		TLS: ca.ClientConfig(client),
	})
	kubeconfig = filepath.Join(p.Dir, "webhook.kubeconfig")
	must(t, kube.Kubeconfig{Server: p.URL + path, CAFile: "ca.crt", CertFile: "client.crt", KeyFile: "client.key"}.Write(kubeconfig))
	return p, kubeconfig
}

// authenticatingBy starts a cluster that keeps the webhook's verdicts for 2 s.
// Whatever that TTL, kube-apiserver keeps an allow for 10 s in another cache.
func authenticatingBy(t *testing.T, kubeconfig string, flags ...string) (*kube.Cluster, *kube.Client) {
	t.Helper()
	cluster := kube.New(t, append(flags,
		"--authentication-token-webhook-config-file="+kubeconfig, "--authentication-token-webhook-cache-ttl=2s")...)
	client, err := cluster.NewClient()
	must(t, err)
	t.Cleanup(client.Close)
	return cluster, client
}

func reviews(p *harness.Proxy, labels ...string) int {
	return int(p.Metric("breakwater_reviews_total", labels...))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failsWith(err error, text string) bool {
	return err != nil && strings.Contains(err.Error(), text)
}

func wantFailure(t *testing.T, what string, err error, text string) {
	t.Helper()
	if !failsWith(err, text) {
		t.Errorf("%s: got %v, want a failure that says %q", what, err, text)
	}
}
