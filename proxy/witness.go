package proxy

import (
	"sync"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/cache"
)

// witness tells a webhook that is slow to deny one revoked token from one that
// denies everyone slowly.
type witness struct {
	mu     sync.Mutex
	allows allowCount
	// doubts counts late denials of standing allows.
	doubts uint64
}

type allowCount struct {
	total uint64
	// last is the token allowed last; beforeLast is the total as of the last
	// allow of any other.
	last       cache.Key
	beforeLast uint64
}

// asOfOther is the total as of the last allow of a token other than this one.
func (c allowCount) asOfOther(token cache.Key) uint64 {
	if token == c.last {
		return c.beforeLast
	}
	return c.total
}

func (w *witness) allowed(token cache.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.allows = allowCount{total: w.allows.total + 1, last: token, beforeLast: w.allows.asOfOther(token)}
}

func (w *witness) count() allowCount {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.allows
}

// repeatWithin outlasts kube-apiserver's cache, so that a repeat can come, but
// keeps a denial in one outage from confirming one in the next.
const repeatWithin = 5 * time.Minute

// finding is what a late denial of a standing allow amounts to.
type finding uint8

const (
	// unproven is how an outage looks.
	unproven finding = iota
	// singledOut is a repeat, from a webhook that has allowed another token since
	// the first.
	singledOut
	// confirmed is that, with no doubt cast on another standing allow in between.
	confirmed
)

// weigh records a late denial of a standing allow. Only allows from before the
// repeat was sent count: a call that stalled in an outage ends in a denial even
// after the outage is over.
func (w *witness) weigh(store *cache.Cache, o origin) finding {
	w.mu.Lock()
	defer w.mu.Unlock()
	mark, others := store.Suspicion(o.Key), o.allows.asOfOther(o.Owner.Token)
	if mark.Doubts == 0 {
		mark.FirstAllows = w.allows.total
	}
	if mark.Doubts == 0 || mark.Doubts != w.doubts || time.Since(mark.At) > repeatWithin {
		mark.Allows = w.allows.total
	}
	w.doubts++
	mark.Doubts, mark.At, mark.SingledOut = w.doubts, time.Now(), others > mark.FirstAllows
	store.Suspect(o.Key, mark)
	switch {
	case others > mark.Allows:
		return confirmed
	case mark.SingledOut:
		return singledOut
	default:
		return unproven
	}
}
