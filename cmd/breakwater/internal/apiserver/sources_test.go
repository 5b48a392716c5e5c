package apiserver

import (
	"errors"
	"maps"
	"path/filepath"
	"testing"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/testtree"
	"github.com/breakwater/breakwater/config/userfile"
)

func TestFlagsAreGatheredFromEveryFileThatHasASay(t *testing.T) {
	dir := testtree.Write(t, map[string]string{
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
	dir := testtree.Write(t, map[string]string{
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
		s, err := Read(testtree.Write(t, map[string]string{"rke2/config.yaml": text})+"/rke2/config.yaml", "")
		if err != nil || s.Flags["admission-control-config-file"] != want {
			t.Errorf("%q: got %+v, %v", text, s, err)
		}
	}
}

func TestAPatchThatCountsFlagsIsNotGuessedAt(t *testing.T) {
	dir := testtree.Write(t, map[string]string{"kubeadm.yaml": "kind: ClusterConfiguration", "kube-apiserver+json.yaml": "[{op: remove, path: /spec/containers/0/command/1}]"})
	if _, err := Read(dir+"/kubeadm.yaml", dir); !errors.Is(err, errByIndex) {
		t.Errorf("got %v", err)
	}
}
