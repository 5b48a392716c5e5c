package store

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/review"
)

// refile brings the question's allow to today's key, or drops it if a tombstone
// under any secret ends it. It reports whether there was one to look at.
func (w *Webhook) refile(q Question) bool {
	ring, now := w.ledger.secrets(), time.Now()
	names := q.names(ring, w.tokens.Imported(now) || w.access.Imported(now))
	for _, c := range w.caches() {
		held := heldUnder(c, names)
		if len(held) == 0 {
			continue
		}
		if len(held) == 1 && held[0].Key == names[0].Key && !held[0].Doubted && len(ring) == 1 && q.Name == "" {
			return false
		}
		r, err := review.Parse(q.Body)
		if err != nil {
			return false
		}
		w.ledger.mu.Lock()
		defer w.ledger.mu.Unlock()
		w.vet(c, q, r)
		return true
	}
	return false
}

// vet starts afresh, since only under the lock do secrets and tombstones hold still.
func (w *Webhook) vet(c *cache.Cache, q Question, r review.Review) {
	ring := w.ledger.secrets()
	names := q.names(ring, true)
	held := heldUnder(c, names)
	if len(held) == 0 {
		return
	}
	newest := slices.MaxFunc(held, func(a, b cache.Held) int { return a.Sent.Compare(b.Sent) })
	user, tombstones := newest.Answer.Username(r.Token), &w.ledger.tombstones
	met := cache.IDs(tombstones.About(newest.Mark))
	ended := slices.ContainsFunc(names, func(name cache.Name) bool {
		s, _ := ring.find(name.Under)
		mark := newest.Mark
		mark.Key, mark.Owner = name.Key, s.owner(r, review.Allow, user)
		return tombstones.End(mark, met)
	})
	for _, allow := range held {
		if ended || allow.Key != newest.Key {
			c.Revoke(allow.Key)
		}
	}
	c.Refile(newest.Key, names[0].Key, ring[0].owner(r, review.Allow, user))
}

func heldUnder(c *cache.Cache, names []cache.Name) (held []cache.Held) {
	for _, name := range names {
		// A release that knows of one secret only saves every allow as its own, and
		// cannot have purged the others.
		if allow, ok := c.Held(name.Key); ok && allow.Owner.Under == name.Under {
			held = append(held, allow)
		}
	}
	return held
}
