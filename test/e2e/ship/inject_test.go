package ship

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
)

const refereeManifests = `apiVersion: v1
kind: Service
metadata: {name: referee}
spec:
  selector: {app: referee}
  ports: [{port: 443, targetPort: reviews}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: referee}
spec:
  selector: {matchLabels: {app: referee}}
  template:
    metadata: {labels: {app: referee}}
    spec:
      # pod
      containers:
      - name: referee
        image: localhost/referee
        ports: [{name: reviews, containerPort: PORT}]
        # container
        volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: referee-tls}}]
`

// injectReferee returns the manifests with the sidecar, and the sidecar running. Only the Secret referee-tls holds the pair.
func injectReferee(t *testing.T, hook *fakehook.Hook, pair *certs.Pair, edits []string, flags ...string) (string, *harness.Proxy) {
	t.Helper()
	_, port, _ := strings.Cut(hook.Address, ":")
	input := strings.ReplaceAll(replace(t, refereeManifests, edits...), "PORT", port)
	result := harness.Run(t, input, append([]string{"inject", "--service=referee", "--image=localhost/breakwater:dev", "--mode=enforce"}, flags...)...)
	if result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	pod := object[appsv1.Deployment](t, result.Stdout, "Deployment").Spec.Template.Spec
	return result.Stdout, runContainer(t, pod, pod.Containers[len(pod.Containers)-1], func(volume corev1.Volume) harness.Files {
		files := harness.Files{}
		if volume.Secret != nil && volume.Secret.SecretName == "referee-tls" {
			files["tls.crt"], files["tls.key"] = pair.CertPEM, pair.KeyPEM
		} else if volume.ConfigMap != nil {
			for name, text := range object[corev1.ConfigMap](t, result.Stdout, "ConfigMap").Data {
				files[name] = []byte(text)
			}
		}
		return files
	})
}

func refereePair(ca *certs.CA) *certs.Pair {
	return ca.Issue(certs.Spec{Hosts: []string{"referee.default.svc", "127.0.0.1"}})
}

