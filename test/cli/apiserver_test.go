package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// manifest is kube-apiserver's static pod, which sees the folder dir as /etc/hook.
func manifest(dir, flags string) []byte {
	return fmt.Appendf(nil, `apiVersion: v1
kind: Pod
metadata: {name: kube-apiserver}
spec:
  hostNetwork: true
  containers:
  - name: kube-apiserver
    command: [kube-apiserver, --allow-privileged, %s]
    volumeMounts: [{name: hook, mountPath: /etc/hook}]
  volumes: [{name: hook, hostPath: {path: %q}}]
`, strings.Join(strings.Fields(flags), ", "), dir)
}

func TestDoctorChecksKubeAPIServer(t *testing.T) {
	t.Parallel()
	const (
		tokenFlag = "--authentication-token-webhook-config-file=/etc/hook/kubeconfig "
		usual     = tokenFlag + "--authentication-token-webhook-cache-ttl=30s "
		// Nothing listens or dials here: doctor only compares the files.
		here   = "server: https://127.0.0.1:9440/authn/v1, certificate-authority: /etc/hook/ca.crt"
		client = "client-certificate: client.crt, client-key: client.key"
	)
	ca, stranger := certs.NewCA("ours"), certs.NewCA("stranger")
	serving, clientPair, strangerPair := ca.Server(), ca.Client("kube-apiserver"), stranger.Client("kube-apiserver")
	ending := ca.Issue(certs.Spec{Name: "kube-apiserver", NotAfter: time.Now().Add(30 * time.Minute)})
	files := harness.Files{
		"ending.crt": ending.CertPEM, "ending.key": ending.KeyPEM,
		"ca.crt": ca.PEM, "tls.crt": serving.CertPEM, "tls.key": serving.KeyPEM, "client.crt": clientPair.CertPEM, "client.key": clientPair.KeyPEM,
		"stranger-ca.crt": stranger.PEM, "stranger.crt": strangerPair.CertPEM, "stranger.key": strangerPair.KeyPEM,
		"authz.yaml": []byte(`authorizers:
- {type: Node}
- type: Webhook
  webhook: {authorizedTTL: 1m, subjectAccessReviewVersion: v1, connectionInfo: {kubeConfigFile: /etc/hook/kubeconfig}}`),
	}
	for name, c := range map[string]struct {
		flags, cluster, user, cache string
		code                        int
		want                        string
	}{
		"all is well":   {want: "at most 11m40s: allowTTL (1m0s) + staleFor (10m0s) + its own caches (30s + 10s). After a purge, 40s"},
		"default TTL":   {flags: tokenFlag, code: 1, want: "WARN cache ttl it caches verdicts for 2m0s"},
		"no fallback":   {cache: "allowTTL: 5s, staleFor: 20s", code: 1, want: "none to fall back on"},
		"TTL unit":      {flags: tokenFlag + "--authentication-token-webhook-cache-ttl 30", code: 1, want: "not a duration with a unit"},
		"slow shutdown": {flags: usual + "--shutdown-delay-duration=20s", code: 1, want: "raise shutdown.delay to 25s"},
		"killed first":  {flags: usual + "--shutdown-delay-duration=70s", code: 1, want: "takes requests for 30s after SIGTERM"},
		"no webhook":    {flags: "--v=2", code: 1, want: "names no token or authorization webhook"},
		"not mounted":   {flags: "--authentication-token-webhook-config-file=/etc/hooks/kubeconfig", code: 1, want: "in no hostPath volume"},
		"bypassed":      {cluster: "server: 'https://a:" + marker + "@127.0.0.1:5000'", code: 1, want: "FAIL kubeconfig /etc/hook/kubeconfig sends token reviews to https://127.0.0.1:5000/"},
		"no route":      {cluster: "server: https://127.0.0.1:9440/authnz", code: 1, want: "which no webhook has"},
		"http":          {cluster: "server: http://127.0.0.1:9440/authn", code: 1, want: "the listener speaks TLS"},
		"wrong CA":      {cluster: strings.Replace(here, "ca.crt", "stranger-ca.crt", 1), code: 1, want: "would reject our certificate"},
		"wrong name":    {cluster: here + ", tls-server-name: other.example", code: 1, want: "not other.example"},
		"no client":     {user: "token: " + marker, code: 1, want: "client certificate: it has none"},
		"wrong client":  {user: "client-certificate: stranger.crt, client-key: stranger.key", code: 1, want: "unknown authority"},
		"bad file":      {user: "token: [" + marker + "]", code: 1, want: "not a valid kubeconfig"},
		"authorizer":    {flags: "--authorization-config=/etc/hook/authz.yaml", want: "at most 1m30s: allowTTL (30s) + staleFor (0s) + its own cache (1m0s). After a purge, 1m0s. A kubelet's own API remembers for 5m0s more, which makes 6m30s"},
		"uncached":      {flags: "--authorization-mode=Webhook --authorization-webhook-config-file=/etc/hook/kubeconfig --authorization-webhook-cache-authorized-ttl=0", code: 1, want: "its cache for this authorizer is off"},
		"no mode":       {flags: "--authorization-webhook-config-file=/etc/hook/kubeconfig", code: 1, want: "FAIL manifest it would not start"},
		"client expiry": {user: "client-certificate: ending.crt, client-key: ending.key", code: 1, want: "WARN expiry its client certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := fakehook.Start(t, fakehook.Options{}, func(c fakehook.Call) fakehook.Reply { return c.Answer("{}") })
			file := configFile(t, fmt.Sprintf(`listen: {tls: {certFile: tls.crt, keyFile: tls.key, clientCAFile: ca.crt}}
webhooks: [{path: /authn, deadline: 20s, upstream: {url: %q}, cache: {%s}}]`, hook.URL, c.cache), files)
			dir := filepath.Dir(file)
			write(t, dir, harness.Files{
				"kubeconfig": kubeconfig(cmp.Or(c.cluster, here), cmp.Or(c.user, client)),
				"pod.yaml":   manifest(dir, cmp.Or(c.flags, usual)),
			})
			expect(t, run(t, "", "doctor", "--config", file, "--strict", "--apiserver-manifest", filepath.Join(dir, "pod.yaml")), c.code, c.want)
		})
	}
}

func TestDoctorAsksAsKubeAPIServerWould(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, named)
	file := configFile(t, "webhooks: [{upstream: {url: "+hook.URL+"}}]", harness.Files{"kubeconfig": kubeconfig("server: http://localhost:9440/v1beta1", "")})
	dir := filepath.Dir(file)
	write(t, dir, harness.Files{"args": []byte("--authentication-token-webhook-config-file=\"" + dir + "/kubeconfig\"\r\n" +
		"--authentication-token-webhook-version v1 \\\n# --authentication-token-webhook-cache-ttl=1h\n")})
	expect(t, run(t, "", "doctor", "--config", file, "--apiserver-manifest", filepath.Join(dir, "args")), 0, "at most 13m10s")
	if call := hook.Last(); call.URL.Path != "/v1beta1" || call.APIVersion != "authentication.k8s.io/v1" {
		t.Errorf("asked %s at %s", call.APIVersion, call.URL)
	}
}

func TestDoctorFindsAKubeconfigThatLoops(t *testing.T) {
	t.Parallel()
	us := fakehook.Start(t, fakehook.Options{}, named)
	file := configFile(t, "listen: {address: "+us.Address+"}\nwebhooks: [{upstream: {kubeconfig: kubeconfig}}]", harness.Files{"kubeconfig": kubeconfig("server: "+us.URL, "")})
	expect(t, run(t, "", "doctor", "--config", file), 1, "reviews would loop")
}
