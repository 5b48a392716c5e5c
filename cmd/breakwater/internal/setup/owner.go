package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/breakwater/breakwater/config"
)

// podID is the user and group of the image and the static pod.
const podID = 65532

type owner struct{ uid, gid int }

func ownerOfFile(info fs.FileInfo) owner {
	stat := info.Sys().(*syscall.Stat_t)
	return owner{int(stat.Uid), int(stat.Gid)}
}

func (p *Plan) ownerOf(to audience) *owner {
	return map[audience]*owner{proxyOnly: p.owner, apiServerOnly: p.apiServerOwner}[to]
}

// misowned reports whether a file of kube-apiserver's belongs to another than --kubeconfig-owner.
func (p *Plan) misowned(f file) bool {
	info, err := os.Stat(p.path(f.name))
	return err == nil && f.audience == apiServerOnly && p.apiServerOwner != nil && ownerOfFile(info) != *p.apiServerOwner
}

// formerOwner is whom the last run gave Breakwater's files to, or nil.
func (p *Plan) formerOwner() *owner {
	info, err := os.Stat(p.path("proxy/serving.key"))
	if err != nil {
		return nil
	}
	return new(ownerOfFile(info))
}

// findOwners leaves an owner nil if we may not give files away, or if the
// service's user does not exist yet.
func (p *Plan) findOwners() (err error) {
	if os.Geteuid() != 0 {
		return nil
	}
	if p.record.KubeconfigOwner != "" {
		if p.apiServerOwner, err = lookUp(p.record.KubeconfigOwner); err != nil {
			return fmt.Errorf("--kubeconfig-owner: %w; for a user that only a container has, give the number", err)
		}
	}
	// The operator may have moved a running Breakwater to another user.
	if former := p.formerOwner(); former != nil && former.uid != 0 && former.uid != podID && p.formerly.Form == p.Form() && p.options.User == "" {
		p.owner = former
		return nil
	}
	if p.Form() == StaticPod {
		p.owner = &owner{podID, podID}
		return nil
	}
	p.owner, err = lookUp(p.user())
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown || err == nil {
		return nil
	}
	return fmt.Errorf("look up --user %s: %w", p.user(), err)
}

// vetOwnFolder never takes over a folder in use: a slip such as --state-dir /var/lib
// must not hand that to Breakwater's user.
func (p *Plan) vetOwnFolder(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0 {
		return nil
	}
	info, statErr := os.Stat(dir)
	if err != nil || statErr != nil {
		return cmp.Or(err, statErr)
	}
	uid, old := ownerOfFile(info).uid, cmp.Or(p.installed, new(config.Config))
	usedBefore := slices.Contains([]string{old.State.Dir, filepath.Dir(old.Admin.Socket), filepath.Dir(old.Audit.File)}, dir)
	if former := p.formerOwner(); p.owner != nil && p.owner.uid == uid && uid != 0 || usedBefore && former != nil && former.uid == uid && info.Mode().Perm() == 0o700 {
		return nil
	}
	return fmt.Errorf("%s is not empty, and is not private to Breakwater's user; give it a folder of its own", dir)
}

// handOver gives its user all that Breakwater writes, and what it reads that is private.
// So a change of form or user keeps the state, and a token that was put there by hand.
func (p *Plan) handOver() error {
	for _, dir := range p.writable {
		_, missing := os.Stat(dir)
		if entries, _ := os.ReadDir(dir); missing != nil || len(entries) == 0 {
			if err := cmp.Or(makeDirs(dir), os.Chmod(dir, 0o700)); err != nil {
				return err
			}
		}
	}
	if p.owner == nil {
		return nil
	}
	for _, dir := range append([]string{p.path(proxyDir)}, p.writable...) {
		// Its user can put a link in such a folder, which must not lead us out of it.
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		err = fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
			info, statErr := root.Lstat(name)
			if err == nil && statErr == nil && ownerOfFile(info).uid != p.owner.uid && (dir != p.path(proxyDir) || info.Mode()&0o004 == 0) {
				return root.Lchown(name, p.owner.uid, p.owner.gid)
			}
			return err
		})
		if err := errors.Join(err, root.Close()); err != nil {
			return err
		}
	}
	return nil
}

// lookUp reads USER[:GROUP], each a name or a number.
func lookUp(text string) (*owner, error) {
	uid, gid, hasGroup := strings.Cut(text, ":")
	if !hasGroup {
		gid = uid
	}
	if !numeric(uid) {
		account, err := user.Lookup(uid)
		if err != nil {
			return nil, err
		}
		if uid = account.Uid; !hasGroup {
			gid = account.Gid
		}
	}
	if !numeric(gid) {
		group, err := user.LookupGroup(gid)
		if err != nil {
			return nil, err
		}
		gid = group.Gid
	}
	u, uidErr := strconv.Atoi(uid)
	g, gidErr := strconv.Atoi(gid)
	return &owner{u, g}, errors.Join(uidErr, gidErr)
}

func numeric(text string) bool { return strings.Trim(text, "0123456789") == "" }
