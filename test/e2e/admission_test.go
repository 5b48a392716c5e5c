package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
)

const (
	rejectedByWebhook = "the policy forbids this"
	// Our 503, as opposed to kube-apiserver's own "context deadline exceeded".
	failedByBreakwater = "failed to call webhook: breakwater"
)

type admissionCase struct {
	name          string
	mutating      bool
	failurePolicy string
	onFailure     string
	// hung is the error while the webhook hangs; empty if the object is admitted.
	hung string
}

// All the webhooks share one Breakwater, and each is left hanging when its turn
// is over. So each healthy turn also shows that the hung ones cost it nothing.
func TestAdmissionWebhooks(t *testing.T) {
	t.Parallel()
	cases := []admissionCase{
		{"validating-fail", false, "Fail", "error", failedByBreakwater},
		{"validating-ignore", false, "Ignore", "error", ""},
		{"mutating-fail", true, "Fail", "error", failedByBreakwater},
		{"mutating-ignore", true, "Ignore", "error", ""},
		{"validating-ignore-deny", false, "Ignore", "deny", "denied the request"},
	}
	config := harness.Config{Listen: "tls: {certFile: tls.crt, keyFile: tls.key}"}
	hooks := map[string]*fakehook.Hook{}
	for _, c := range cases {
		hooks[c.name] = fakehook.Start(t, fakehook.Options{}, c.admit)
		config.Webhooks = append(config.Webhooks, harness.Webhook{Name: c.name, URL: hooks[c.name].URL, Settings: []string{
			"path: /" + c.name, "breaker: {failures: 1, openFor: 5m}", "admission: {onFailure: " + c.onFailure + "}",
		}})
	}
	ca := certs.NewCA("breakwater")
	server := ca.Server()
	p := harness.Start(t, harness.Options{
		Config: config.YAML(), Files: harness.Files{"tls.crt": server.CertPEM, "tls.key": server.KeyPEM}, TLS: ca.ClientConfig(nil),
	})
	cluster := kube.New(t)

	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			hook, label := hooks[c.name], "webhook="+c.name
			_, err := cluster.KubectlInput(t.Context(), c.registration(p.URL, ca), "create", "-f", "-")
			must(t, err)
			harness.Eventually(t, "the webhook's rejections take effect", func() bool {
				_, err := c.create(t, cluster, "reject-me")
				return failsWith(err, rejectedByWebhook)
			})
			if mutated, err := c.create(t, cluster, strings.Repeat("large", 200_000)); err != nil || mutated != c.mutating {
				t.Errorf("a healthy webhook and an object of 1 MB: mutated = %t, %v", mutated, err)
			}

			hook.Set(fakehook.Hung)
			calls := hook.Calls()
			createWhileHung := func(outcome string) {
				t.Helper()
				mutated, err := c.create(t, cluster, "reject-me")
				if c.hung == failedByBreakwater && outcome == "deadline" {
					// A review that reached the webhook has all of its time, so kube-apiserver's runs out.
					wantFailure(t, outcome, err, "failed calling webhook")
				} else if c.hung != "" {
					wantFailure(t, outcome, err, c.hung)
				} else if err != nil || mutated {
					t.Errorf("%s: mutated = %t, %v; want the object admitted as it came", outcome, mutated, err)
				}
				harness.Eventually(t, "one review ends in "+outcome, func() bool { return reviews(p, label, "outcome="+outcome) == 1 })
			}
			createWhileHung("deadline")
			harness.Eventually(t, "the circuit opens", func() bool { return p.Metric("breakwater_circuit_state", label) == 2 })
			createWhileHung("circuit_open")
			if got := hook.Calls() - calls; got != 1 {
				t.Errorf("the hung webhook got %d calls, want only the one that opened the circuit", got)
			}
		})
	}
}

func (c admissionCase) admit(call fakehook.Call) fakehook.Reply {
	verdict := `"allowed":true`
	if bytes.Contains(call.Body, []byte("reject-me")) {
		verdict = `"allowed":false,"status":{"message":"` + rejectedByWebhook + `"}`
	} else if c.mutating {
		patch := `[{"op":"add","path":"/metadata/labels/mutated","value":"yes"}]`
		verdict += `,"patchType":"JSONPatch","patch":"` + base64.StdEncoding.EncodeToString([]byte(patch)) + `"`
	}
	return fakehook.Text(http.StatusOK, fmt.Sprintf(`{"apiVersion":%q,"kind":"AdmissionReview","response":{"uid":%q,%s}}`, call.APIVersion, call.UID, verdict))
}

// create makes a ConfigMap that only this case's webhook is asked about.
func (c admissionCase) create(t *testing.T, cluster *kube.Cluster, data string) (mutated bool, err error) {
	object := fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"generateName":"test-","labels":{"case":%q}},"data":{"key":%q}}`, c.name, data)
	label, err := cluster.KubectlInput(t.Context(), object, "create", "--validate=false", "-f", "-", "-o=jsonpath={.metadata.labels.mutated}")
	return label == "yes", err
}

func (c admissionCase) registration(url string, ca *certs.CA) string {
	kind := "Validating"
	if c.mutating {
		kind = "Mutating"
	}
	return fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: %[1]sWebhookConfiguration
metadata: {name: %[2]s}
webhooks:
- name: %[2]s.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 4
  failurePolicy: %[3]s
  objectSelector: {matchLabels: {case: %[2]s}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  clientConfig: {url: "%[4]s/%[2]s", caBundle: %[5]s}
`, kind, c.name, c.failurePolicy, url, base64.StdEncoding.EncodeToString(ca.PEM))
}
