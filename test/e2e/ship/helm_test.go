package ship

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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

// newHelm runs Helm with none of the user's own settings, and breakwater on its PATH.
func newHelm(t *testing.T, cluster *kube.Cluster) func(args ...string) string {
	t.Helper()
	home := t.TempDir()
	check(t, os.Symlink(get(harness.Binary())(t), filepath.Join(home, "breakwater")))
	helm := func(args ...string) string {
		t.Helper()
		return run(t, home, "env", append([]string{"-i", "HOME=" + home, "PATH=" + home, "KUBECONFIG=" + cluster.Kubeconfig, get(tools.Find("helm"))(t)}, args...)...)
	}
	if !strings.HasPrefix(helm("version", "--short"), "v3.") {
		helm("plugin", "install", inCheckout(t, "deploy/sidecar/helm-plugin"))
	}
	return helm
}

func TestHelmInstallsAChartThroughInject(t *testing.T) {
	t.Parallel()
	ca, cluster := certs.NewCA("webhook"), kube.New(t)
	secret, helm := ca.Issue(certs.Spec{Hosts: []string{"gate-webhook.guard.svc", "127.0.0.1"}}), newHelm(t, cluster)
	hook := fakehook.Start(t, fakehook.Options{Cert: secret}, fakehook.Healthy)
	_, port, _ := strings.Cut(hook.Address, ":")
	kubectl := func(args ...string) string {
		t.Helper()
		return get(cluster.Kubectl(t.Context(), append(args, "--namespace=guard")...))(t)
	}
	kubectl("create", "namespace", "guard")
	kubectl("label", "namespace", "guard", "pod-security.kubernetes.io/warn=restricted")

	install := []string{
		"upgrade", "--install", "gate", inCheckout(t, "test/e2e/ship/testdata/chart"), "--namespace=guard", "--set=port=" + port,
		"--post-renderer=breakwater", "--post-renderer-args=inject", "--post-renderer-args=--service=gate-webhook", "--post-renderer-args=--image=localhost/breakwater:dev",
	}
	helm(install...)
	helm(append(install, "--post-renderer-args=--mode=enforce")...)
	// Strict validation rejects unknown fields, and Pod Security's warning is an error.
	rendered := helm("get", "manifest", "gate", "--namespace=guard")
	get(cluster.KubectlInput(t.Context(), rendered, "replace", "--namespace=guard", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-"))(t)

	deployment := decode[appsv1.Deployment](t, kubectl("get", "deployment/gate", "-o=yaml"))
	if deployment.Generation != 1 {
		t.Error("the switch to enforce restarted the pods")
	}
	pod := deployment.Spec.Template.Spec
	sidecar, ports := pod.Containers[1], decode[corev1.Service](t, kubectl("get", "service/gate-webhook", "-o=yaml")).Spec.Ports
	if ports[0].TargetPort.IntVal != 8080 || ports[1].TargetPort.StrVal != sidecar.Ports[0].Name {
		t.Errorf("want metrics direct and 443 at %v, got %+v", sidecar.Ports, ports)
	}
	if admitted := kubectl("get", "networkpolicy/gate", "-o=jsonpath={..port}"); admitted != port+" 9440" {
		t.Errorf("the policy admits %s", admitted)
	}

	proxy := runContainer(t, pod, sidecar, func(volume corev1.Volume) harness.Files {
		files := harness.Files{}
		if volume.Secret != nil && volume.Secret.SecretName == "identity" {
			files["server.pem"], files["server-key.pem"] = secret.CertPEM, secret.KeyPEM
		} else if volume.ConfigMap != nil {
			for name, text := range decode[corev1.ConfigMap](t, kubectl("get", "configmap", volume.ConfigMap.Name, "-o=yaml")).Data {
				files[name] = []byte(text)
			}
		}
		return files
	})
	// No kube-proxy runs here, so kube-apiserver is given the sidecar's address.
	get(cluster.KubectlInput(t.Context(), fmt.Sprintf(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: gate},
  webhooks: [{name: gate.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://%s/validate/quota", caBundle: %s},
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts]}]}]}`,
		proxy.Address, base64.StdEncoding.EncodeToString(ca.PEM)), "create", "-f", "-"))(t)
	harness.Eventually(t, "an admission review reaches the webhook", func() bool {
		kubectl("create", "serviceaccount", "trial", "--dry-run=server")
		return hook.Calls() > 0
	})
	if path, mode := hook.Last().URL.Path, proxy.Status().Webhooks[0].Mode; path != "/validate/quota" || mode != "enforce" {
		t.Errorf("the webhook was called at %s, in %s mode", path, mode)
	}
	reply := get(harness.Post(t.Context(), harness.NewClient(ca.ClientConfig(nil)), "https://"+proxy.Address, harness.TokenReview("good-alice")))(t)
	if reply.User() != "alice" || reply.Proto != "HTTP/1.1" {
		t.Errorf("a token review got %s %v", reply.Proto, reply)
	}
}

// runContainer stands in for the kubelet: the container's mounts become folders,
// and its ports free ones on loopback.
func runContainer(t *testing.T, pod corev1.PodSpec, container corev1.Container, fill func(corev1.Volume) harness.Files) *harness.Proxy {
	t.Helper()
	root := openDir(t)
	var oldNew []string
	for _, mount := range container.VolumeMounts {
		oldNew = append(oldNew, mount.MountPath, filepath.Join(root, mount.Name))
	}
	for _, port := range container.Ports {
		oldNew = append(oldNew, fmt.Sprintf(`":%d"`, port.ContainerPort), "127.0.0.1:0")
	}
	local := strings.NewReplacer(oldNew...)
	for _, mount := range container.VolumeMounts {
		files := fill(pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })])
		for name, data := range files {
			files[name] = []byte(local.Replace(string(data)))
		}
		check(t, files.Write(filepath.Join(root, mount.Name)))
	}
	var args []string
	for _, arg := range container.Args {
		args = append(args, local.Replace(arg))
	}
	return harness.Start(t, harness.Options{Args: args})
}
