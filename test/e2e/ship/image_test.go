package ship

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

// newPodman returns a script that runs podman with a store of its own, and
// with settings that also work inside another container.
func newPodman(t *testing.T) string {
	t.Helper()
	dir := openDir(t)
	script := fmt.Sprintf(`#!/bin/sh
export CONTAINERS_CONF=%[1]s/containers.conf TMPDIR=%[1]s
exec %[2]s --root=%[1]s/root --runroot=%[1]s/run --tmpdir=%[1]s/tmp --network-config-dir=%[1]s/net \
	--storage-driver=vfs --runtime=%[3]s --runtime-flag=root=%[1]s/runc --cgroup-manager=cgroupfs --events-backend=none "$@"
`, dir, get(tools.Find("podman"))(t), get(tools.Find("runc"))(t))
	check(t, harness.Files{"containers.conf": []byte("[engine]\nlock_type = \"file\"\n")}.Write(dir))
	// Written by another process: a file that a forking Go process has had open may be too busy to run.
	run(t, dir, "sh", "-c", `printf %s "$1" > podman && chmod +x podman`, "sh", script)
	podman := filepath.Join(dir, "podman")
	t.Cleanup(func() { run(t, dir, podman, "rm", "--all", "--force", "--time=0") })
	return podman
}

// runFlags says to podman what the manifest says to a kubelet.
func runFlags(t *testing.T, pod corev1.PodSpec) []string {
	t.Helper()
	container := pod.Containers[0]
	if !pod.HostNetwork || !*container.SecurityContext.ReadOnlyRootFilesystem || *container.SecurityContext.AllowPrivilegeEscalation {
		t.Fatalf("want the host network, a read-only root and no escalation: %+v", pod)
	}
	flags := []string{
		"run", "--name=breakwater", "--pull=never", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024",
		"--network=host", "--read-only", "--read-only-tmpfs=false", "--security-opt=no-new-privileges",
		fmt.Sprintf("--user=%d:%d", *pod.SecurityContext.RunAsUser, *pod.SecurityContext.RunAsGroup),
	}
	for _, capability := range container.SecurityContext.Capabilities.Drop {
		flags = append(flags, "--cap-drop="+string(capability))
	}
	for _, env := range container.Env {
		flags = append(flags, "--env="+env.Name+"="+env.Value)
	}
	for _, mount := range container.VolumeMounts {
		volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		flags = append(flags, fmt.Sprintf("--mount=type=bind,src=%s,dst=%s,ro=%t", volume.HostPath.Path, mount.MountPath, mount.ReadOnly))
	}
	return slices.Concat(flags, []string{container.Image}, container.Args)
}

func TestImageServesUnderTheStaticPodsSettings(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Fatal("run this test as root: init must give files to the pod's user")
	}
	podman := newPodman(t)
	// Only the version is shared: make and init must each arrive at the image's name.
	version := strings.Fields(harness.Run(t, "", "version").Stdout)[1]
	run(t, inCheckout(t, "."), "make", "image", "VERSION="+version, "DIST="+t.TempDir(), "CONTAINER_TOOL="+podman)
	n := newNode(t)
	pod := decode[corev1.Pod](t, read(t, n.path("breakwater-pod.yaml"))).Spec
	container := pod.Containers[0]
	if user := strings.TrimSpace(run(t, "", podman, "image", "inspect", "--format={{.Config.User}}", container.Image)); user != "65532:65532" {
		t.Errorf("the image's user is %q", user)
	}

	n.enforce(t)
	process := get(tools.Start(t.TempDir(), podman, runFlags(t, pod)...))(t)
	defer process.Kill()
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		url := fmt.Sprintf("http://%s:%d%s", probe.HTTPGet.Host, probe.HTTPGet.Port.IntVal, probe.HTTPGet.Path)
		check(t, process.Await(t.Context(), answers(url)))
	}
	n.expectProtection(t)

	// From the host, through the mounted socket. A purge also writes the state file.
	run(t, "", get(harness.Binary())(t), "status", "--config", n.config)
	run(t, "", get(harness.Binary())(t), "purge", "--config", n.config, "--user", "alice")
	if reply := get(n.review(t, n.client(t), "good-alice"))(t); reply.User() != "" {
		t.Errorf("after a purge: %v", reply)
	}
	get(os.Stat(n.path("state/allows")))(t)

	// The binary is on PATH, for kubectl exec.
	if out := run(t, "", podman, "exec", "breakwater", "breakwater", "version"); !strings.Contains(out, version) {
		t.Errorf("the image holds %q, want %s", out, version)
	}
	roots := filepath.Join(t.TempDir(), "roots")
	run(t, "", podman, "cp", "breakwater:/etc/ssl/certs/ca-certificates.crt", roots)
	if !x509.NewCertPool().AppendCertsFromPEM([]byte(read(t, roots))) {
		t.Error("the image has no CA roots")
	}
}

func answers(url string) func(context.Context) error {
	return func(context.Context) error {
		client := harness.NewClient(nil)
		defer client.CloseIdleConnections()
		reply, err := harness.Get(client, url)
		if err == nil && reply.Code != http.StatusOK {
			return fmt.Errorf("%s: %v", url, reply)
		}
		return err
	}
}
