package store

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
)

const (
	// grace is how long a tombstone outlasts every allow here, for the sake of a
	// peer whose lifetimes are longer or have been raised.
	grace         = 24 * time.Hour
	maxTombstones = 100_000
)

// tidy forgets the tombstones and secrets that nothing needs. The lock is held.
func (s *Store) tidy() {
	l, life := s.ledger, s.longestLife()
	l.tombstones.Forget(func(t *cache.Tombstone) bool { return time.Since(t.At) > life+grace })
	if l.tombstones.Len() > maxTombstones {
		s.fold(life)
	}
	ring := l.secrets()
	if len(ring) == max(len(l.common), 1) {
		return
	}
	used := map[cache.SecretID]bool{ring[0].id: true}
	s.eachCache(func(c *cache.Cache) { c.Secrets(used) })
	for _, common := range l.common {
		used[common.id] = true
	}
	for _, t := range l.tombstones.Since(0) {
		for _, name := range t.Names {
			used[name.Under] = used[name.Under] || !t.Covers(ring[0].id)
		}
	}
	ring = slices.DeleteFunc(slices.Clone(ring), func(s secret) bool { return !used[s.id] })
	l.ring.Store(&ring)
}

// fold makes room by forgetting the older half of the tombstones. If they could
// still matter, one that ends every allow as old as they are takes their place.
func (s *Store) fold(life time.Duration) {
	var times []time.Time
	for _, t := range s.ledger.tombstones.Since(0) {
		times = append(times, t.At)
	}
	slices.SortFunc(times, time.Time.Compare)
	middle := times[len(times)-maxTombstones/2]
	s.ledger.tombstones.Forget(func(t *cache.Tombstone) bool { return !t.At.After(middle) })
	if time.Since(middle) < life {
		var all cache.Tombstones
		all.Add(cache.Tombstone{ID: cache.TombstoneID(randomID()), At: middle, Purge: true})
		s.apply(&all)
		s.log.Warn("too many revocations to remember; dropped every allow that is older than the first half of them")
	}
}