func TestInjectedWebhookGivesTheSameVerdicts(t *testing.T) {
	t.Parallel()
	ca, cluster := certs.NewCA("webhook"), kube.New(t)
	pair := refereePair(ca)
	hook := fakehook.Start(t, fakehook.Options{Cert: pair}, func(c fakehook.Call) fakehook.Reply {
		return c.Admit(!strings.Contains(string(c.Body), "foul-play"))
	})
	const limits = "resources: {limits: {cpu: 1, memory: 64Mi}}"
	for name, c := range map[string]struct {
		edits, flags []string
		quota        string
	}{
		"anchors":          {edits: []string{"{matchLabels: {app: referee}}", "{matchLabels: &app {app: referee}}", "{labels: {app: referee}}", "{labels: {<<: *app, tier: a}}"}},
		"client-secret":    {edits: []string{"volumeMounts: [", "volumeMounts: [{name: db, mountPath: /db}, ", "volumes: [", "volumes: [{name: db, secret: {secretName: db-client-tls}}, "}},
		"optional-secret":  {edits: []string{"referee-tls}", "referee-tls, optional: true}"}, flags: []string{"--tls-volume=tls"}},
		"self-made-secret": {edits: []string{"volumeMounts:", "# volumeMounts:", "volumes:", "# volumes:"}, flags: []string{"--tls-secret=referee-tls"}},
		"mesh":             {edits: []string{"{labels: {app: referee}}", "{labels: {app: referee}, annotations: {config.linkerd.io/skip-inbound-ports: 'PORT'}}"}},
		"pod-resources":    {edits: []string{"# pod", "resources: {requests: {cpu: 20m, memory: 32Mi}, limits: {memory: 64Mi}}"}},
		"pod-limits":       {edits: []string{"# pod", limits, "# container", limits}},
		"quota":            {edits: []string{"# container", limits}, quota: "2"},
		"small-quota":      {edits: []string{"# container", limits}, flags: []string{"--limits=cpu=50m"}, quota: "1100m"},
	} {
		t.Run(name, func(t *testing.T) {
			kubectl := func(input string, args ...string) (string, error) {
				return cluster.KubectlInput(t.Context(), input, append(args, "--namespace="+name, "-f", "-")...)
			}
			manifests, proxy := injectReferee(t, hook, pair, c.edits, c.flags...)
			setting := fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}\n", name)
			// No kube-proxy runs here, so kube-apiserver is given each address.
			ways := map[string]string{name + "-direct": hook.Address, name + "-sidecar": proxy.Address}
			for way, address := range ways {
				setting += fmt.Sprintf(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s},
  webhooks: [{name: referee.example.com, sideEffects: None, admissionReviewVersions: [v1], objectSelector: {matchLabels: {way: %[1]s}},
    clientConfig: {url: "https://%s/judge", caBundle: %s}, rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]}
`, way, address, base64.StdEncoding.EncodeToString(ca.PEM))
			}
			get(kubectl(setting+"---\n"+manifests, "create", "--validate=strict"))(t)
			if c.quota != "" { // no controller runs here to fill in its status
				quota := fmt.Sprintf("---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {limits.cpu: %q}}, status: {hard: {limits.cpu: %[1]q}, used: {limits.cpu: '0'}}}", c.quota)
				get(kubectl(quota, "create"))(t)
				get(kubectl(quota, "replace", "--subresource=status"))(t)
			}

			// The workload's own pod is what is reviewed, so it must pass validation and the quota too.
			spec := object[appsv1.Deployment](t, manifests, "Deployment").Spec.Template.Spec
			for way := range ways {
				create := func(name string) error {
					pod := corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"way": way}}, Spec: spec}
					_, err := kubectl(string(get(yaml.Marshal(pod))(t)), "create", "--dry-run=server", "--validate=false")
					return err
				}
				harness.Eventually(t, "the webhook denies, "+way, func() bool {
					err := create("foul-play")
					return err != nil && strings.Contains(err.Error(), "denied the request")
				})
				check(t, create("fair-play"))
			}
			proxy.Eventually("the sidecar is ready", func() bool { return proxy.Admin("/readyz").Code == http.StatusOK })
		})
	}
}

func TestSidecarPassesOnAScrapeOfTheSharedPort(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("webhook")
	pair := refereePair(ca)
	hook := fakehook.Start(t, fakehook.Options{Cert: pair}, func(c fakehook.Call) fakehook.Reply { return fakehook.Text(http.StatusOK, c.URL.Path) })
	_, proxy := injectReferee(t, hook, pair, nil)
	if reply := get(harness.Get(harness.NewClient(ca.ClientConfig(nil)), "https://"+proxy.Address+"/metrics"))(t); reply.Code != http.StatusOK || string(reply.Body) != "/metrics" {
		t.Errorf("got %v", reply)
	}
}

func TestSidecarIsUnreadyUntilItReachesItsWebhook(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("webhook")
	pair := refereePair(ca)
	for cause, options := range map[string]fakehook.Options{
		"check the client certificate": {Cert: pair, ClientCA: ca},
		"does not speak TLS":           {},
		"refused the connection":       {Cert: pair, Address: "127.0.0.2:0"},
	} {
		_, proxy := injectReferee(t, fakehook.Start(t, options, fakehook.Healthy), pair, nil)
		proxy.Eventually("the log says "+cause, func() bool { return strings.Contains(proxy.Output(), cause) })
		if ready, alive := proxy.Admin("/readyz"), proxy.Admin("/livez"); ready.Code != http.StatusServiceUnavailable || alive.Code != http.StatusOK {
			t.Errorf("%s: /readyz gave %v, and /livez %v", cause, ready, alive)
		}
	}
}
