package callers

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/status"
)

// record is how the webhook has lately treated tokens.
type record struct {
	// These bound the latest run of failures and sheds with under a minute between them.
	firstFailure, lastFailure time.Time
	denied                    ring
	// overturned counts the tokens that it denied and then allowed, until a minute passes without one.
	overturned   int
	overturnedAt time.Time
}

func (r *record) note(one status.Tally, token uint64, now time.Time) {
	if one.Failed+one.Shed > 0 {
		if now.Sub(r.lastFailure) > spans*span {
			r.firstFailure = now
		}
		r.lastFailure = now
	}
	switch {
	case one.Denied > 0:
		r.denied.add(token)
	case one.Passed > 0:
		if i := slices.Index(r.denied, token); i >= 0 {
			r.denied = slices.Delete(r.denied, i, i+1)
			r.overturned, r.overturnedAt = r.overturnedLately(now)+1, now
		}
	}
}

func (r *record) overturnedLately(now time.Time) int {
	if now.Sub(r.overturnedAt) > spans*span {
		return 0
	}
	return r.overturned
}
