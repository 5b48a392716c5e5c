package setup

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
)

const (
	authorizers = `apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
- {type: Node, name: node}
- type: Webhook
  name: other
  webhook: &shared {timeout: 3s, subjectAccessReviewVersion: v1, connectionInfo: {type: KubeConfigFile, kubeConfigFile: @DIR@/other}}
- type: Webhook
  name: doorman
  webhook:
    <<: *shared
    connectionInfo: {type: KubeConfigFile, kubeConfigFile: @DIR@/kubeconfig}
`
	admissionConfig = `{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": [
 {"name": "PodSecurity", "path": "security.yaml"}, {"name": "ImagePolicyWebhook", "path": "images.yaml"},
 {"name": "MutatingAdmissionWebhook", "configuration": {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": "@DIR@/users"}}]}`
	images = "imagePolicy: {kubeConfigFile: @DIR@/kubeconfig, defaultAllow: false}\n"
	policy = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: judge}
webhooks:
- name: judge.example.com
  clientConfig: {url: "https://judge.example//judge/"}
  rules: [{apiGroups: ["", apps, networking.k8s.io]}]
`
)

// kubeadmNode has a kube-apiserver with these flags.
func kubeadmNode(t *testing.T, flags ...string) node {
	return newNode(t, map[string]string{
		"flags": fmt.Sprintf(`apiVersion: v1
kind: Pod
spec:
  containers:
  - name: kube-apiserver
    command: [kube-apiserver, --secure-port=6443, %s]
    volumeMounts: [{name: all, mountPath: @DIR@}]
  volumes: [{name: all, hostPath: {path: @DIR@}}]
