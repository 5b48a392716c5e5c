package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/breakwater/breakwater/config/userfile"
)

// Why a process cannot have a path. Each follows that path in a sentence, and ends with its remedy.
var (
	ErrNotMounted = errors.New("is in no hostPath volume of the pod; move it, or mount its folder (kubeadm has extraVolumes, and RKE2 kube-apiserver-extra-mount)")
	ErrNotOnHost  = errors.New("is in a volume that is not a folder of this host; pass the running kube-apiserver, as --apiserver-manifest /proc/PID")
	errHidden     = errors.New("is hidden by the unit's sandbox; move it, or loosen the unit")
	errReadOnly   = errors.New("is read-only there; use the state folder, or add a writable mount, ReadWritePaths or RuntimeDirectory")
	errNoVolume   = errors.New("is in a folder that must exist before the start, and does not; make it, owned by the process's user")
	errMissing    = errors.New("does not exist")
)

// Access is a set of the bits that a file's mode has for each class of user.
type Access uint16

// The bits.
const (
	MayEnter Access = 1 << iota
	MayWrite
	MayRead
)

// Sandbox is what a process may read, write and open. A pod's volumes and a unit's
// hardening both come down to mounts, of which the innermost decides, and a user.
type Sandbox struct {
	// Barred are the kinds of socket that it cannot have.
	Barred []Family
	// mounts begin with the root. Of two at one place, the later wins.
	mounts  []mount
	user    account
	workDir string
}

// mount shows a process a file or folder of this host.
type mount struct {
	inside, host string
	readOnly     bool
	// absent, if set, is why it shows nothing of this host.
	absent error
	// provided is set if the runtime makes it, for the process to write in.
	provided bool
}

const root = "0"

// account has its ids as os/user does.
type account struct {
	uid  string
	gids []string
	// demoted is set if even root is bound by a file's mode.
	demoted bool
}

// check says why a file or folder of this host stops the user.
func (a account) check(host string, info fs.FileInfo, need Access) error {
	owner, mode := info.Sys().(*syscall.Stat_t), Access(info.Mode().Perm())
	// With an access control list, the group's bits are the most that any entry gives.
	// Whom the entries name is not judged.
	aclSize, _ := unix.Getxattr(host, "system.posix_acl_access", nil)
	switch {
	case a.uid == root && !a.demoted:
		return nil
	case a.uid == fmt.Sprint(owner.Uid):
		mode >>= 6
	case slices.Contains(a.gids, fmt.Sprint(owner.Gid)):
		mode >>= 3
	case aclSize > 0:
		mode |= mode >> 3
	}
	if mode&need == need {
		return nil
	}
	return fmt.Errorf("is closed to user %s: %s has owner %d:%d and mode %04o; give that user access to it", a.uid, host, owner.Uid, owner.Gid, info.Mode().Perm())
}

// Under reports whether a path is dir, or inside it.
func Under(path, dir string) bool {
	return strings.HasPrefix(filepath.Clean(path)+"/", strings.TrimSuffix(filepath.Clean(dir), "/")+"/")
}

func (s *Sandbox) mountOf(name string) (best mount) {
	for _, m := range s.mounts {
		if Under(name, m.inside) && (best.inside == "" || Under(m.inside, best.inside)) {
			best = m
		}
	}
	best.inside = filepath.Clean(best.inside)
	return best
}

// Abs resolves a name as the process would.
func (s *Sandbox) Abs(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(cmp.Or(s.workDir, "/"), name)
}

// HostPath finds a name on this host by the mounts alone, with no look at the disk.
func (s *Sandbox) HostPath(name string) (string, error) {
	name = s.Abs(name)
	m := s.mountOf(name)
	if m.absent != nil {
		return "", m.absent
	}
	return filepath.Join(m.host, strings.TrimPrefix(name, m.inside)), nil
}

// step looks at one name on the way. The runtime follows a link at a mount's root.
func (s *Sandbox) step(name string) (host string, info fs.FileInfo, err error) {
	host, err = s.HostPath(name)
	if err == nil && s.mountOf(name).inside == name {
		info, err = os.Stat(host)
	} else if err == nil {
		info, err = os.Lstat(host)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = errMissing
	}
	return host, info, err
}

// Locate walks a path as the kernel would for the process, so a link that leaves its
// mounts and a folder that its user may not enter are both found. To write what does
// not exist yet, it must be able to write the nearest folder that does.
func (s *Sandbox) Locate(name string, need Access) (host string, err error) {
	const maxLinks = 40
	parts := func(path string) []string { return strings.FieldsFunc(path, func(r rune) bool { return r == '/' }) }
	at, pending, links, writes := "/", append([]string{"."}, parts(s.Abs(name))...), 0, need&MayWrite != 0
	for len(pending) > 0 {
		next := filepath.Join(at, pending[0])
		pending = pending[1:]
		whole := filepath.Join(next, filepath.Join(pending...))
		m := s.mountOf(whole)
		var info fs.FileInfo
		host, info, err = s.step(next)
		switch {
		case writes && m.provided && !m.readOnly:
			return m.host, nil
		case err != nil && !Under(next, m.inside): // The runtime makes the way to a mount.
			err = nil
		case err == nil && info.Mode()&fs.ModeSymlink != 0:
			target, err := os.Readlink(host)
			links++
			if err != nil || links > maxLinks {
				return "", fmt.Errorf("%s is a link that leads nowhere", name)
			}
			next, pending = at, append(parts(target), pending...)
			if filepath.IsAbs(target) {
				next = "/"
			}
		case err == nil && len(pending) > 0:
			err = s.user.check(host, info, MayEnter)
		case writes && m.readOnly:
			err = errReadOnly
		case err == nil:
			err = s.user.check(host, info, need)
		case writes && errors.Is(err, errMissing) && next == m.inside:
			err = errNoVolume
		case writes && errors.Is(err, errMissing):
			return s.Locate(at, MayWrite|MayEnter)
		}
		if err != nil && links > 0 {
			return "", fmt.Errorf("%s is a link to %s, which %w", name, whole, err)
		} else if err != nil {
			return "", fmt.Errorf("%s %w", name, err)
		}
		at = next
	}
	return host, nil
}

// ReadFile opens a file as the process would.
func (s *Sandbox) ReadFile(name string, limit userfile.Limit) ([]byte, error) {
	host, err := s.Locate(name, MayRead)
	if err != nil {
		return nil, err
	}
	return userfile.Read(host, limit)
}
