package ship

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/internal/tools"
)

// operatorsFiles set up a webhook of each kind, beside settings that init must not lose.
var operatorsFiles = map[string]string{
	"authorizers.yaml": `apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
- type: Webhook
  name: doorman
  webhook:
    timeout: 10s
    failurePolicy: NoOpinion
    subjectAccessReviewVersion: v1
    connectionInfo: {type: KubeConfigFile, kubeConfigFile: @DIR@/access.kubeconfig}
- {type: RBAC, name: rbac}
`,
	"admission.yaml": `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins: [{name: PodSecurity, path: security.yaml}, {name: ImagePolicyWebhook, path: images.yaml}]
`,
	"security.yaml": "apiVersion: pod-security.admission.config.k8s.io/v1\nkind: PodSecurityConfiguration\ndefaults: {enforce: baseline}\n",
	"images.yaml":   "imagePolicy: {kubeConfigFile: @DIR@/images.kubeconfig, defaultAllow: true}\n",
	"audit.yaml":    "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, resources: [{resources: [configmaps]}], namespaces: [default]}]\n",
	"judge.yaml": `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: judge}
webhooks:
- name: judge.example.com
  clientConfig: {url: "@URL@/judge/", caBundle: @BUNDLE@}
  failurePolicy: Ignore
  sideEffects: None
  admissionReviewVersions: [v1]
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
`,
	"canary": "good-canary",
	"breakwater.yaml": `apiVersion: breakwater/v1
webhooks:
- {name: ldap, path: /ldap, upstream: {kubeconfig: @DIR@/tokens.kubeconfig}, canary: {tokenFile: @DIR@/canary}}
- {name: doorman, path: /doorman, upstream: {kubeconfig: @DIR@/access.kubeconfig}}
- {name: images, path: /images, upstream: {kubeconfig: @DIR@/images.kubeconfig}}
- {name: events, path: /events, upstream: {kubeconfig: @DIR@/events.kubeconfig}}
- {name: judge, path: /judge, upstream: {url: "@URL@/judge", tls: {caFile: ca.crt}}}
`,
}

const operatorsAPIServer = `apiServer:
  extraArgs:
  - {name: authentication-token-webhook-config-file, value: @DIR@/tokens.kubeconfig}
  - {name: authorization-config, value: @DIR@/authorizers.yaml}
  - {name: enable-admission-plugins, value: ImagePolicyWebhook}
  - {name: runtime-config, value: imagepolicy.k8s.io/v1alpha1=true}
  - {name: admission-control-config-file, value: @DIR@/admission.yaml}
  - {name: audit-policy-file, value: @DIR@/audit.yaml}
  - {name: audit-webhook-mode, value: blocking}
  - {name: audit-webhook-config-file, value: @DIR@/events.kubeconfig}
  extraVolumes: [{name: own, hostPath: @DIR@, mountPath: @DIR@}]
`

// judgeAll serves each kind at one exact path, and turns down whatever mentions "forbidden".
func judgeAll(audited *sync.Map) fakehook.Script {
	return func(c fakehook.Call) fakehook.Reply {
		fine := !strings.Contains(string(c.Body), "forbidden")
		switch c.URL.Path {
		case "/tokens":
			return fakehook.Healthy(c)
		case "/access":
			return c.Answer(fmt.Sprintf(`{"allowed":%t,"denied":%t}`, fine, !fine))
		case "/images":
			return c.Answer(fmt.Sprintf(`{"allowed":%t}`, fine))
		case "/judge":
			return c.Admit(fine)
		case "/events":
			audited.Store(regexp.MustCompile(`audited-\w+`).FindString(string(c.Body)), true)
			return fakehook.Text(http.StatusOK, "{}")
		}
		return fakehook.Text(http.StatusNotFound, "no such path")
	}
}

// webhookFlags are those of a manifest that do not need a whole kubeadm node.
func webhookFlags(t *testing.T, manifest string) []string {
	wanted := regexp.MustCompile(`^--(authentication-|authorization-|audit-|admission-|enable-admission|runtime-config)`)
	return slices.DeleteFunc(decode[corev1.Pod](t, manifest).Spec.Containers[0].Command, func(word string) bool { return !wanted.MatchString(word) })
}

