package apiserver

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config/userfile"
)

func TestFlagsAreGatheredFromEveryFileThatHasASay(t *testing.T) {
	dir := writeTree(t, map[string]string{
		"k3s/config.yaml":              "kube-apiserver-arg: [dropped=1]",
		"k3s/config.yaml.d/10-a.yaml":  "kube-apiserver-arg: [a=1, b=old]",
		"k3s/config.yaml.d/20-b.yml":   "kube-apiserver-arg+: b=2",
		"k3s/config.yaml.d/30-c.saved": "kube-apiserver-arg: [ignored=1]",
		"only/config.yaml.d/a.yaml":    "kube-apiserver-arg+: [a=1, b=2]",
		"partial.yaml":                 "kube-apiserver-arg: [a=1, b=old]",
		"k3s.service":                  "[Service]\nExecStart=/usr/local/bin/k3s \\\n server \\\n '--config' 'DIR/partial.yaml' '--kube-apiserver-arg' \\\n '--b=2' \\\n",

		"api.service":            "[Service]\nEnvironment=\"MORE=--b=old\" A=1\nEnvironmentFile=-DIR/absent\nExecStart=/bin/kube-apiserver --dropped",
		"api.service.d/new.conf": "[Service]\nEnvironmentFile=DIR/env\nExecStart=\nExecStart=/bin/kube-apiserver --a=${A} $MORE",
		"env":                    "# MORE=--b=3\nMORE=--b=1 --b 2\n",

		"var/snap/microk8s/current/args/kube-apiserver": "--a=1\n--b=${SNAP_DATA}/hook\n",
	})
	for given, b := range map[string]string{
		"k3s/config.yaml": "2", "k3s/config.yaml.d": "2", "k3s/config.yaml.d/10-a.yaml": "2", "only/config.yaml": "2", "k3s.service": "2",
		"api.service": "2", "api.service.d/new.conf": "2",
		"var/snap/microk8s/current/args/kube-apiserver": dir + "/var/snap/microk8s/current/hook",
	} {
		if p, err := Read(filepath.Join(dir, given), ""); err != nil || !maps.Equal(p.Flags, map[string]string{"a": "1", "b": b}) {
			t.Errorf("%s: got %+v, %v", given, p, err)
		}
	}
}

func TestRKE2MountsOnlyWhatAFlagOrAnExtraMountNames(t *testing.T) {
	dir := writeTree(t, map[string]string{
		"rke2/config.yaml": "kube-apiserver-arg: [authorization-config=DIR/named]\nkube-apiserver-extra-mount: ['DIR/extra:/mnt:ro']",
		"named":            "", "nested": "", "extra/file": "",
	})
	p, err := Read(dir+"/rke2/config.yaml", "")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{dir + "/named": nil, "/mnt/file": nil, dir + "/nested": process.ErrNotMounted} {
		if _, err := p.ReadFile(name, userfile.Document); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestRKE2AlwaysHasAnAdmissionConfig(t *testing.T) {
	for text, want := range map[string]string{
		"token: x":                               "/etc/rancher/rke2/rke2-pss.yaml",
		"pod-security-admission-config-file: /a": "/a",
		"kube-apiserver-arg: [admission-control-config-file=/b]\npod-security-admission-config-file: /a": "/b",
	} {
		s, err := Read(writeTree(t, map[string]string{"rke2/config.yaml": text})+"/rke2/config.yaml", "")
		if err != nil || s.Flags["admission-control-config-file"] != want {
			t.Errorf("%q: got %+v, %v", text, s, err)
		}
	}
}

func TestAPatchThatCountsFlagsIsNotGuessedAt(t *testing.T) {
	dir := writeTree(t, map[string]string{"kubeadm.yaml": "kind: ClusterConfiguration", "kube-apiserver+json.yaml": "[{op: remove, path: /spec/containers/0/command/1}]"})
	if _, err := Read(dir+"/kubeadm.yaml", dir); !errors.Is(err, errByIndex) {
		t.Errorf("got %v", err)
	}
}

func TestOneUnreadableFileHidesNoOtherWebhook(t *testing.T) {
	dir := writeTree(t, map[string]string{
		"flags": "--admission-control-config-file=DIR/admission.yaml",
		"admission.yaml": `plugins:
- {name: MutatingAdmissionWebhook, configuration: {staticManifestsDir: DIR/absent}}
- {name: ValidatingAdmissionWebhook, configuration: {staticManifestsDir: DIR/static}}`,
		"static/a.yaml": "# nothing\n---\nkind: ValidatingWebhookConfiguration\nmetadata: {name: policy}\nwebhooks: [{name: a.example}]",
	})
	s, err := Read(dir+"/flags", "")
	if err != nil {
		t.Fatal(err)
	}
	if all, problems := s.Webhooks(); len(problems) != 1 || len(all) != 1 || all[0].Registration.Object.Name != "policy" {
		t.Errorf("got %+v, %v", all, problems)
	}
}

// writeTree makes files, in which DIR stands for their folder, and returns that.
func writeTree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir, tree := t.TempDir(), fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(strings.ReplaceAll(text, "DIR", dir))}
	}
	if err := os.CopyFS(dir, tree); err != nil {
		t.Fatal(err)
	}
	return dir
}
