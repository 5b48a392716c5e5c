package verdicts

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

const (
	// grace is how long a tombstone outlasts every allow here, for the sake of a
	// peer whose lifetimes are longer or have been raised.
	grace         = 24 * time.Hour
	maxTombstones = 100_000
)

// Subject says whose verdicts to purge. Exactly one field is set.
type Subject struct {
	User  string
	Token review.Token
	All   bool
}

// Purge drops verdicts from every cache and from the state file. Calls under way
// may not store their answers. An error means that the verdicts are gone from
// memory, but a restart could bring them back.
func (s *Store) Purge(subject Subject) (allows, denials int, err error) {
	s.ledger.mu.Lock()
	var names []cache.Name
	if domain, text := subject.hashed(); !subject.All {
		for _, secret := range s.ledger.secrets() {
			names = append(names, cache.Name{Under: secret.id, Key: secret.Sum(domain, nil, text)})
		}
	}
	owns := func(m cache.Mark) bool {
		return subject.All || slices.ContainsFunc(names, func(n cache.Name) bool { return n.Key == m.Owner.User || n.Key == m.Owner.Token })
	}
	s.eachCache(func(c *cache.Cache) {
		a, d := c.Purge(owns)
		allows, denials = allows+a, denials+d
	})
	s.ledger.bury(true, names...)
	s.ledger.mu.Unlock()
	return allows, denials, s.SavePurge()
}

func (s Subject) hashed() (cache.Domain, string) {
	if s.User != "" {
		return cache.OfUser, s.User
	}
	return cache.OfToken, s.Token.Reveal()
}

// apply adds tombstones and ends the allows that they are about. It returns how
// many that was. The lock is held.
func (s *Store) apply(news *cache.Tombstones) (ended int) {
	sweep := false
	for _, t := range news.Since(0) {
		s.ledger.tombstones.Add(*t)
		if t.Purge {
			sweep = true
			continue
		}
		for _, name := range t.Names {
			s.eachCache(func(c *cache.Cache) {
				if allow, ok := c.Held(name.Key); ok && t.Ends(allow.Mark) {
					c.Revoke(name.Key)
					ended++
				}
			})
		}
	}
	if sweep {
		s.eachCache(func(c *cache.Cache) {
			allows, _ := c.Purge(func(m cache.Mark) bool { return news.End(m, nil) })
			ended += allows
		})
	}
	s.doubt(news)
	return ended
}

// doubt withholds the allows that a tombstone under another secret may be about.
func (s *Store) doubt(tombstones *cache.Tombstones) {
	today := s.ledger.secrets()[0].id
	var latest time.Time
	for _, t := range tombstones.Since(0) {
		if !t.Covers(today) && t.At.After(latest) {
			latest = t.At
		}
	}
	if !latest.IsZero() {
		s.eachCache(func(c *cache.Cache) { c.Doubt(latest) })
	}
}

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
