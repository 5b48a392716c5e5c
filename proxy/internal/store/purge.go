package store

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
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
	return allows, denials, s.save(true)
}

func (s Subject) hashed() (cache.Domain, string) {
	if s.User != "" {
		return cache.OfUser, s.User
	}
	return cache.OfToken, s.Token.Reveal()
}

// Effects are what some tombstones did here.
type Effects struct {
	Purges      []event.Purge
	Revocations []Revocation
}

// Revocation is an allow that a peer's denial has ended.
type Revocation struct {
	Webhook string
	event.Revocation
}

// apply adds tombstones, and ends the allows that they are about. The lock is held.
func (s *Store) apply(news *cache.Tombstones) (effects Effects) {
	purges := map[*cache.Tombstone]int{}
	for _, t := range news.Since(0) {
		if s.ledger.tombstones.Add(*t); t.Purge {
			purges[t], effects.Purges = len(effects.Purges), append(effects.Purges, event.Purge{All: len(t.Names) == 0})
		} else {
			effects.Revocations = append(effects.Revocations, s.revoke(t)...)
		}
	}
	if len(purges) > 0 {
		s.file.accepted.Add(1)
		purged := func(m cache.Mark) bool {
			for _, t := range news.About(m) {
				if i, ok := purges[t]; ok && t.Ends(m) {
					if m.Denial {
						effects.Purges[i].Denials++
					} else {
						effects.Purges[i].Allows++
					}
					return true
				}
			}
			return false
		}
		s.eachCache(func(c *cache.Cache) { c.Purge(purged) })
	}
	s.doubt(news)
	return effects
}

// revoke needs no walk through the caches, since a denial names its review.
func (s *Store) revoke(denial *cache.Tombstone) (ended []Revocation) {
	for webhook, w := range s.webhooks {
		for _, kind := range [...]review.Kind{review.TokenReview, review.AccessReview} {
			for _, name := range denial.Names {
				if held, ok := w.Cache(kind).Held(name.Key); ok && denial.Ends(held.Mark) {
					allow, _ := w.Cache(kind).Revoke(name.Key)
					user := allow.Answer.Username(review.NewToken(review.Token{}.String()))
					ended = append(ended, Revocation{webhook, event.Revocation{Kind: kind, User: user, Age: allow.Age, Origin: allow.Origin, ByPeer: true}})
				}
			}
		}
	}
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
