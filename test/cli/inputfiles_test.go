package cli

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// configuredFiles are those that everyKeyConfig names, with their limits in MiB and their keys.
var configuredFiles = map[string]struct {
	limitMiB int
	key      string
}{
	"serving.crt":     {4, "listen.tls.certFile"},
	"serving.key":     {4, "listen.tls.keyFile"},
	"callers.crt":     {4, "listen.tls.clientCAFile"},
	"peers.key":       {1, "peers.keyFile"},
	"hook-ca.crt":     {4, "webhooks[0].upstream.tls.caFile"},
	"client.crt":      {4, "webhooks[0].upstream.tls.certFile"},
	"client.key":      {4, "webhooks[0].upstream.tls.keyFile"},
	"canary.token":    {1, "webhooks[0].canary.tokenFile"},
	"callback.token":  {1, "webhooks[0].callback.tokenFile"},
	"hook.kubeconfig": {4, "webhooks[1].upstream.kubeconfig"},
	"kube-ca.crt":     {4, "webhooks[1].upstream.kubeconfig"},
	"kube.token":      {4, "webhooks[1].upstream.kubeconfig"},
}

const everyKeyConfig = `listen:
  address: 127.0.0.1:0
  tls: {certFile: serving.crt, keyFile: serving.key, clientCAFile: callers.crt}
admin: {address: 127.0.0.1:0, socket: admin.sock}
peers: {address: 127.0.0.1:0, keyFile: peers.key}
webhooks:
- name: a
  upstream:
    url: %s
    tls: {caFile: hook-ca.crt, certFile: client.crt, keyFile: client.key}
  limits: {maxConcurrent: 4}
  canary: {tokenFile: canary.token}
  callback: {tokenFile: callback.token}
  refuse: [{user: andré}]
- {name: b, path: /b, upstream: {kubeconfig: hook.kubeconfig}}
`

func inputFiles(t *testing.T) harness.Files {
	ca := certs.NewCA("inputs")
	serving, client := ca.Server(), ca.Client("breakwater")
	hook := fakehook.Start(t, fakehook.Options{Cert: ca.Server()}, func(call fakehook.Call) fakehook.Reply {
		if sent := call.Header.Get("Authorization"); sent != "" && sent != "Bearer "+marker {
			return fakehook.Text(http.StatusUnauthorized, "")
		}
		return fakehook.Healthy(call)
	})
	return harness.Files{
		"config.yaml": fmt.Appendf(nil, everyKeyConfig, hook.URL),
		"serving.crt": serving.CertPEM, "serving.key": serving.KeyPEM, "client.crt": client.CertPEM, "client.key": client.KeyPEM,
		"callers.crt": ca.PEM, "hook-ca.crt": ca.PEM, "kube-ca.crt": ca.PEM,
		"peers.key":    []byte(base64.StdEncoding.EncodeToString([]byte(strings.Repeat("key!", 8))) + "\n"),
		"canary.token": []byte("good-canary\n"), "callback.token": []byte("good-callback\n"), "user.token": []byte("good-alice\n"),
		"kube.token":      []byte(marker + "\n"),
		"hook.kubeconfig": kubeconfig("server: "+hook.URL+"/review, certificate-authority: kube-ca.crt", "tokenFile: kube.token"),
		"git.yaml":        []byte("webhooks: [{upstream: {kubeconfig: hook.kubeconfig}}]\n"),
		"own.service":     []byte("[Service]\nExecStart=breakwater serve --config=config.yaml\n"),
		"apiserver.args":  []byte("--authentication-token-webhook-cache-ttl=17s\n"),
		"overrides.yaml":  []byte("log: {level: debug}\n"),
		"admission.yaml": fmt.Appendf(nil, `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
- name: policy.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: %q, caBundle: %s}
`, hook.URL+"/admit", base64.StdEncoding.EncodeToString(ca.PEM)),
		"chart.yaml": []byte(`apiVersion: v1
kind: Service
metadata: {name: gate}
spec: {selector: {app: gate}, ports: [{port: 443, targetPort: https}]}
---
apiVersion: v1
kind: Pod
metadata: {name: gate, labels: {app: gate}}
spec: {containers: [{name: gate, ports: [{name: https, containerPort: 8443}]}]}
`),
	}
}
