package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	errNotMounted = errors.New("is in no hostPath volume of the pod")
	errNotOnHost  = errors.New("is in a volume that is not a folder of this host")
	errHidden     = errors.New("is hidden by the unit's sandbox")
)

// view is this host's files as another process finds them: through its mounts,
// and as its user. The zero view is that of root on the host.
type view struct {
	// confined means that nothing outside mounts is there.
	confined bool
	mounts   []mount
	// hidden are folders that systemd takes away.
	hidden []string
	// writable, unless nil, are the only folders that are not read-only.
	writable []string
	// user is nil for root, whom no permission stops.
	user *account
	// workDir is where a relative path starts.
	workDir string
}

// mount has an empty host when its volume starts empty, or is remote: filled
// from the API or from elsewhere.
type mount struct {
	inside, host string
	remote       bool
}

func under(path, dir string) bool {
	return strings.HasPrefix(filepath.Clean(path)+"/", strings.TrimSuffix(filepath.Clean(dir), "/")+"/")
}

func underAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return under(path, dir) })
}

// mountSame shows the process folders or files of the host under their own names.
func (v *view) mountSame(paths ...string) {
	for _, path := range paths {
		v.mounts = append(v.mounts, mount{inside: path, host: path})
	}
}

// hostPath finds a name on this host, by the innermost mount and with no look at the disk.
func (v *view) hostPath(name string) (string, error) {
	if underAny(name, v.hidden) {
		return "", errHidden
	}
	if !v.confined {
		return name, nil
	}
	var best mount
	for _, m := range v.mounts {
		if under(name, m.inside) && len(m.inside) >= len(best.inside) {
			best = m
		}
	}
	if best.remote {
		return "", errNotOnHost
	}
	inside, err := filepath.Rel(best.inside, name)
	if best.host == "" || err != nil {
		return "", errNotMounted
	}
	return filepath.Join(best.host, inside), nil
}

// locate walks a path as the kernel would for the process, so a link that leaves
// its mounts and a folder that its user may not enter are both found.
func (v *view) locate(name string, need permission) (string, error) {
	const maxLinks = 40
	if !filepath.IsAbs(name) {
		name = filepath.Join(cmp.Or(v.workDir, "/"), name)
	}
	parts := func(path string) []string { return strings.FieldsFunc(path, func(r rune) bool { return r == '/' }) }
	at, host, pending, links := "/", "/", parts(name), 0
	fail := func(at string, err error) (string, error) {
		if links > 0 {
			return "", fmt.Errorf("%s is a link to %s, which %w", name, at, err)
		}
		return "", fmt.Errorf("%s %w", name, err)
	}
	for len(pending) > 0 {
		next := filepath.Join(at, pending[0])
		pending = pending[1:]
		whole := filepath.Join(next, filepath.Join(pending...))
		// The runtime makes the folders on the way to a mount.
		if len(pending) > 0 && slices.ContainsFunc(v.mounts, func(m mount) bool { return under(whole, m.inside) && !under(next, m.inside) }) {
			at = next
			continue
		}
		var err error
		if host, err = v.hostPath(next); err != nil {
			return fail(whole, err)
		}
		stat := os.Lstat
		if slices.ContainsFunc(v.mounts, func(m mount) bool { return filepath.Clean(m.inside) == next }) {
			stat = os.Stat // The runtime follows a link at a volume's root.
		}
		info, err := stat(host)
		if errors.Is(err, fs.ErrNotExist) {
			return fail(whole, missingError{})
		} else if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink != 0 {
			target, err := os.Readlink(host)
			if links++; err != nil || links > maxLinks {
				return "", fmt.Errorf("%s is a link that leads nowhere", name)
			}
			if filepath.IsAbs(target) {
				at = "/"
			}
			pending = append(parts(target), pending...)
			continue
		}
		wanted := need
		if len(pending) > 0 {
			wanted = mayEnter
		}
		if !v.user.may(host, info, wanted) {
			return "", closedError{name, host, info, v.user}
		}
		at = next
	}
	if need&mayWrite != 0 && v.writable != nil && !underAny(at, v.writable) {
		return fail(at, errors.New("is read-only there"))
	}
	return host, nil
}

type missingError struct{}

func (missingError) Error() string { return "does not exist" }
func (missingError) Unwrap() error { return fs.ErrNotExist }

func (v *view) readFile(name string) ([]byte, error) {
	onHost, err := v.locate(name, mayRead)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(onHost)
}
