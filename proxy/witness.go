package proxy

import (
	"sync"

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

// confirms records a late denial of a standing allow. It is believed if it is a
// repeat, and in between the webhook allowed another token and cast doubt on no
// other standing allow. That allow must precede the sending of the repeat: a call
// that stalled in an outage ends in a denial even after the outage is over.
func (w *witness) confirms(store *cache.Cache, o origin) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	previous := store.Suspicion(o.Key)
	repeat := previous.Doubts != 0 && previous.Doubts == w.doubts
	w.doubts++
	if !repeat {
		previous.Allows = w.allows.total
	}
	store.Suspect(o.Key, cache.Suspicion{Allows: previous.Allows, Doubts: w.doubts})
	return repeat && o.allows.asOfOther(o.Owner.Token) > previous.Allows
}
