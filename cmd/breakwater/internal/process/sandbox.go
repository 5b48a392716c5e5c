package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/breakwater/breakwater/config/userfile"
)

// Why a process cannot have a path. Each follows that path in a sentence, and ends with its remedy.
var (
	ErrNotMounted = errors.New("is in no hostPath volume of the pod; move it, or mount its folder (kubeadm has extraVolumes, and RKE2 kube-apiserver-extra-mount)")
	ErrNotOnHost  = errors.New("is in a volume that is not a folder of this host; pass the running kube-apiserver, as --apiserver-manifest /proc/PID")
	ErrHidden     = errors.New("is hidden by the unit's sandbox; move it, or loosen the unit")
	ErrReadOnly   = errors.New("is read-only there; use the state folder, or add a writable mount, ReadWritePaths or RuntimeDirectory")
	ErrNoVolume   = errors.New("is in a folder that must exist before the start, and does not; make it, owned by the process's user")
)

type missingError struct{}

func (missingError) Error() string { return "does not exist" }
func (missingError) Unwrap() error { return fs.ErrNotExist }

// Sandbox is what a process may read, write and open. A pod's volumes and a unit's
// hardening both come down to mounts, of which the innermost decides, and a user.
type Sandbox struct {
	// Mounts begin with the root. Of two at one place, the later wins.
	Mounts []Mount
	// Barred are the sockets that it cannot have.
	Barred []Family
	// user is nil for root, whom no permission stops.
	user    *account
	workDir string
}

// Mount shows a process a file or folder of this host.
type Mount struct {
	Inside, Host string
	ReadOnly     bool
	// absent, if set, is why it shows nothing of this host.
	absent error
	// provided is set if the runtime makes it, for the process to write in.
	provided bool
}

// Under reports whether a path is dir, or inside it.
func Under(path, dir string) bool {
	return strings.HasPrefix(filepath.Clean(path)+"/", strings.TrimSuffix(filepath.Clean(dir), "/")+"/")
}

func (s *Sandbox) mountOf(name string) (best Mount) {
	for _, m := range s.Mounts {
		if Under(name, m.Inside) && (best.Inside == "" || Under(m.Inside, best.Inside)) {
			best = m
		}
	}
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
	return filepath.Join(m.Host, strings.TrimPrefix(name, filepath.Clean(m.Inside))), nil
}

// step looks at one name on the way. The runtime follows a link at a mount's root.
func (s *Sandbox) step(name string) (host string, info fs.FileInfo, err error) {
	host, err = s.HostPath(name)
	if err != nil {
		return "", nil, err
	}
	stat := os.Lstat
	if filepath.Clean(s.mountOf(name).Inside) == name {
		stat = os.Stat
	}
	info, err = stat(host)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil, missingError{}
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
		subject, mount := name, s.mountOf(whole)
		if links > 0 {
			subject = fmt.Sprintf("%s is a link to %s, which", name, whole)
		}
		var info fs.FileInfo
		host, info, err = s.step(next)
		switch {
		case writes && mount.provided && !mount.ReadOnly:
			return mount.Host, nil
		case err != nil && !Under(next, mount.Inside): // The runtime makes the way to a mount.
		case writes && mount.ReadOnly && (err != nil || len(pending) == 0 && info.Mode()&fs.ModeSymlink == 0):
			return "", fmt.Errorf("%s %w", subject, ErrReadOnly)
		case writes && errors.Is(err, fs.ErrNotExist) && next == filepath.Clean(mount.Inside):
			return "", fmt.Errorf("%s %w", subject, ErrNoVolume)
		case writes && errors.Is(err, fs.ErrNotExist):
			return s.Locate(at, MayWrite|MayEnter)
		case err != nil:
			return "", fmt.Errorf("%s %w", subject, err)
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := os.Readlink(host)
			links++
			if err != nil || links > maxLinks {
				return "", fmt.Errorf("%s is a link that leads nowhere", name)
			}
			next, pending = at, append(parts(target), pending...)
			if filepath.IsAbs(target) {
				next = "/"
			}
		case len(pending) > 0 && !s.user.may(host, info, MayEnter), len(pending) == 0 && !s.user.may(host, info, need):
			return "", s.user.closed(name, host, info)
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
