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

	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config"
)

// podID is the user and group of the image and the static pod.
const podID = 65532

type owner struct{ uid, gid int }

func ownerOfFile(info fs.FileInfo) owner {
	stat := info.Sys().(*syscall.Stat_t)
	return owner{int(stat.Uid), int(stat.Gid)}
}

// formerOwner is whom the last run gave Breakwater's files to. Before any run that is root.
func (p *Plan) formerOwner() owner {
	if info, err := os.Stat(p.path("proxy/serving.key")); err == nil {
		return ownerOfFile(info)
	}
	return owner{}
}

// findOwners leaves an owner nil if we may not give files away, or if the
// service's user does not exist yet.
func (p *Plan) findOwners() (err error) {
	if os.Geteuid() != 0 {
		return nil
	}
	if p.KubeconfigOwner != "" {
		p.APIServerOwner, err = lookUp(p.KubeconfigOwner)
	}
	switch former := p.formerOwner(); {
	case err != nil:
		return fmt.Errorf("--kubeconfig-owner: %w; for a user that only a container has, give the number", err)
	case former.uid != 0 && former.uid != podID && p.formerForm == p.Form && p.options.User == "":
		p.Owner = &former // The operator may have moved a running Breakwater to another user.
	case p.Form == StaticPod:
		p.Owner = &owner{podID, podID}
	default:
		p.Owner, err = lookUp(p.user())
	}
	if err != nil && !errors.As(err, new(user.UnknownUserError)) {
		return fmt.Errorf("look up --user %s: %w", p.user(), err)
	}
	return nil
}

// lookUp reads USER[:GROUP], each a name or a number.
func lookUp(text string) (found *owner, err error) {
	isName := func(id string) bool { return strings.Trim(id, "0123456789") != "" }
	name, groupName, _ := strings.Cut(text, ":")
	account, group := &user.User{Uid: name, Gid: name}, &user.Group{Gid: groupName}
	if isName(name) {
		account, err = user.Lookup(name)
	}
	if isName(groupName) && err == nil {
		group, err = user.LookupGroup(groupName)
	}
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(cmp.Or(group.Gid, account.Gid))
	return &owner{uid, gid}, errors.Join(uidErr, gidErr)
}

// foldersOf returns those in which a config has Breakwater make files. One that is not set is not absolute.
func foldersOf(c *config.Config) []string {
	return []string{c.State.Dir, filepath.Dir(c.Admin.Socket), filepath.Dir(c.Audit.File)}
}

// findWritable lists the folders that Breakwater's user is to be given.
func (p *Plan) findWritable() error {
	for i, dir := range foldersOf(p.Config) {
		setting := []string{"state.dir (--state-dir)", "the folder of admin.socket", "the folder of audit.file"}[i]
		if !filepath.IsAbs(dir) || slices.Contains(p.Writable, dir) {
			continue
		}
		if err := cmp.Or(vetFolder(setting, dir), p.vetOwnFolder(setting, dir)); err != nil {
			return err
		}
		p.Writable = append(p.Writable, dir)
	}
	return nil
}

// vetOwnFolder never takes over a folder in use: a slip such as --state-dir /var/lib
// must not hand that to Breakwater's user.
func (p *Plan) vetOwnFolder(setting, dir string) error {
	holdsKeys := func(name string) bool { return process.Under(dir, p.path(name)) }
	if process.Under(p.Dir, dir) || holdsKeys(proxyDir) || holdsKeys(apiServerDir) || holdsKeys("ca") {
		return fmt.Errorf("%s, %s, would let Breakwater write where keys are kept; give it a folder of its own", setting, dir)
	}
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0 {
		return nil
	}
	info, statErr := os.Stat(dir)
	if err := cmp.Or(err, statErr); err != nil {
		return fmt.Errorf("%s: %w", setting, err)
	}
	uid := ownerOfFile(info).uid
	usedBefore := slices.Contains(foldersOf(&p.installed), dir) && uid == p.formerOwner().uid && info.Mode().Perm() == 0o700
	if usedBefore || p.Owner != nil && uid == p.Owner.uid && uid != 0 {
		return nil
	}
	return fmt.Errorf("%s: %s is not empty, and is not private to Breakwater's user; give it a folder of its own", setting, dir)
}

// handOver gives each user what it writes, and what it reads that is private. So a
// change of form or user keeps the state, and a token that was put there by hand.
func (p *Plan) handOver() error {
	err := errors.Join(give(p.path(proxyDir), p.Owner, false), give(p.path(apiServerDir), p.APIServerOwner, false))
	for _, dir := range p.Writable {
		if entries, _ := os.ReadDir(dir); len(entries) == 0 {
			err = cmp.Or(err, os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o700))
		}
		err = cmp.Or(err, give(dir, p.Owner, true))
	}
	return err
}

// give changes the owner of the private files in a folder, or of the whole of it.
func give(dir string, to *owner, whole bool) error {
	if to == nil || !exists(dir) {
		return nil
	}
	// Its user can put a link in such a folder, which must not lead us out of it.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		info, statErr := root.Lstat(name)
		if err == nil && statErr == nil && ownerOfFile(info).uid != to.uid && (whole || info.Mode()&0o004 == 0) {
			return root.Lchown(name, to.uid, to.gid)
		}
		return err
	})
}
