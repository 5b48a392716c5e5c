package ship

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
)

// kubeadm runs only phases that write files, under a root of its own, so it finds no
// kubelet or container runtime. With a version and an address given, it looks neither up.
type kubeadm struct{ root, cluster string }

const (
	kubeadmVersion = "apiVersion: kubeadm.k8s.io/v1beta4\n"
	ownAddress     = "localAPIEndpoint: {advertiseAddress: 192.0.2.11}"
	ownNode        = "nodeRegistration: {name: node, criSocket: \"unix:///nonexistent.sock\"}\n"
)

func newKubeadm(t *testing.T, apiServer string) kubeadm {
	t.Helper()
	k := kubeadm{t.TempDir(), kubeadmVersion + "kind: ClusterConfiguration\n" + apiServer +
		"kubernetesVersion: " + run(t, "", "kubeadm", "version", "-o=short")}
	for _, dir := range []string{"/etc/kubernetes/manifests", "/var/lib/kubelet", "/tmp"} {
		check(t, os.MkdirAll(k.root+dir, 0o755))
	}
	return k
}

// write returns the manifest that a command leaves.
func (k kubeadm) write(t *testing.T, args ...string) string {
	t.Helper()
	run(t, k.root, "kubeadm", append(args, "--rootfs="+k.root)...)
	return read(t, k.root+"/etc/kubernetes/manifests/kube-apiserver.yaml")
}

func (k kubeadm) init(t *testing.T, more ...string) string {
	t.Helper()
	own := kubeadmVersion + "kind: InitConfiguration\n" + ownAddress + "\n" + ownNode + strings.Join(more, "")
	check(t, harness.Files{"init.yaml": []byte(k.cluster + "---\n" + own)}.Write(k.root))
	return k.write(t, "init", "phase", "control-plane", "all", "--config=/init.yaml")
}

// withPatches returns the manifest that each command writes. join and upgrade read the cluster's own config.
func (k kubeadm) withPatches(t *testing.T, cluster *kube.Cluster, patches string) map[string]string {
	t.Helper()
	check(t, os.CopyFS(k.root+"/patches", os.DirFS(patches)))
	admin := fmt.Sprintf("{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],"+
		" clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}], users: [{name: u, user: {token: %s}}]}",
		cluster.URL, base64.StdEncoding.EncodeToString([]byte(read(t, cluster.CAFile))), cluster.AdminToken)
	check(t, harness.Files{
		"etc/kubernetes/admin.conf":            []byte("---\n" + admin),
		"etc/kubernetes/kubelet.conf":          []byte("---\n" + strings.Replace(admin, cluster.AdminToken, "good-system:node:node", 1)),
		"var/lib/kubelet/instance-config.yaml": []byte("containerRuntimeEndpoint: unix:///nonexistent.sock\n"),
		"join.yaml": []byte(kubeadmVersion + "kind: JoinConfiguration\ndiscovery: {file: {kubeConfigPath: /etc/kubernetes/admin.conf}}\n" +
			"controlPlane: {" + ownAddress + "}\npatches: {directory: /patches}\ntimeouts: {discovery: 20s, kubernetesAPICall: 20s}\n" + ownNode),
	}.Write(k.root))
	for name, data := range map[string]string{
		"kubeadm-config": "ClusterConfiguration=" + k.cluster,
		"kubelet-config": "kubelet=apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n",
	} {
		get(cluster.Kubectl(t.Context(), "-n", "kube-system", "create", "configmap", name, "--from-literal="+data))(t)
	}
	get(cluster.Kubectl(t.Context(), "-n", "kube-public", "create", "configmap", "cluster-info", "--from-file=kubeconfig="+k.root+"/etc/kubernetes/admin.conf"))(t)
	written := map[string]string{"init": k.init(t, "patches: {directory: /patches}\n")}
	k.init(t)
	written["join"] = k.write(t, "join", "phase", "control-plane-prepare", "control-plane", "--config=/join.yaml")

	// An upgrade finds its node by the kubelet's token, and its address on the mirror pod.
	k.init(t)
	get(cluster.Kubectl(t.Context(), "-n", "kube-system", "create", "serviceaccount", "default"))(t)
	get(cluster.KubectlInput(t.Context(), mirrored, "create", "-f", "-"))(t)
	written["upgrade"] = manifestIn(t, run(t, k.root, "kubeadm", "upgrade", "node", "phase", "control-plane", "--dry-run",
		"--patches=/patches", "--rootfs="+k.root))
	return written
}

const mirrored = `apiVersion: v1
kind: Node
metadata: {name: node, annotations: {kubeadm.alpha.kubernetes.io/cri-socket: "unix:///nonexistent.sock"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver-node
  namespace: kube-system
  labels: {component: kube-apiserver, tier: control-plane}
  annotations: {kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: "192.0.2.11:6443"}
spec: {nodeName: node, containers: [{name: kube-apiserver, image: kube-apiserver}]}
`

// manifestIn finds kube-apiserver's among the files that a dry run prints, indented by a tab.
func manifestIn(t *testing.T, output string) string {
	t.Helper()
	_, rest, found := strings.Cut(output, `kube-apiserver.yaml" with content:`+"\n")
	if !found {
		t.Fatalf("no manifest in:\n%s", output)
	}
	manifest, _, _ := strings.Cut(rest, "\n[")
	return strings.ReplaceAll("\n"+manifest, "\n\t", "\n")
}