// A real kubeadm writes the manifest, init builds on it from one config, and a real
// kube-apiserver runs with the manifest of the way back and with that of the way forward.
func TestEveryKindGetsTheSameVerdictWithAndWithoutBreakwater(t *testing.T) {
	t.Parallel()
	var audited sync.Map
	dir, out, binary, ca := openDir(t), openDir(t), get(harness.Binary())(t), certs.NewCA("webhook")
	hook := fakehook.Start(t, fakehook.Options{Cert: ca.Server()}, judgeAll(&audited))
	fill := strings.NewReplacer("@DIR@", dir, "@URL@", hook.URL, "@BUNDLE@", base64.StdEncoding.EncodeToString(ca.PEM)).Replace
	files := harness.Files{"ca.crt": ca.PEM}
	for name, text := range operatorsFiles {
		files[name] = []byte(fill(text))
	}
	check(t, files.Write(dir))
	for _, name := range []string{"tokens", "access", "images", "events"} {
		check(t, kube.Kubeconfig{Server: hook.URL + "/" + name, CAFile: dir + "/ca.crt"}.Write(dir+"/"+name+".kubeconfig"))
	}
	admin := newKubeadm(t, fill(operatorsAPIServer))
	check(t, harness.Files{"manifest": []byte(admin.init(t))}.Write(dir))
	steps := run(t, dir, binary, "init", "--config=breakwater.yaml", "--out", out, "--apiserver-manifest=manifest", "--from-webhook-config=judge.yaml",
		"--listen="+get(tools.ReserveAddress())(t), "--admin-listen="+get(tools.ReserveAddress())(t))
	proxy := harness.Start(t, harness.Options{Args: []string{"serve", "--config", out + "/proxy/breakwater.yaml"}})
	follow := func(cluster *kube.Cluster, text string) {
		command := strings.NewReplacer("breakwater doctor", binary+" doctor", "kubectl ", get(tools.Find("kubectl"))(t)+" ", "all-nodes.crt", out+"/ca/ca.crt").Replace(stepWith(t, steps, text))
		run(t, dir, "env", "KUBECONFIG="+cluster.Kubeconfig, "KUBECACHEDIR="+dir+"/cache", "sh", "-c", command)
	}

	want := map[string]bool{"token": true, "bad token": false, "access": true, "forbidden access": false, "object": true,
		"forbidden object": false, "image": true, "forbidden image": false, "host network": false, "audited": true}
	expectVerdicts := func(way string, also func(*kube.Cluster), ready func() bool) *kube.Cluster {
		cluster := kube.New(t, webhookFlags(t, read(t, dir+"/manifest"))...)
		get(cluster.Kubectl(t.Context(), "create", "-f", dir+"/judge.yaml"))(t)
		get(cluster.Kubectl(t.Context(), "create", "serviceaccount", "default"))(t)
		also(cluster)
		client := get(cluster.NewClient())(t)
		defer client.Close()
		creates := func(resource, body string) bool {
			_, err := client.Do(t.Context(), cluster.AdminToken, http.MethodPost, "/api/v1/namespaces/default/"+resource+"?dryRun=All", []byte(body))
			return err == nil
		}
		pod := func(image string, hostNetwork bool) bool {
			return creates("pods", fmt.Sprintf(`{"metadata":{"name":"p"},"spec":{"hostNetwork":%t,"containers":[{"name":"c","image":%q}]}}`, hostNetwork, image))
		}
		harness.Eventually(t, "the registration is in force", func() bool { return !creates("configmaps", `{"metadata":{"name":"forbidden"}}`) && ready() })
		got := map[string]bool{
			"token": client.Get(t.Context(), "good-alice", "/api") == nil, "bad token": !kube.IsUnauthorized(client.Get(t.Context(), "bad", "/api")),
			"access": client.Get(t.Context(), "good-alice", "/api/v1/secrets") == nil, "forbidden access": client.Get(t.Context(), "good-forbidden", "/api") == nil,
			"object": creates("configmaps", `{"metadata":{"name":"audited-`+way+`"}}`), "forbidden object": creates("configmaps", `{"metadata":{"name":"forbidden"}}`),
			"image": pod("fine", false), "forbidden image": pod("forbidden", false), "host network": pod("fine", true),
		}
		harness.Eventually(t, "the event arrives", func() bool { _, got["audited"] = audited.Load("audited-" + way); return got["audited"] })
		if !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", way, got, want)
		}
		return cluster
	}

	none := new(kube.Cluster)
	follow(none, "--apiserver-manifest "+out+"/kube-apiserver.yaml")
	follow(none, "cp "+out+"/kube-apiserver.yaml")
	pointed := read(t, dir+"/manifest")
	reviews := func(name string) float64 { return proxy.Metric("breakwater_reviews_total", "webhook="+name) }
	expectVerdicts("with", func(c *kube.Cluster) { follow(c, ".patch.json") }, func() bool { return reviews("judge") > 0 }).Stop()
	for _, name := range []string{"ldap", "doorman", "images", "events"} {
		if reviews(name) == 0 {
			t.Errorf("%s was not called through Breakwater", name)
		}
	}

	follow(none, "cp "+out+"/kube-apiserver.before")
	proxy.Kill()
	cluster := expectVerdicts("without", func(*kube.Cluster) {}, func() bool { return true })

	t.Run("kubeadm's patches give the same", func(t *testing.T) {
		for phase, manifest := range admin.withPatches(t, cluster, out+"/kubeadm-patches") {
			mounts := decode[corev1.Pod](t, manifest).Spec.Containers[0].VolumeMounts
			if !slices.Equal(webhookFlags(t, manifest), webhookFlags(t, pointed)) || !slices.ContainsFunc(mounts, func(m corev1.VolumeMount) bool { return m.MountPath == out+"/apiserver" }) {
				t.Errorf("%s wrote:\n%s\nwant the flags and the mount of:\n%s", phase, manifest, pointed)
			}
		}
	})
}
