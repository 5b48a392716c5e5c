package store

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/internal/store/state"
	"github.com/breakwater/breakwater/proxy/match"
	"github.com/breakwater/breakwater/proxy/review"
)

const (
	// grace is how long a kept tombstone outlasts every allow, for the sake of a peer
	// whose lifetimes have been raised unheard.
	grace = 24 * time.Hour
	// Each of these costs a few hundred bytes.
	maxKept    = 100_000
	maxPassing = 32_000
)

// tombstones is the store's part that ends allows. Its three sets share one sequence.
type tombstones struct {
	serial uint64
	// unchecked are strangers' denials for which the canary has yet to vouch. They
	// end only the allows of this process's calls under way.
	kept, passing, unchecked ledger.Set
	// forgotten is the time of the latest passing or unchecked one that had to make room.
	forgotten time.Time
	// unnamed is the serial number of the latest change that a hit's own keys cannot show.
	unnamed uint64
}

func (t *tombstones) nextSerial() uint64 {
	t.serial++
	return t.serial
}

// ended is the one test that every allow passes on its way out. With no bearer it goes by
// the allow's own keys.
func (s *Store) ended(m cache.Mark, b *bearer) bool {
	return s.endedBy(m, b, nil) != nil || b != nil && s.wasRefused(m, b)
}

// endedBy passes over outlived, which a peer knows to be older than the allow.
func (s *Store) endedBy(m cache.Mark, b *bearer, outlived []ledger.ID) *ledger.Tombstone {
	for t := range s.kept.About(m.Met, ownKeys(m)...) {
		if t.Follows(m) && !slices.Contains(outlived, t.ID) {
			return t
		}
	}
	others := b.keys()
	for t := range s.kept.About(m.Vetted, others...) {
		if t.Follows(m) && !t.Mentions(m) {
			return t
		}
	}
	for t := range s.passing.About(m.Vetted, append(others, m.Token)...) {
		if t.Follows(m) {
			return t
		}
	}
	return nil
}

// ownKeys begins with the one that stands for everyone.
func ownKeys(m cache.Mark) []cache.Key {
	if m.Token == (cache.Key{}) { // an older release's access allow
		return []cache.Key{{}, m.Key, m.User}
	}
	return []cache.Key{{}, m.Key, m.User, m.Token}
}

// wasRefused reports whether a refuse rule that has since been lifted was about a token's allow.
func (s *Store) wasRefused(m cache.Mark, b *bearer) bool {
	for r, lifted := range s.refusals {
		if m.Sent.Before(lifted) && b.review.Kind == review.TokenReview && refuses(r, b.question.Path, b.user, b.review.Token, b.claims) {
			return true
		}
	}
	return false
}

// refuses goes by the review's path, since its webhook's may have changed.
func refuses(r state.Rule, path, user string, token review.Token, claims review.Claims) bool {
	return match.Path(r.Path, path) && (r.User != "" && r.User == user || match.Rule(r.RefuseRule, token, claims))
}

// sift drops a held allow if it has ended, and otherwise notes what it has met.
func (s *Store) sift(c *cache.Cache, a *cache.Allow, b *bearer) (stands bool) {
	if b == nil && a.Met >= s.kept.Last() {
		return true
	}
	if s.ended(c.Mark(a), b) {
		c.Drop(a.Key)
		return false
	}
	a.Met = s.serial
	if b != nil {
		a.Vetted = s.serial
	}
	return true
}

// siftDenied returns the allow under a key if a denial has just ended it, and drops it.
func (s *Store) siftDenied(c *cache.Cache, key cache.Key) (allow cache.Entry, dropped bool) {
	a := c.Allow(key)
	if a == nil {
		return allow, false
	}
	stands := s.sift(c, a, nil)
	if !stands {
		c.Revoked()
	}
	return c.Entry(a, time.Now()), !stands
}

// export returns an allow for a peer or the state file, if it stands and is good for stale use.
func (s *Store) export(c *cache.Cache, a *cache.Allow, now time.Time) (cache.Record, bool) {
	stands := s.sift(c, a, nil)
	return c.Record(a, now), stands && c.IsStale(a, now)
}

// bury keeps a new tombstone. secure is due after it.
func (s *Store) bury(t ledger.Tombstone) *ledger.Tombstone {
	t.ID = ledger.ID(rand.Uint64())
	s.keep(&t)
	return &t
}

func (s *Store) keep(t *ledger.Tombstone) { s.add(&s.kept, t) }

func (s *Store) add(set *ledger.Set, t *ledger.Tombstone) {
	t.Serial = s.nextSerial()
	set.Add(t)
	if t.AnyCase || !t.Covers(s.secrets()[0].id) {
		s.unnamed = t.Serial
	}
}

// deny takes a believed denial.
func (s *Store) deny(denial ledger.Tombstone) {
	if s.holdsAny(denial.Names) {
		s.keepDenial(denial)
	} else {
		s.pass(&s.passing, denial)
	}
}

func (s *Store) holdsAny(bearers []ledger.Name) bool {
	return slices.ContainsFunc(bearers, func(n ledger.Name) bool { return s.shared.Holds(n.Key) })
}

// keepDenial keeps a denial that has found an allow. The review has a tombstone of its
// own, since older releases look for nothing else.
func (s *Store) keepDenial(denial ledger.Tombstone) {
	for _, names := range [...][]ledger.Name{denial.Names, denial.Review} {
		if len(names) > 0 {
			s.bury(ledger.Tombstone{At: denial.At, Dated: denial.Dated, Names: names})
		}
	}
}

// pass adds a denial that has found no allow to one of the two sets for those.
func (s *Store) pass(set *ledger.Set, denial ledger.Tombstone) {
	denial.ID, denial.Dated = ledger.ID(rand.Uint64()), true
	s.add(set, &denial)
	s.forgotten = later(s.forgotten, set.Forget(maxPassing, time.Time{}))
}
