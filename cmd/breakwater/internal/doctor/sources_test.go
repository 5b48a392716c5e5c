package doctor

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// tree writes files, in which DIR stands for their folder, and returns that.
func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(strings.ReplaceAll(text, "DIR", dir)), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestFlagsAreGatheredFromEveryFileThatHasASay(t *testing.T) {
	dir := tree(t, map[string]string{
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
		if p, err := readProcess(filepath.Join(dir, given), "kube-apiserver"); err != nil || !maps.Equal(p.flags, map[string]string{"a": "1", "b": b}) {
			t.Errorf("%s: got %+v, %v", given, p, err)
		}
	}
}

func TestRKE2MountsOnlyWhatAFlagOrAnExtraMountNames(t *testing.T) {
	dir := tree(t, map[string]string{
		"rke2/config.yaml": "kube-apiserver-arg: [authorization-config=DIR/named]\nkube-apiserver-extra-mount: ['DIR/extra:/mnt:ro']",
		"named":            "", "nested": "", "extra/file": "",
	})
	p, err := readProcess(dir+"/rke2/config.yaml", "kube-apiserver")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{dir + "/named": nil, "/mnt/file": nil, dir + "/nested": errNotMounted} {
		if _, err := p.readFile(name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestFilesAreJudgedAsTheirReaderFindsThem(t *testing.T) {
	dir := tree(t, map[string]string{"in/open": "", "in/private": "", "in/group": "", "in/shut/file": "", "out/file": ""})
	if err := errors.Join(
		os.Chmod(dir+"/in/private", 0o600), os.Chmod(dir+"/in/group", 0o640), os.Chmod(dir+"/in/shut", 0o700),
		os.Symlink("open", dir+"/in/near"), os.Symlink(dir+"/out/file", dir+"/in/far"), os.Symlink("loop", dir+"/in/loop"),
	); err != nil {
		t.Fatal(err)
	}
	v := view{confined: true, mounts: []mount{{inside: "/etc/hook", host: dir + "/in"}}, user: &account{uid: 54321, gids: []int64{int64(os.Getegid())}}}
	for name, want := range map[string]string{
		"open": "", "near": "", "group": "",
		"private": "closed to user 54321", "shut/file": "/in/shut has owner", "far": "is in no hostPath volume", "loop": "leads nowhere", "absent": "does not exist",
	} {
		if _, err := v.readFile("/etc/hook/" + name); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestAnACLEntryGrantsItsUser(t *testing.T) {
	// The owner rw, user 1000 r, the group nothing, group 7 rw.
	acl := []byte("\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\xe8\x03\x00\x00" + "\x04\x00\x00\x00\xff\xff\xff\xff" + "\x08\x00\x06\x00\x07\x00\x00\x00")
	for a, want := range map[*account]permission{{uid: 1000, gids: []int64{7}}: mayRead, {uid: 1, gids: []int64{7}}: mayRead | mayWrite, {uid: 1}: 0} {
		if got, named := a.grantedBy(acl); got != want || named != (want != 0) {
			t.Errorf("%+v: got %v, %t", a, got, named)
		}
	}
}
