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

func TestAnACLEntryGrantsItsUser(t *testing.T) {
	// The owner rw, user 1000 r, the group nothing, group 7 rw.
	acl := []byte("\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\xe8\x03\x00\x00" + "\x04\x00\x00\x00\xff\xff\xff\xff" + "\x08\x00\x06\x00\x07\x00\x00\x00")
	for a, want := range map[*account]Access{{uid: 1000, gids: []int64{7}}: MayRead, {uid: 1, gids: []int64{7}}: MayRead | MayWrite, {uid: 1}: 0} {
		if got, named := a.grantedBy(acl); got != want || named != (want != 0) {
			t.Errorf("%+v: got %v, %t", a, got, named)
		}
	}
}
