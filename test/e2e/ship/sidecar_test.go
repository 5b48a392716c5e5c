package ship

import (
	"crypto/tls"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/internal/tools"
)

// initSidecar adds init's component to the example's webhook, and returns what kustomize builds.
func initSidecar(t *testing.T, server string, ca *certs.CA, port string) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(filepath.Join(dir, "webhook"), os.DirFS(inCheckout(t, "deploy/sidecar/example/webhook"))))
	check(t, harness.Files{
		"ca.crt":             ca.PEM,
		"kustomization.yaml": []byte("namespace: auth\nresources: [webhook]\ncomponents: [breakwater]\n"),
	}.Write(dir))
	check(t, kube.Kubeconfig{Server: server, CAFile: "ca.crt"}.Write(filepath.Join(dir, "kubeconfig")))
	run(t, dir, get(harness.Binary())(t), "init", "--form=sidecar", "--from-kubeconfig=kubeconfig", "--out=breakwater", "--webhook-port="+port)
	return run(t, dir, "kustomize", "build")
}

func TestSidecarTakesOverThePortAndStopsFirst(t *testing.T) {
	t.Parallel()
	built := run(t, "", "kustomize", "build", inCheckout(t, "deploy/sidecar/example"))
	pod := object[appsv1.Deployment](t, built, "Deployment").Spec.Template.Spec
	target := object[corev1.Service](t, built, "Service").Spec.Ports[0].TargetPort.StrVal
	var takers []string
	for _, container := range pod.Containers {
		for _, port := range container.Ports {
			if port.Name == target {
				takers = append(takers, container.Name)
			}
		}
	}
	if len(takers) != 1 || takers[0] != "breakwater" {
		t.Errorf("the Service's port %q leads to %v", target, takers)
	}

	_, drain := drainOf(t, object[corev1.ConfigMap](t, built, "ConfigMap").Data["breakwater.yaml"])
	sleep, grace := seconds(pod.Containers[0].Lifecycle.PreStop.Sleep.Seconds), seconds(*pod.TerminationGracePeriodSeconds)
	if drain >= sleep || sleep >= grace {
		t.Errorf("want the drain (%v) < the webhook's sleep (%v) < the grace period (%v)", drain, sleep, grace)
	}
}

func TestComponentRefusesWhatItWouldMiswire(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string][]string{
		"metrics first in the Service":   {"  - {name: https, port: 443", "  - {name: metrics, port: 8080}\n  - {name: https, port: 443"},
		"metrics first in the container": {"- {name: https, containerPort", "- {name: metrics, containerPort: 8080}\n        - {name: https, containerPort"},
	} {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(inCheckout(t, "deploy/sidecar"))))
		const webhook = "example/webhook/webhook.yaml"
		check(t, harness.Files{webhook: []byte(replace(t, read(t, filepath.Join(dir, webhook)), edit...))}.Write(dir))
		out, err := exec.CommandContext(t.Context(), get(tools.Find("kustomize"))(t), "build", filepath.Join(dir, "example")).CombinedOutput()
		if err == nil || !strings.Contains(string(out), "/ports/0/") || !strings.Contains(string(out), "test failed") {
			t.Errorf("%s: got %v\n%s", name, err, out)
		}
	}
}

func TestSidecarServesWithTheWebhooksCertificate(t *testing.T) {
	t.Parallel()
	const name = "token-webhook.auth.svc"
	ca := certs.NewCA("webhook")
	secret := ca.Issue(certs.Spec{Name: name, Hosts: []string{name}})
	hook := fakehook.Start(t, fakehook.Options{Cert: secret}, fakehook.Healthy)
	_, port, _ := strings.Cut(hook.Address, ":")
	data := object[corev1.ConfigMap](t, initSidecar(t, "https://"+name+"/review", ca, port), "ConfigMap").Data

	// The pod's folders and ports become the test's.
	dir := openDir(t)
	config := replace(t, data["breakwater.yaml"], "/etc/breakwater/tls", dir, "/run/breakwater", dir)
	files := harness.Files{"tls.crt": secret.CertPEM, "tls.key": secret.KeyPEM, "ca.crt": []byte(data["ca.crt"]), "pod.yaml": []byte(config)}
	trust := &tls.Config{RootCAs: ca.Pool(), ServerName: name}
	proxy := harness.Start(t, harness.Options{
		Dir: dir, Files: files, TLS: trust.Clone(),
		Config: replace(t, config, `":9440"`, "127.0.0.1:0", `":9441"`, "127.0.0.1:0"),
	})
	run(t, dir, get(harness.Binary())(t), "check", "--config=pod.yaml")
	if reply := proxy.Post("/review", harness.TokenReview("good-alice")); reply.User() != "alice" || hook.Last().URL.Path != "/review" {
		t.Fatalf("got %v, and the webhook saw %v", reply, hook.Last().URL)
	}

	t.Run("bare port checks do not fill the log", func(t *testing.T) {
		const checks = 50
		before := proxy.Output()
		for range checks {
			check(t, get(net.Dial("tcp", proxy.Address))(t).Close())
			check(t, get(tls.Dial("tcp", proxy.Address, trust))(t).Close())
			// A checker with the wrong roots, and one that offers HTTP/2 and says nothing.
			if conn, err := tls.Dial("tcp", proxy.Address, &tls.Config{RootCAs: certs.NewCA("other").Pool(), ServerName: name}); err == nil {
				t.Fatal("the wrong roots verified it", conn.Close())
			}
			check(t, get(tls.Dial("tcp", proxy.Address, &tls.Config{RootCAs: ca.Pool(), ServerName: name, NextProtos: []string{"h2", "http/1.1"}}))(t).Close())
		}
		harness.Eventually(t, "the checks are counted", func() bool { return proxy.Metric("breakwater_handshake_errors_total") >= 2*checks })
		if added := strings.TrimPrefix(proxy.Output(), before); strings.Count(added, "\n") > checks/5 {
			t.Errorf("%d checks logged:\n%s", 4*checks, added)
		}
	})
}
