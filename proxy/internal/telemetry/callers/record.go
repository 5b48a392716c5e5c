package callers

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status"
)

// record is how the webhook has lately treated tokens that there is reason to think good.
type record struct {
	// lastVerdict is its latest on any token. lastMiss is when a token of a family
	// that has passed last went without one.
	lastVerdict, lastMiss time.Time
	// These bound the latest run of failures and sheds with under a minute between them.
	firstFailure, lastFailure time.Time
	denied                    ring
	// overturned counts the tokens that it denied and then allowed, until a minute passes without one.
	overturned   int
	overturnedAt time.Time
}

func (r *record) note(e *event.Request, one status.Tally, token uint64, familyPassed bool, now time.Time) {
	if one.Failed+one.Shed > 0 {
		if now.Sub(r.lastFailure) > spans*span {
			r.firstFailure = now
		}
		r.lastFailure = now
	}
	switch {
	case one.Denied > 0:
		r.lastVerdict = now
		r.denied.add(token)
	case one.Passed > 0:
		r.lastVerdict = now
		if i := slices.Index(r.denied, token); i >= 0 {
			r.denied = slices.Delete(r.denied, i, i+1)
			r.overturned, r.overturnedAt = r.overturnedLately(now)+1, now
		}
	case familyPassed && one.Refused == 0 && e.Cause != event.Refreshing:
		r.lastMiss = now
	}
}

func (r *record) overturnedLately(now time.Time) int {
	if now.Sub(r.overturnedAt) > spans*span {
		return 0
	}
	return r.overturned
}

// silence is for how long good tokens have been asked about, with no verdict on any token.
func (r *record) silence() time.Duration { return max(0, r.lastMiss.Sub(r.lastVerdict)) }
