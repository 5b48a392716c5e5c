package process

import (
	"encoding/binary"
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
	if uid == a.uid {
		return mode>>6&need == need
	}
	// With an access control list, the mode's group bits bound what its entries give.
	acl := make([]byte, 4096)
	size, _ := unix.Getxattr(path, "system.posix_acl_access", acl) // Most files have none.
	granted, named := a.grantedBy(acl[:max(0, size)])
	if !named && slices.Contains(a.gids, gid) {
		granted, named = need, true
	}
	if named {
		return granted&(mode>>3)&need == need
	}
	return mode&need == need
}

// grantedBy reads the entries for named users and groups in Linux's encoding of
// an ACL: a version, then a tag, permissions and an id for each.
func (a *account) grantedBy(acl []byte) (granted Access, named bool) {
	const header, entrySize, userTag, groupTag = 4, 8, 0x02, 0x08
	for at := header; at+entrySize <= len(acl); at += entrySize {
		tag, bits := binary.LittleEndian.Uint16(acl[at:]), Access(binary.LittleEndian.Uint16(acl[at+2:]))
		switch id := int64(binary.LittleEndian.Uint32(acl[at+4:])); {
		case tag == userTag && id == a.uid:
			return bits, true
		case tag == groupTag && slices.Contains(a.gids, id):
			granted, named = granted|bits, true
		}
	}
	return granted, named
}

// closed says which file or folder of this host, on the way to name, stops the user.
func (a *account) closed(name, host string, info fs.FileInfo) error {
	uid, gid := ownerOf(info)
	return fmt.Errorf("%s is closed to user %d: %s has owner %d:%d and mode %04o; give that user access to it", name, a.uid, host, uid, gid, info.Mode().Perm())
}
