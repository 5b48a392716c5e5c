package process

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/testtree"
)

func TestFilesAreJudgedAsTheirReaderFindsThem(t *testing.T) {
	dir := testtree.Write(t, map[string]string{"in/open": "", "in/private": "", "in/group": "", "in/shut/file": "", "out/file": ""})
	if err := errors.Join(
		os.Chmod(dir+"/in/private", 0o600), os.Chmod(dir+"/in/group", 0o640), os.Chmod(dir+"/in/shut", 0o700),
		os.Symlink("open", dir+"/in/near"), os.Symlink(dir+"/out/file", dir+"/in/far"), os.Symlink("loop", dir+"/in/loop"),
	); err != nil {
		t.Fatal(err)
	}
	v := Sandbox{Mounts: []Mount{{Inside: "/", absent: ErrNotMounted}, {Inside: "/etc/hook", Host: dir + "/in"}}, user: &account{uid: 54321, gids: []int64{int64(os.Getegid())}}}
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
		{strict, "DIR/new/deep", ErrReadOnly},
		{strict + "ReadWritePaths=-DIR/data", "DIR/data/new", nil},
		{strict + "ReadWritePaths=DIR/data", "DIR/database", ErrReadOnly},
		{strict + "ReadWritePaths=DIR/data", "DIR/data/out/new", ErrReadOnly},
		{strict + "ReadWritePaths=DIR/data", "DIR/in/new", nil},
		{strict + "ReadWritePaths=DIR/data\nReadWritePaths=", "DIR/data", ErrReadOnly},
		{strict + "BindPaths=DIR/data:/nowhere/state", "/nowhere/state/new", nil},
		{"DynamicUser=yes\nStateDirectory=absent", "/var/lib/absent/state", nil},
		{"DynamicUser=yes", "/var/lib/absent", ErrReadOnly},
		{"ProtectSystem=full", "/etc/absent", ErrReadOnly},
		{"ReadWritePaths=DIR\nReadOnlyPaths=DIR/data", "DIR/data/new", ErrReadOnly},
		{"InaccessiblePaths=DIR\nReadWritePaths=DIR/data", "DIR/data", ErrHidden},
		{"ProtectHome=yes", "/home/state", ErrHidden},
	} {
		dir := testtree.Write(t, map[string]string{"data/file": "", "a.service": "[Service]\nExecStart=a\n" + c.unit})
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
	s := Sandbox{Mounts: []Mount{{Inside: "/", Host: testtree.Write(t, map[string]string{"closed/file": ""})}}, user: &account{uid: 54321}}
	if _, err := s.Locate("/closed/new/deep", MayWrite); err == nil || !strings.Contains(err.Error(), "closed to user 54321") {
		t.Errorf("got %v", err)
	}
}
