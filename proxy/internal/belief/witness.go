package belief

import (
	"sync"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/cache"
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
	mu     sync.Mutex
	allows Allows
	// doubts counts late denials of standing allows.
	doubts uint64
}

// Allows is the webhook's record of allows at one moment.
type Allows struct {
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
func (w *Witness) Allowed(token cache.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.allows = Allows{total: w.allows.total + 1, last: token, beforeLast: w.allows.asOfOther(token)}
}

// Allows returns the record so far.
func (w *Witness) Allows() Allows {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.allows
}

// Weigh records a late denial of a standing allow, and returns the allow's new
// mark. Only allows from before the call was sent count: a call that stalled in
// an outage ends in a denial even after the outage is over.
func (w *Witness) Weigh(token cache.Key, mark cache.Suspicion, whenSent Allows) (Finding, cache.Suspicion) {
	w.mu.Lock()
	defer w.mu.Unlock()
	others := whenSent.asOfOther(token)
	if mark.Doubts == 0 {
		mark.FirstAllows = w.allows.total
	}
	if mark.Doubts == 0 || mark.Doubts != w.doubts || time.Since(mark.At) > repeatWithin {
		mark.Allows = w.allows.total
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
