package process

import (
	"fmt"
	"io/fs"
	"os/user"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Access is a set of the bits that a file's mode has for each class of user.
type Access uint16

// The bits.
const (
	MayEnter Access = 1 << iota
	MayWrite
	MayRead
)

// account is a user whom permissions bind.
type account struct {
	uid  int64
	gids []int64
}

// lookUpAccount takes names or numbers, and returns nil for root.
func lookUpAccount(name string, groups []string) (*account, error) {
	found, err := user.Lookup(name)
	if _, notNumber := strconv.Atoi(name); notNumber == nil {
		if found, err = user.LookupId(name); err != nil {
			found, err = &user.User{Uid: name, Gid: name}, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("its user %s does not exist on this host", name)
	}
	member, _ := found.GroupIds() // A bare number is in no group.
	a := &account{}
	for _, id := range slices.Concat([]string{found.Gid}, member, groups) {
		if group, err := user.LookupGroup(id); err == nil {
			id = group.Gid
		}
		if gid, err := strconv.ParseInt(id, 10, 64); err == nil {
			a.gids = append(a.gids, gid)
		}
	}
	if a.uid, err = strconv.ParseInt(found.Uid, 10, 64); a.uid == 0 {
		return nil, err
	}
	return a, nil
}

func ownerOf(info fs.FileInfo) (uid, gid int64) {
	stat := info.Sys().(*syscall.Stat_t)
	return int64(stat.Uid), int64(stat.Gid)
}

func (a *account) may(path string, info fs.FileInfo, need Access) bool {
	if a == nil {
		return true
	}
	uid, gid := ownerOf(info)
	mode := Access(info.Mode().Perm())
	// With an access control list, the group's bits are the most that any entry gives.
	// Whom the entries name is not judged.
	aclSize, _ := unix.Getxattr(path, "system.posix_acl_access", nil)
	switch {
	case uid == a.uid:
		mode >>= 6
	case slices.Contains(a.gids, gid):
		mode >>= 3
	case aclSize > 0:
		mode |= mode >> 3
	}
	return mode&need == need
}

// closed says which file or folder of this host, on the way to name, stops the user.
func (a *account) closed(name, host string, info fs.FileInfo) error {
	uid, gid := ownerOf(info)
	return fmt.Errorf("%s is closed to user %d: %s has owner %d:%d and mode %04o; give that user access to it", name, a.uid, host, uid, gid, info.Mode().Perm())
}