`, strings.Join(flags, ", ")),
		"authorizers": authorizers, "other": strings.Replace(kubeconfig, "hook.example", "other.example", 1),
		"admission": admissionConfig, "images.yaml": images, "policy": policy,
		"users": "users: [{name: elsewhere.example, user: {tokenFile: token}}]",
	})
}

func (n node) options(kind apiserver.Kind) Options {
	o := n.first()
	if o.Kind = kind; kind == apiserver.Admission {
		o.Kubeconfig, o.WebhookConfig = "", n.path("policy")
	}
	return o
}

func TestEachKindBuildsOnTheFlagsAndHasAWayBack(t *testing.T) {
	const ours = "@DIR@/out/apiserver/"
	for name, c := range map[string]struct {
		kind       apiserver.Kind
		flag, file string
		added      map[string]string
		inFile     []string
	}{
		"tokens": {kind: apiserver.Authentication, flag: "--authentication-token-webhook-config-file=@DIR@/kubeconfig", added: map[string]string{
			"authentication-token-webhook-config-file": ours + "webhook.kubeconfig", "authentication-token-webhook-cache-ttl": "30s",
		}},
		"audit": {kind: apiserver.Audit, flag: "--audit-webhook-config-file=@DIR@/kubeconfig", added: map[string]string{"audit-webhook-config-file": ours + "webhook.kubeconfig"}},
		"an authorizer by flags, uncached": {
			apiserver.Authorization, "--authorization-webhook-config-file=@DIR@/kubeconfig, --authorization-webhook-cache-authorized-ttl=0s", configFile,
			map[string]string{"authorization-webhook-config-file": ours + "webhook.kubeconfig"}, []string{"allowTTL: 0s"},
		},
		"an authorization config": {
			apiserver.Authorization, "--authorization-config=@DIR@/authorizers", "apiserver/authorization.yaml",
			map[string]string{"authorization-config": ours + "authorization.yaml"}, []string{"type: Node", "@DIR@/other", ours + "webhook.kubeconfig", "authorizedTTL: 30s"},
		},
		"no admission config": {
			apiserver.Admission, "--v=1", "apiserver/admission.yaml",
			map[string]string{apiserver.AdmissionConfigFlag: ours + "admission.yaml"}, []string{"ValidatingAdmissionWebhook", "MutatingAdmissionWebhook"},
		},
		"an admission config": {
			apiserver.Admission, "--admission-control-config-file=@DIR@/admission", "apiserver/admission.yaml",
			map[string]string{apiserver.AdmissionConfigFlag: ours + "admission.yaml"}, []string{"@DIR@/security.yaml", ours + "admission-client.yaml", ours + "admission-client-mutating.yaml"},
		},
		"images": {
			apiserver.ImagePolicy, "--admission-control-config-file=@DIR@/admission", "apiserver/admission.yaml",
			map[string]string{apiserver.AdmissionConfigFlag: ours + "admission.yaml"}, []string{"PodSecurity", ours + "webhook.kubeconfig", `"defaultAllow": false`},
		},
		"images, in the old form": {
			apiserver.ImagePolicy, "--admission-control-config-file=@DIR@/images.yaml", "apiserver/admission.yaml",
			map[string]string{apiserver.AdmissionConfigFlag: ours + "admission.yaml"}, []string{ours + "webhook.kubeconfig", "defaultAllow: false"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := kubeadmNode(t, c.flag)
			was := n.server("flags").Flags
			n.apply(n.options(c.kind))
			want := maps.Clone(was)
			for name, value := range c.added {
				want[name] = strings.Replace(value, "@DIR@", n.dir, 1)
				n.contains("out/kubeadm.yaml", name)
			}
			if got := n.server("out/" + pointedFile).Flags; !maps.Equal(got, want) || strings.Count(n.read("out/kubeadm.yaml"), "value:") != len(c.added) {
				t.Errorf("got %v, want %v", got, want)
			}
			n.contains("out/"+c.file, c.inFile...)

			n.write("flags", n.read("out/"+pointedFile))
			n.settled(n.options(c.kind))
			// The way back must not undo an upgrade that came in between.
			n.edit("flags", "--secure-port=6443", "--secure-port=7443")
			must(t, n.refresh(false))
			was["secure-port"] = "7443"
			if got := n.server("out/" + beforeFile); !maps.Equal(got.Flags, was) || len(got.Pod.Volumes) != 1 {
				t.Errorf("the way back has %v, want %v", got.Flags, was)
			}
		})
	}
}

func TestTheWayBackRestoresAFlagThatWasEditedByHand(t *testing.T) {
	const flag = "authentication-token-webhook-config-file"
	n := kubeadmNode(t, "--"+flag+"=@DIR@/out/apiserver/webhook.kubeconfig", "--authentication-token-webhook-cache-ttl=30s")
	n.edit("flags", "volumes: [", "volumes: [{name: breakwater, hostPath: {path: @DIR@/out/apiserver}}, ")
	n.write("out/"+beforeFile, "the operator's backup")
	n.apply(n.first())
	n.contains("out/"+beforeFile+".old", "the operator's backup")
	if got := n.server("out/" + beforeFile).Flags; got[flag] != n.path("kubeconfig") || len(got) != 2 {
		t.Errorf("got %v", got)
	}
}

func TestAFileThatWasPointedHereByHandIsLeftToTheOperator(t *testing.T) {
	n := kubeadmNode(t, "--authorization-config=@DIR@/authorizers")
	n.edit("authorizers", "@DIR@/kubeconfig}\n", "@DIR@/out/apiserver/webhook.kubeconfig}\n    cacheAuthorizedRequests: false\n")
	n.apply(n.options(apiserver.Authorization))
	n.contains("out/STEPS.txt", "--authorization-config was pointed here by hand")
	if strings.Contains(n.read("out/kubeadm.yaml"), "extraArgs:") || n.config().Webhooks[0].Authorization.AllowTTL != 0 {
		t.Errorf("want no flag and no cache, got:\n%s%s", n.read("out/kubeadm.yaml"), n.read("out/"+configFile))
	}
}

func TestAnEditOfTheOriginalAuthorizersIsCarriedOver(t *testing.T) {
	n := kubeadmNode(t, "--authorization-config=@DIR@/authorizers")
	n.apply(n.options(apiserver.Authorization))
	n.write("flags", n.read("out/"+pointedFile))
	n.write("authorizers", authorizers+"- {type: RBAC, name: rbac}\n")
	must(t, n.refresh(false))
	n.contains("out/apiserver/authorization.yaml", "type: RBAC", "apiserver/webhook.kubeconfig")
}

func TestACacheThatWasOffStaysOff(t *testing.T) {
	n := kubeadmNode(t, "--authorization-config=@DIR@/authorizers")
	n.write("authorizers", authorizers+"    cacheAuthorizedRequests: false\n    cacheUnauthorizedRequests: false\n")
	n.write("git.yaml", "webhooks: [{name: doorman, upstream: {kubeconfig: @DIR@/kubeconfig}}]\napiVersion: breakwater/v1\n")
	n.refuses(n.fromGit(), "set authorization.allowTTL")
	n.apply(n.options(apiserver.Authorization))
	if got := n.config().Webhooks[0].Authorization; got.AllowTTL != 0 || got.DenyTTL != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestWhatCannotBeKnownIsAskedFor(t *testing.T) {
	for _, c := range []struct {
		want           string
		kind           apiserver.Kind
		file, from, to string
	}{
		{"has no authorization webhook at its URL", apiserver.Authorization, "flags", "--v=1", "--authorization-webhook-config-file=@DIR@/other"},
		{"would take the place of another", apiserver.Authentication, "flags", "--v=1", "--authentication-token-webhook-config-file=@DIR@/other"},
		{"--no-aggregated-apis", apiserver.Admission, "policy", "apps", `"*"`},
		{"--no-aggregated-apis", apiserver.Admission, "policy", "apps", "metrics.k8s.io"},
		{"put the old caBundle back", apiserver.Admission, "policy", "name: judge}", "name: judge, annotations: {cert-manager.io/inject-ca-from: a/b}}"},
		{"--dns-policy", apiserver.Admission, "policy", `url: "https://judge.example//judge/"`, "service: {name: judge, namespace: policy}"},
		{"--kind admission --from-kubeconfig", apiserver.Admission, "users", "elsewhere.example", `"*.example"`},
	} {
		n := kubeadmNode(t, "--v=1", "--admission-control-config-file=@DIR@/admission")
		n.edit(c.file, c.from, c.to)
		n.refuses(n.options(c.kind), c.want)
	}

	n := newNode(t, map[string]string{"policy": policy})
	plan, _ := n.apply(n.options(apiserver.Admission))
	if _, err := os.Stat(n.path("out/kubeadm.yaml")); err == nil || !strings.Contains(plan.Steps(), "--apiserver-manifest FILE") || strings.Contains(plan.Steps(), "kubectl") {
		t.Errorf("with no flags to build on, want no setting, and steps that ask for them:\n%s", plan.Steps())
	}
	n.contains("out/"+configFile, "https://judge.example/judge\n")
}

func TestTheModeOfAnAddedWebhookIsItsOwn(t *testing.T) {
	n := kubeadmNode(t, "--v=1")
	n.apply(n.first())
	o := n.options(apiserver.Admission)
	o.Mode = "enforce"
	n.apply(o)
	if got := n.config().Webhooks; len(got) != 2 || got[0].Mode != "observe" || got[1].Mode != "enforce" {
		t.Errorf("got:\n%s", n.read("out/"+configFile))
	}
}

func TestDropInsWinOverTheOperatorsOwn(t *testing.T) {
	const main = "rke2/config.yaml"
	n := newNode(t, map[string]string{
		main: "pod-security-admission-config-file: @DIR@/admission\n", "policy": policy,
		main + ".d/99-site.yaml": "kube-apiserver-arg: [admission-control-config-file=@DIR@/admission]\n",
		"admission":              noPlugins + "plugins: [{name: PodSecurity, configuration: {defaults: {enforce: restricted}}}]\n",
	})
	o := n.options(apiserver.Admission)
	o.APIServer = n.path(main)
	plan, _ := n.apply(o)
	for name, text := range n.snapshot() {
		if name = strings.TrimPrefix(name, "out/"); strings.Contains(plan.Steps(), ".d "+n.path("out/"+name)+"\n") {
			n.write(main+".d/"+name, text)
		}
	}
	if plugin, err := n.server(main).Plugin("ValidatingAdmissionWebhook"); err != nil || plugin.KubeConfigFile != n.path("out/apiserver/"+admissionClient) {
		t.Errorf("got %+v, %v, by:\n%s", plugin, err, plan.Steps())
	}
	n.contains("out/apiserver/admission.yaml", "enforce: restricted")
	n.settled(o)
}

func TestEachDistributionGetsItsOwnSteps(t *testing.T) {
	for name, want := range map[distro.Name]string{
		distro.Kubeadm: "--patches", distro.K3s: "restart k3s", distro.RKE2: "restart rke2-server", distro.Charmed: "/root/cdk/breakwater/webhook.kubeconfig", distro.Other: "restart kube-apiserver",
	} {
		n := newNode(t, nil)
		o := n.first()
		o.Distribution = name
		n.apply(o)
		n.contains("out/STEPS.txt", want, "--canary-token-file")
	}
}
