package apiserver

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
)

func read(t *testing.T, text string) (*Server, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "apiserver")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(file, "")
}

func TestFlagsAreFoundHoweverItIsStarted(t *testing.T) {
	want := map[string]string{"profiling": "", "config-file": "/etc/hook.yaml", "cache-ttl": "30s"}
	pod := func(container string) string {
		return "kind: Pod\nspec:\n  containers:\n  - {name: other, args: [--cache-ttl=1h]}\n  - " + container
	}
	for name, text := range map[string]string{
		"kubeadm":                  pod("{name: kube-apiserver, command: [kube-apiserver, --profiling, --config-file=/etc/hook.yaml, --cache-ttl=30s]}"),
		"split args":               pod("{name: api, command: [/bin/kube-apiserver], args: [--profiling, --config_file, /etc/hook.yaml, --cache-ttl=1m, --cache-ttl=30s]}"),
		"shell":                    "\ufeff" + pod(`{name: kube-apiserver, command: [sh, -c, 'exec kube-apiserver --profiling --config-file="/etc/hook.yaml" --cache-ttl=30s']}`),
		"JSON":                     `{"kind":"Pod","spec":{"containers":[{"name":"kube-apiserver","args":["--profiling","--config-file=/etc/hook.yaml","--cache-ttl=30s"]}]}}`,
		"snap args":                "--profiling\r\n--config-file=\"/etc/hook.yaml\"\r\n--cache-ttl 30s\r\n# --cache-ttl=1h\r\n",
		"variables":                pod(`{name: kube-apiserver, env: [{name: DIR, value: /etc}], args: [--profiling, '--config-file=$(DIR)/hook.yaml', --cache-ttl=30s]}`),
		"List":                     "kind: Namespace\n---\nkind: List\nitems:\n- {kind: Deployment, spec: {template: {spec: {containers: [{name: kube-apiserver, args: [--profiling, --config-file=/etc/hook.yaml, --cache-ttl=30s]}]}}}}",
		"v1beta4":                  "kind: InitConfiguration\n---\nkind: ClusterConfiguration\napiServer:\n  extraArgs: [{name: profiling}, {name: config-file, value: /etc/hook.yaml}, {name: cache-ttl, value: 30s}]",
		"v1beta3 in its ConfigMap": "kind: ConfigMap\ndata:\n  ClusterConfiguration: |\n    apiServer: {extraArgs: {profiling: '', config-file: /etc/hook.yaml, cache-ttl: 30s}}",
		"k3s":                      "# --cache-ttl=1h\nnode-label: [a=b]\nkube-apiserver-arg:\n- profiling\n- --config-file=/etc/hook.yaml\n- \"cache-ttl=30s\"",
		"environment file":         "KUBE_API_ARGS=\"--profiling --config-file=/etc/hook.yaml \\\n --cache-ttl=30s\"\n",
		"carriage returns":         "# k3s\rkube-apiserver-arg:\r- profiling\r- config-file=/etc/hook.yaml\r- cache-ttl=30s\r",
		"cmdline":                  "kube-apiserver\x00--profiling\x00--config-file=/etc/hook.yaml\x00--cache-ttl=30s\x00",
		"long unit":                "[Service]\nExecStart=/bin/kube-apiserver" + strings.Repeat(" --profiling", 400) + " --config-file=/etc/hook.yaml --cache-ttl=30s\n",
		"systemd":                  "[Service]\nExecStart=/bin/kube-apiserver \\\n  --profiling \\\n# --old \\\n  --config-file=/etc/hook.yaml \\\n  --cache-ttl=30s\n",
	} {
		if s, err := read(t, text); err != nil || !maps.Equal(s.Flags, want) {
			t.Errorf("%s: got %+v, %v", name, s, err)
		}
	}
}

func TestTheWrongFileIsNamedButNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"SECRET":                          "neither a Pod manifest nor a file of flags",
		"kind: Config\nusers: [SECRET]":   "not of kind Pod",
		"kind: Pod\nspec: SECRET":         "not a valid Pod manifest",
		"kind: Pod\nspec:\n\tSECRET: 1\n": "near line 3",
		"kind: Pod":                       "no kube-apiserver container",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestHostPathFollowsTheInnermostMount(t *testing.T) {
	s, err := read(t, `kind: Pod
spec:
  containers:
  - name: kube-apiserver
    volumeMounts:
    - {name: file, mountPath: /etc/k8s/hook.yaml}
    - {name: folder, mountPath: /etc/k8s, subPath: conf}
    - {name: scratch, mountPath: /etc/k8s/tmp}
  volumes:
  - {name: file, hostPath: {path: /srv/other.yaml}}
  - {name: folder, hostPath: {path: /srv}}
  - {name: scratch, emptyDir: {}}`)
	if err != nil {
		t.Fatal(err)
	}
	for inPod, want := range map[string]string{
		"/etc/k8s/hook.yaml":  "/srv/other.yaml",
		"/etc/k8s/pki/ca.crt": "/srv/conf/pki/ca.crt",
		"/etc/k8s/tmp/file":   "",
		"/etc/k8s-old/file":   "",
	} {
		if got, err := s.HostPath(inPod); got != want || errors.Is(err, process.ErrNotMounted) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", inPod, got, err, want)
		}
	}
}
