package ship

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/internal/tools"
)

func testManifests(t *testing.T, cluster *kube.Cluster, n *node) {
	// Strict validation rejects unknown fields, and any warning is an error.
	create := func(manifest string) error {
		_, err := cluster.KubectlInput(t.Context(), manifest, "create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
		return err
	}
	example := run(t, "", "kustomize", "build", inCheckout(t, "deploy/sidecar/example"))
	namespace, example, _ := strings.Cut(example, "\n---\n")
	get(cluster.KubectlInput(t.Context(), namespace, "create", "-f", "-"))(t)
	// No controller runs here to make the account that admission gives an ordinary pod.
	for _, name := range []string{"auth", "kube-system"} {
		get(cluster.Kubectl(t.Context(), "-n", name, "create", "serviceaccount", "default"))(t)
	}
	_, generated, _ := strings.Cut(initSidecar(t, "https://token-webhook.auth.svc", certs.NewCA("webhook"), "8443"), "\n---\n")

	pod := read(t, n.path("breakwater-pod.yaml"))
	for name, manifest := range map[string]string{
		"the static pod":           read(t, inCheckout(t, "deploy/static-pod/pod.yaml")),
		"the static pod from init": pod,
		"the sidecar example":      example,
		"the sidecar from init":    generated,
	} {
		if err := create(manifest); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := create(replace(t, pod, "hostNetwork:", "hostNetwrok:")); err == nil || !strings.Contains(err.Error(), "unknown field") {
		t.Errorf("a misspelt field got %v, so validation is not strict", err)
	}

	// Pod Security is enforced on pods, not on their templates.
	sidecar := corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "auth", Name: "sidecar"},
		Spec:       object[appsv1.Deployment](t, example, "Deployment").Spec.Template.Spec,
	}
	if err := create(string(get(json.Marshal(sidecar))(t))); err != nil {
		t.Errorf("the sidecar's pod: %v", err)
	}
	sidecar.Spec.Containers[1].SecurityContext.Capabilities = nil
	if err := create(string(get(json.Marshal(sidecar))(t))); err == nil || !strings.Contains(err.Error(), `PodSecurity "restricted`) {
		t.Errorf("a sidecar with capabilities got %v, so the level is not enforced", err)
	}
}

// object finds the one object of a kind in kustomize's output.
func object[T any](t *testing.T, manifests, kind string) (none T) {
	t.Helper()
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		if decode[metav1.TypeMeta](t, document).Kind == kind {
			return decode[T](t, document)
		}
	}
	t.Fatalf("no %s in:\n%s", kind, manifests)
	return none
}

// drainOf returns a config's shutdown.delay, and that plus shutdown.timeout.
func drainOf(t *testing.T, config string) (delay, whole time.Duration) {
	t.Helper()
	shutdown := decode[struct {
		Shutdown struct{ Delay, Timeout metav1.Duration }
	}](t, config).Shutdown
	if shutdown.Timeout.Duration == 0 {
		t.Fatalf("no shutdown.timeout in:\n%s", config)
	}
	return shutdown.Delay.Duration, shutdown.Delay.Duration + shutdown.Timeout.Duration
}

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }

// kubeadm writes kube-apiserver's manifest from the settings, as an upgrade does.
func TestKubeadmTakesTheSettings(t *testing.T) {
	t.Parallel()
	n, dir := newNode(t), t.TempDir()
	// With a version and an address given, kubeadm looks neither up.
	version := strings.TrimSpace(run(t, dir, "kubeadm", "version", "-o=short"))
	const rest = `---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.11}
nodeRegistration: {name: node, criSocket: "unix:///nonexistent.sock"}
`
	check(t, harness.Files{"kubeadm.yaml": []byte(read(t, n.path("kubeadm.yaml")) + "kubernetesVersion: " + version + "\ncertificatesDir: " + dir + "/pki\n" + rest)}.Write(dir))
	run(t, dir, "kubeadm", "config", "validate", "--config=kubeadm.yaml")
	run(t, dir, "env", "KUBEADM_INIT_DRYRUN_DIR="+dir, get(tools.Find("kubeadm"))(t),
		"init", "phase", "control-plane", "apiserver", "--config=kubeadm.yaml", "--dry-run")
	// Where in that folder depends on kubeadm's version.
	written := strings.TrimSpace(run(t, dir, "find", dir, "-name", "kube-apiserver.yaml"))
	apiserver := decode[corev1.Pod](t, read(t, written)).Spec
	if result := harness.Run(t, "", "doctor", "--config", n.config, "--apiserver-manifest", written); result.Code != 0 {
		t.Errorf("doctor finds fault with the result: %+v", result)
	}

	command := apiserver.Containers[0].Command
	for _, flag := range []string{"--authentication-token-webhook-config-file=" + n.path("apiserver/webhook.kubeconfig"), "--authentication-token-webhook-cache-ttl=30s"} {
		if !slices.Contains(command, flag) || !strings.Contains(n.steps, flag) {
			t.Errorf("%s is not in both the steps and %q", flag, command)
		}
	}
	if !slices.ContainsFunc(apiserver.Containers[0].VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == n.path("apiserver") && m.ReadOnly }) {
		t.Errorf("the kubeconfig's folder is not among %v", apiserver.Containers[0].VolumeMounts)
	}

	delay, drain := drainOf(t, n.effectiveConfig(t))
	grace := seconds(*decode[corev1.Pod](t, read(t, n.path("breakwater-pod.yaml"))).Spec.TerminationGracePeriodSeconds)
	// With no such flag, kube-apiserver takes no request after SIGTERM.
	if strings.Contains(strings.Join(command, " "), "--shutdown-delay-duration") || delay <= 0 || grace <= drain {
		t.Errorf("a delay of %v, a drain of %v and a grace period of %v do not outlast kube-apiserver's", delay, drain, grace)
	}
}

func TestStaticPodNeedsNothingOfTheCluster(t *testing.T) {
	t.Parallel()
	pod := decode[corev1.Pod](t, read(t, inCheckout(t, "deploy/static-pod/pod.yaml"))).Spec
	if pod.DNSPolicy != corev1.DNSDefault || *pod.AutomountServiceAccountToken || pod.ServiceAccountName != "" || pod.PriorityClassName != "system-node-critical" {
		t.Errorf("want the node's DNS, no service account and node-critical priority: %+v", pod)
	}
	for _, volume := range pod.Volumes {
		if volume.HostPath == nil || *volume.HostPath.Type != corev1.HostPathDirectory {
			t.Errorf("%s is not a folder of the host", volume.Name)
		}
	}
	container := pod.Containers[0]
	soft := container.Env[slices.IndexFunc(container.Env, func(e corev1.EnvVar) bool { return e.Name == "GOMEMLIMIT" })].Value
	if container.Resources.Limits.Memory().Cmp(resource.MustParse(strings.TrimSuffix(soft, "B"))) <= 0 {
		t.Errorf("GOMEMLIMIT (%s) is not under the memory limit", soft)
	}
}
