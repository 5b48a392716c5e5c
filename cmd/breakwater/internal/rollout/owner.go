package rollout

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
)

// podID is the user and group of the image and the static pod.
const podID = 65532

type owner struct{ uid, gid int }

// findOwner returns nil if we may not give files away, or their user does not exist yet.
func findOwner(o Options) (*owner, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	if o.Form == StaticPod {
		return &owner{podID, podID}, nil
	}
	account, err := user.Lookup(o.User)
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look up --user %s: %w", o.User, err)
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &owner{uid, gid}, errors.Join(uidErr, gidErr)
}
