package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"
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

// findOwners leaves an owner nil if we may not give files away, or if the
// service's user does not exist yet.
func (p *Plan) findOwners() (err error) {
	o := p.options
	if os.Geteuid() != 0 {
		return nil
	}
	if o.KubeconfigOwner != "" {
		if p.apiServerOwner, err = lookUp(o.KubeconfigOwner); err != nil {
			return fmt.Errorf("--kubeconfig-owner: %w; for a user that only a container has, give the number", err)
		}
	}
	// The operator may have moved a running Breakwater to another user.
	if info, err := os.Stat(p.path("proxy/serving.key")); o.Add && err == nil && ownerOfFile(info).uid != 0 {
		p.owner = new(ownerOfFile(info))
		return nil
	}
	if o.Form == StaticPod {
		p.owner = &owner{podID, podID}
		return nil
	}
	p.owner, err = lookUp(o.User)
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown || err == nil {
		return nil
	}
	return fmt.Errorf("look up --user %s: %w", o.User, err)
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

func numeric(text string) bool {
	_, err := strconv.ParseUint(text, 10, 32)
	return err == nil
}
