package ship

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/internal/tools"
)

// OPA answers admission at "/", with system.main, and access reviews at /v0/data/access/decision.
const (
	admissionPolicy = `package system
main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
	"uid": input.request.uid, "allowed": allowed, "status": {"message": "OPA forbids that name"}}}
default allowed := false
allowed if not startswith(input.request.object.metadata.name, "forbidden")
`
	accessPolicy = `package access
decision := {"apiVersion": input.apiVersion, "kind": "SubjectAccessReview", "status": status}
status := {"allowed": true} if input.spec.user == "alice"
else := {"allowed": false, "denied": true, "reason": "OPA shuts mallory out"} if input.spec.user == "mallory"
else := {"allowed": false}
`
	registration = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: opa}
webhooks:
- name: policy.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 4
  clientConfig: {url: %q, caBundle: %s}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]
`
)

func startOPA(t *testing.T, dir string) (opa *tools.Process, url string) {
	t.Helper()
	ca, address := certs.NewCA("opa"), get(tools.ReserveAddress())(t)
	serving := ca.Server()
	check(t, harness.Files{
		"opa-ca.crt": ca.PEM, "opa.crt": serving.CertPEM, "opa.key": serving.KeyPEM,
		"admission.rego": []byte(admissionPolicy), "access.rego": []byte(accessPolicy),
	}.Write(dir))
	opa = get(tools.Start(dir, "opa", "run", "--server", "--disable-telemetry", "--addr="+address,
		"--tls-cert-file=opa.crt", "--tls-private-key-file=opa.key", "admission.rego", "access.rego"))(t)
	t.Cleanup(opa.Kill)
	check(t, opa.Await(t.Context(), tools.Listening(address)))
	return opa, "https://" + address
}

// stepWith is the one command among some steps that has this text.
func stepWith(t *testing.T, steps, text string) string {
	t.Helper()
	found := regexp.MustCompile(`(?m)^ {5}.*`+regexp.QuoteMeta(text)+`.*$`).FindAllString(steps, -1)
	if len(found) != 1 {
		t.Fatalf("want one command with %q in:\n%s", text, steps)
	}
	return found[0]
}

// flagsIn returns the flags that some steps give kube-apiserver.
func flagsIn(steps string) (flags []string) {
	for _, match := range regexp.MustCompile(`(?m)^ {5}(--\S+)$`).FindAllStringSubmatch(steps, -1) {
		flags = append(flags, match[1])
	}
	return flags
}

// Everything between kube-apiserver and OPA comes from init's files and steps.
// Both webhooks fail open in kube-apiserver, so only Breakwater holds the policy.
func TestOPAAsAuthorizerAndAdmissionWebhook(t *testing.T) {
	t.Parallel()
	dir, binary := openDir(t), get(harness.Binary())(t)
	opa, url := startOPA(t, dir)
	bundle := strings.TrimSpace(run(t, dir, "base64", "-w0", "opa-ca.crt"))
	check(t, harness.Files{"registration.yaml": fmt.Appendf(nil, registration, url, bundle)}.Write(dir))
	check(t, kube.Kubeconfig{Server: url + "/v0/data/access/decision", CAFile: "opa-ca.crt"}.Write(dir+"/authorizer.kubeconfig"))

	check(t, harness.Files{"flags": []byte("--authorization-mode=Webhook,RBAC --authorization-webhook-config-file=" + dir + "/authorizer.kubeconfig")}.Write(dir))
	config := dir + "/out/proxy/breakwater.yaml"
	run(t, dir, binary, "init", "--kind=authorization", "--from-kubeconfig=authorizer.kubeconfig", "--out=out", "--distribution=other", "--apiserver-manifest=flags",
		"--listen="+get(tools.ReserveAddress())(t), "--admin-listen="+get(tools.ReserveAddress())(t))
	proxy := harness.Start(t, harness.Options{Args: []string{"serve", "--config", config}})
	admissionSteps := run(t, dir, binary, "init", "--add", "--from-webhook-config=registration.yaml", "--out=out")
	harness.Eventually(t, "the running proxy takes up the second webhook", func() bool { return len(proxy.Status().Webhooks) == 2 })

	flags := append(flagsIn(admissionSteps), "--authorization-mode=Webhook,RBAC")
	cluster := kube.New(t, flags...)
	kubectl := func(args ...string) error { _, err := cluster.Kubectl(t.Context(), args...); return err }
	follow := func(command string) {
		run(t, dir, "env", "KUBECONFIG="+cluster.Kubeconfig, "KUBECACHEDIR="+dir+"/cache", "sh", "-c",
			replace(t, command, "kubectl ", get(tools.Find("kubectl"))(t)+" "))
	}
	check(t, kubectl("create", "-f", dir+"/registration.yaml"))
	check(t, kubectl("create", "clusterrolebinding", "mallory", "--clusterrole=cluster-admin", "--user=mallory"))
	check(t, os.WriteFile(dir+"/all-nodes.crt", append(certs.NewCA("breakwater-ca").PEM, read(t, dir+"/out/ca/ca.crt")...), 0o644))
	follow(stepWith(t, admissionSteps, ".patch.json"))

	client := get(cluster.NewClient())(t)
	defer client.Close()
	serial := 0
	create := func(prefix string) error {
		serial++
		_, err := client.Do(t.Context(), cluster.AdminToken, http.MethodPost, "/api/v1/namespaces/default/configmaps", fmt.Appendf(nil, `{"metadata":{"name":"%s-%d"}}`, prefix, serial))
		return err
	}
	// A new name each time keeps every cache out of it.
	mayRead := func(user string) bool {
		serial++
		reply := get(client.Do(t.Context(), cluster.AdminToken, http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews",
			fmt.Appendf(nil, `{"spec":{"user":%q,"resourceAttributes":{"verb":"get","resource":"secrets","name":"s-%d"}}}`, user, serial)))(t)
		return decode[struct{ Status struct{ Allowed bool } }](t, string(reply)).Status.Allowed
	}
	rejectedByOPA := func() bool { return strings.Contains(fmt.Sprint(create("forbidden")), "OPA forbids that name") }
	admissions := func() float64 { return proxy.Metric("breakwater_reviews_total", "webhook=admission") }
	policyHolds := func() bool {
		return create("fine") == nil && rejectedByOPA() && mayRead("alice") && !mayRead("mallory")
	}
	harness.Eventually(t, "OPA decides, through Breakwater in observe mode", func() bool {
		before := admissions()
		return policyHolds() && admissions() >= before+2
	})

	check(t, harness.Files{
		"flags":     []byte(strings.Join(flags, "\n")),
		"live.yaml": []byte(get(cluster.Kubectl(t.Context(), "get", "validatingwebhookconfigurations", "-o=yaml"))(t)),
	}.Write(dir))
	examined := run(t, dir, binary, "doctor", "--config", config, "--apiserver-manifest=flags", "--webhook-config=live.yaml")
	if !strings.Contains(examined, "admitted a dry run of a ConfigMap") || !strings.Contains(examined, "had no opinion") {
		t.Errorf("doctor did not try both:\n%s", examined)
	}

	check(t, os.WriteFile(config, []byte(replace(t, read(t, config),
		"mode: observe", "mode: enforce", "# authorization:", "authorization:", "# admission:", "admission:")), 0o644))
	harness.Eventually(t, "it enforces", func() bool { return proxy.Status().Webhooks[1].Mode == "enforce" })
	if !policyHolds() {
		t.Fatal("OPA does not decide once Breakwater enforces")
	}

	check(t, syscall.Kill(opa.PID(), syscall.SIGSTOP))
	if err := create("forbidden"); !strings.Contains(fmt.Sprint(err), "denied the request") {
		t.Errorf("with OPA frozen, a forbidden object got %v", err)
	}
	if mayRead("mallory") {
		t.Error("with OPA frozen, RBAC let in a user whom OPA denies")
	}
	check(t, syscall.Kill(opa.PID(), syscall.SIGCONT))
	harness.Eventually(t, "OPA decides again", policyHolds)

	follow(stepWith(t, admissionSteps, ".undo.json"))
	harness.Eventually(t, "after the way back, OPA decides without Breakwater", func() bool {
		before := admissions()
		return rejectedByOPA() && admissions() == before
	})
}
