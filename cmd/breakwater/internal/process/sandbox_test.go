package process

import (
	"errors"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

func TestFilesAreJudgedAsTheirReaderFindsThem(t *testing.T) {
	dir := writeTree(t, map[string]string{"in/open": "", "in/private": "", "in/group": "", "in/shut/file": "", "out/file": ""})
	if err := errors.Join(
		os.Chmod(dir+"/in/private", 0o600), os.Chmod(dir+"/in/group", 0o640), os.Chmod(dir+"/in/shut", 0o700),
		os.Symlink("open", dir+"/in/near"), os.Symlink(dir+"/out/file", dir+"/in/far"), os.Symlink("loop", dir+"/in/loop"),
	); err != nil {
		t.Fatal(err)
	}
	v := Sandbox{mounts: []mount{{inside: "/", absent: ErrNotMounted}, {inside: "/etc/hook", host: dir + "/in"}}, user: account{uid: "54321", gids: []string{strconv.Itoa(os.Getegid())}}}
	for name, want := range map[string]string{
		"open": "", "near": "", "group": "",
		"private": "closed to user 54321", "shut/file": "/in/shut has owner", "far": "is in no hostPath volume", "loop": "leads nowhere", "absent": "does not exist",
	} {
		if _, err := v.Locate("/etc/hook/"+name, MayRead); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestHardeningDecidesWhatMayBeWritten(t *testing.T) {
	const strict = "ProtectSystem=strict\n"
	for _, c := range []struct {
		unit, path string
		want       error
	}{
		{"", "DIR/new/deep", nil},
		{strict, "DIR/new/deep", errReadOnly},
		{strict + "ReadWritePaths=-DIR/data", "DIR/data/new", nil},
		{strict + "ReadWritePaths=DIR/data", "DIR/database", errReadOnly},
		{strict + "ReadWritePaths=DIR/data", "DIR/data/out/new", errReadOnly},
		{strict + "ReadWritePaths=DIR/data", "DIR/in/new", nil},
		{strict + "ReadWritePaths=DIR/data\nReadWritePaths=", "DIR/data", errReadOnly},
		{strict + "BindPaths=DIR/data:/nowhere/state", "/nowhere/state/new", nil},
		{"DynamicUser=yes\nStateDirectory=absent", "/var/lib/absent/state", nil},
		{"DynamicUser=yes", "/var/lib/absent", errReadOnly},
		{"ProtectSystem=full", "/etc/absent", errReadOnly},
		{"ReadWritePaths=DIR\nReadOnlyPaths=DIR/data", "DIR/data/new", errReadOnly},
		{"InaccessiblePaths=DIR\nReadWritePaths=DIR/data", "DIR/data", errHidden},
		{"ProtectHome=yes", "/home/state", errHidden},
		{"ProtectHome=true\nReadOnlyPaths=/home/state", "/home/state", errHidden},
	} {
		dir := writeTree(t, map[string]string{"data/file": "", "a.service": "[Service]\nExecStart=a\n" + c.unit})
		p, err := Read(dir+"/a.service", "a")
		if err := errors.Join(err, os.Symlink("..", dir+"/data/out"), os.Symlink(dir+"/data", dir+"/in")); err != nil {
			t.Fatal(err)
		}
		if _, err := p.Locate(strings.ReplaceAll(c.path, "DIR", dir), MayWrite|MayEnter); !errors.Is(err, c.want) {
			t.Errorf("%s under %q: got %v, want %v", c.path, c.unit, err, c.want)
		}
	}
}

func TestAFolderIsMadeOnlyWhereItsUserMayWrite(t *testing.T) {
	s := Sandbox{mounts: []mount{{inside: "/", host: writeTree(t, map[string]string{"closed/file": ""})}}, user: account{uid: "54321"}}
	if _, err := s.Locate("/closed/new/deep", MayWrite); err == nil || !strings.Contains(err.Error(), "closed to user 54321") {
		t.Errorf("got %v", err)
	}
}

func TestARunningProcessHasOnlyTheGroupsThatItHolds(t *testing.T) {
	p, err := Read("/proc/"+strconv.Itoa(os.Getpid()), "")
	held, groupsErr := os.Getgroups()
	if err := errors.Join(err, groupsErr); err != nil {
		t.Fatal(err)
	}
	want := account{uid: strconv.Itoa(os.Geteuid())}
	for _, gid := range append(held, os.Getegid()) {
		want.gids = append(want.gids, strconv.Itoa(gid))
	}
	if !reflect.DeepEqual(p.user, want) {
		t.Errorf("got %+v, want %+v", p.user, want)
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
