package belief

import (
	"sync"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
)

// repeatWithin outlasts kube-apiserver's cache, so that a repeat can come, but
// keeps a denial in one outage from confirming one in the next.
const repeatWithin = 5 * time.Minute

// Finding is what a late denial of a standing allow amounts to.
type Finding uint8

// The findings.
const (
	Unweighed Finding = iota
	// Unproven is how an outage looks.
	Unproven
	// SingledOut is a repeat, from a webhook that has allowed another token since
	// the first.
	SingledOut
	// Confirmed is that, with no doubt cast on another standing allow in between.
	Confirmed
)

// Witness tells a webhook that is slow to deny one revoked token from one that
// denies everyone slowly. Its zero value is ready.
type Witness struct {
	mu sync.Mutex
	// total counts the allows of all replicas.
	total  uint64
	lastAt time.Time
	allows map[string]Allows
	// doubts counts late denials of standing allows.
	doubts uint64
}

// maxReplicas bounds the records that are kept while addresses come and go.
const maxReplicas = 256

// Allows is one replica's record of allows at one moment. Evidence belongs to the
// replica: a healthy one's allows must not confirm a sick one's false denial.
type Allows struct {
	// total is the webhook's as of this replica's last allow.
	total uint64
	// last is the token allowed last; beforeLast is the total as of the last
	// allow of any other.
	last       cache.Key
	beforeLast uint64
}

// asOfOther is the total as of the last allow of a token other than this one.
func (a Allows) asOfOther(token cache.Key) uint64 {
	if token == a.last {
		return a.beforeLast
	}
	return a.total
}

// Allowed records an allow.
func (w *Witness) Allowed(replica string, token cache.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.allows == nil || len(w.allows) > maxReplicas {
		w.allows = map[string]Allows{}
	}
	w.total, w.lastAt = w.total+1, time.Now()
	w.allows[replica] = Allows{total: w.total, last: token, beforeLast: w.allows[replica].asOfOther(token)}
}

// AllowedSince reports whether any replica has allowed any token since then.
func (w *Witness) AllowedSince(then time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lastAt.After(then)
}

// Allows returns the record so far.
func (w *Witness) Allows(replica string) Allows {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.allows[replica]
}

// Weigh records a late denial of a standing allow, and returns the allow's new
// mark. Only the denying replica's allows from before the call was sent count: a call that stalled in
// an outage ends in a denial even after the outage is over.
func (w *Witness) Weigh(token cache.Key, mark cache.Suspicion, whenSent Allows) (Finding, cache.Suspicion) {
	w.mu.Lock()
	defer w.mu.Unlock()
	others := whenSent.asOfOther(token)
	if mark.Doubts == 0 {
		mark.FirstAllows = w.total
	}
	if mark.Doubts == 0 || mark.Doubts != w.doubts || time.Since(mark.At) > repeatWithin {
		mark.Allows = w.total
	}
	w.doubts++
	mark.Doubts, mark.At, mark.SingledOut = w.doubts, time.Now(), others > mark.FirstAllows
	switch {
	case others > mark.Allows:
		return Confirmed, mark
	case mark.SingledOut:
		return SingledOut, mark
	default:
		return Unproven, mark
	}
}
