package family

import (
	"hash/maphash"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/review"
)

// Passes reports whether most of the recent tokens of this token's family were allowed.
func (t *Tracker) Passes(token review.Token, claims review.Claims) bool {
	key, now := maphash.Comparable(t.seed, Of(token, claims)), time.Now()

	t.mu.Lock()
	defer t.mu.Unlock()
	recent, ok := t.families.Peek(key)
	lead := 0
	for i := 0; ok && i < len(*recent); i++ {
		if v := (*recent)[i]; now.Sub(v.at) < memory && v.allowed {
			lead++
		} else if now.Sub(v.at) < memory {
			lead--
		}
	}
	return lead > 0
}
