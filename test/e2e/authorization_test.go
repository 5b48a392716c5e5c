package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
)

// access is what kubectl says when it reads a ConfigMap that does not exist.
type access string

const (
	granted   access = "(NotFound)"
	forbidden access = "(Forbidden)"
	// failed is kube-apiserver's answer when an authorizer erred and none allowed.
	failed access = "(InternalError)"
)

// The webhook comes first and RBAC second. Each user is named for their verdicts.
const (
	webhookAllows = "webhook-allows"
	webhookDenies = "webhook-denies-rbac-allows"
	rbacAllows    = "rbac-allows"
	nobodyAllows  = "nobody-allows"
)

func authorize(c fakehook.Call) fakehook.Reply {
	switch c.User {
	case webhookAllows:
		return c.Answer(`{"allowed":true}`)
	case webhookDenies:
		return c.Answer(`{"allowed":false,"denied":true}`)
	default:
		return c.Answer(`{"allowed":false}`)
	}
}

func TestAuthorizationWebhook(t *testing.T) {
	t.Parallel()
	// Under NoOpinion a 503 skips the webhook's denials, as its own failure would.
	failOpen := map[string]access{webhookAllows: failed, webhookDenies: granted, rbacAllows: granted}
	failClosed := map[string]access{webhookAllows: failed, webhookDenies: failed, rbacAllows: failed}

	for name, c := range map[string]struct {
		flags   func(t *testing.T, kubeconfig string) []string
		version string
		hung    map[string]access
	}{
		"flags":                   {authorizationFlags, "v1beta1", failOpen},
		"configuration NoOpinion": {authorizationConfiguration("NoOpinion"), "v1", failOpen},
		"configuration Deny":      {authorizationConfiguration("Deny"), "v1", failClosed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := fakehook.Start(t, fakehook.Options{}, authorize)
			p, kubeconfig := serveMutualTLS(t, harness.Webhook{URL: hook.URL}, "/authorize")
			cluster := kube.New(t, c.flags(t, kubeconfig)...)
			grantByRBAC(t, cluster, webhookDenies, rbacAllows)
			// Each object is a new question, which no cache can answer.
			expect := func(object string, want map[string]access) {
				t.Helper()
				for user, result := range want {
					wantFailure(t, user+" reads "+object, read(t, cluster, user, object), string(result))
				}
			}
			reconfigure := func(settings ...string) {
				p.Reload(harness.Config{Listen: mutualTLS, Webhooks: []harness.Webhook{{URL: hook.URL, Settings: settings}}}.YAML())
			}

			expect("healthy", map[string]access{webhookAllows: granted, webhookDenies: forbidden, rbacAllows: granted, nobodyAllows: forbidden})
			if got, want := hook.Last().APIVersion, "authorization.k8s.io/"+c.version; got != want {
				t.Errorf("the webhook was asked in %s, want %s", got, want)
			}

			hook.Set(fakehook.Hung)
			reconfigure("deadline: 500ms")
			expect("hung", c.hung)
			// One each: kube-apiserver neither timed out first nor tried again.
			if got := reviews(p, "outcome=deadline") + reviews(p, "outcome=circuit_open"); got != len(c.hung) {
				t.Errorf("Breakwater failed %d reviews, want %d", got, len(c.hung))
			}

			reconfigure("deadline: 500ms", "authorization: {onFailure: deny}")
			expect("hung-and-denying", map[string]access{webhookAllows: forbidden, webhookDenies: forbidden, rbacAllows: forbidden})
		})
	}
}

func read(t *testing.T, cluster *kube.Cluster, user, object string) error {
	_, err := cluster.Kubectl(t.Context(), "--as="+user, "get", "--raw=/api/v1/namespaces/default/configmaps/"+object)
	return err
}

func grantByRBAC(t *testing.T, cluster *kube.Cluster, denied, allowed string) {
	t.Helper()
	_, err := cluster.Kubectl(t.Context(), "create", "role", "reader", "--verb=get", "--resource=configmaps")
	must(t, err)
	_, err = cluster.Kubectl(t.Context(), "create", "rolebinding", "reader", "--role=reader", "--user="+denied, "--user="+allowed)
	must(t, err)
	harness.Eventually(t, "RBAC has seen the binding", func() bool { return failsWith(read(t, cluster, allowed, "probe"), string(granted)) })
}

func authorizationFlags(_ *testing.T, kubeconfig string) []string {
	return []string{"--authorization-mode=Webhook,RBAC", "--authorization-webhook-config-file=" + kubeconfig}
}

func authorizationConfiguration(failurePolicy string) func(*testing.T, string) []string {
	return func(t *testing.T, kubeconfig string) []string {
		file := filepath.Join(t.TempDir(), "authorization.yaml")
		must(t, os.WriteFile(file, fmt.Appendf(nil, `apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
- type: Webhook
  name: breakwater
  webhook:
    timeout: 10s
    subjectAccessReviewVersion: v1
    matchConditionSubjectAccessReviewVersion: v1
    failurePolicy: %s
    connectionInfo: {type: KubeConfigFile, kubeConfigFile: %q}
- {type: RBAC, name: rbac}
`, failurePolicy, kubeconfig), 0o600))
		return []string{"--authorization-config=" + file}
	}
}
