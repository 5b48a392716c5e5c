package store

import (
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/internal/store/state"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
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

// endings is the one test that every allow passes on its way out. It returns the tombstones
// that end it, the kept ones first. aliases are its other names, if its review is in hand.
func (s *Store) endings(m cache.Mark, aliases ...cache.Key) []*ledger.Tombstone {
	keys, after := append(ownKeys(m), aliases...), m.Met
	if len(aliases) > 0 {
		after = m.Vetted
	}
	return slices.DeleteFunc(append(s.kept.About(after, keys...), s.passing.About(after, keys...)...), func(t *ledger.Tombstone) bool {
		return !t.Follows(m) || t.Serial <= m.Met && t.Mentions(m)
	})
}

// ownKeys begins with the one that stands for everyone.
func ownKeys(m cache.Mark) []cache.Key {
	if m.Token == (cache.Key{}) { // an older release's access allow
		return []cache.Key{{}, m.Key, m.User}
	}
	return []cache.Key{{}, m.Key, m.User, m.Token}
}

// sift drops a held allow that has ended by its own keys, and returns what ended it.
// Otherwise it notes what the allow has met.
func (s *Store) sift(c *cache.Cache, a *cache.Allow) (ending *ledger.Tombstone) {
	if a.Met >= s.kept.Last() {
		return nil
	}
	if endings := s.endings(c.Mark(a)); len(endings) > 0 {
		c.Drop(a.Key)
		return endings[0]
	}
	a.Met = s.serial
	return nil
}

// ended is the whole test of an allow whose review is in hand: by every name, and
// by the refuse rules that have been lifted since its call was sent.
func (i *Inquiry) ended(m cache.Mark, user string) bool {
	for rule, lifted := range i.store.refusals {
		if m.Sent.Before(lifted) && i.review.Kind == review.TokenReview && refuses(rule, i.question.Path, user, i.review.Token, i.claims) {
			return true
		}
	}
	aliases := keysOf(i.reviews, i.bearers, i.ring.names(cache.OfUser, user), i.ring.names(cache.OfAnyCase, foldCase(user)))
	return len(i.store.endings(m, aliases...)) > 0
}

// refuses goes by the review's path, since its webhook's may have changed.
func refuses(r state.Rule, path, user string, token review.Token, claims review.Claims) bool {
	return match.Path(r.Path, path) && (r.User != "" && r.User == user || match.Rule(r.RefuseRule, token, claims))
}

func (s *Store) nextSerial() uint64 {
	s.serial++
	return s.serial
}

// add is the one way in for a tombstone. secure is due after one that is kept.
func (s *Store) add(set *ledger.Set, t ledger.Tombstone) *ledger.Tombstone {
	if t.ID == 0 {
		t.ID = ledger.ID(rand.Uint64())
	}
	t.Serial = s.nextSerial()
	set.Add(&t)
	if t.AnyCase || !t.Covers(s.secrets()[0].id) {
		s.unnamed = t.Serial
	}
	return &t
}

// pass adds a denial that has found no allow to one of the two sets for those.
func (s *Store) pass(set *ledger.Set, denial ledger.Tombstone) {
	denial.Dated = true
	s.add(set, denial)
	s.forgotten = later(s.forgotten, set.Forget(maxPassing, time.Time{}))
}

// deny takes a believed denial, and keeps it if it has found an allow or may find one. The
// review then has a tombstone of its own, since older releases look for nothing else.
func (s *Store) deny(denial ledger.Tombstone, found bool) {
	if !found && !s.holdsAny(denial.Names) {
		s.pass(&s.passing, denial)
		return
	}
	for _, names := range [...][]ledger.Name{denial.Names, denial.Review} {
		if len(names) > 0 {
			s.add(&s.kept, ledger.Tombstone{At: denial.At, Dated: denial.Dated, Names: names})
		}
	}
}

func (s *Store) holdsAny(bearers []ledger.Name) bool {
	return slices.ContainsFunc(bearers, func(n ledger.Name) bool { return s.shared.Holds(n.Key) })
}

// revoke drops the allow under a key if a denial has just ended it.
func (w *Webhook) revoke(r review.Review, key cache.Key, byPeer bool) {
	c := w.cache(r.Kind)
	if a := c.Allow(key); a != nil {
		ending := w.store.sift(c, a)
		if ending != nil {
			c.Revoked()
			w.audit(r, c.Entry(a), byPeer)
		}
	}
}

func (w *Webhook) audit(r review.Review, allow cache.Entry, byPeer bool) {
	w.store.audit.Revocation(w.name, event.Revocation{Kind: r.Kind, User: r.UserIn(allow.Answer), Age: allow.Age, Origin: allow.Origin, ByPeer: byPeer})
}

// fold makes room among the kept tombstones. One that ends every allow as old as they
// are takes the place of the older half, since a peer's allows may last longer than ours.
func (s *Store) fold() {
	s.kept.Compact()
	if s.kept.Len() <= maxKept {
		return
	}
	latest := s.kept.Forget(maxKept/2, time.Time{})
	s.add(&s.kept, ledger.Tombstone{At: latest, Purge: true, Dated: true})
	if time.Since(latest) < s.longest {
		s.log.Warn("too many revocations to remember; dropped every allow that is older than the first half of them")
	}
}

// membership is a user and their groups. A name that holds its token is told from
// others by that token's key.
func membership(allow review.Answer, owner cache.Owner) review.Identity {
	return allow.Identity(review.NewToken(hex.EncodeToString(owner.Token[:])))
}

// compareGroups sets an allow beside the latest token's that is known of its user. Each
// group that only the older of the two holds gets a tombstone.
func (s *Store) compareGroups(c *cache.Cache, r cache.Record) {
	newest := c.Newest(r.User)
	if newest == nil || string(newest.Answer().Body) == r.Body {
		return
	}
	older, at := membership(newest.Answer(), newest.Owner), r.Sent
	newer := membership(review.Answer{Verdict: review.Allow, Reply: review.Reply{Body: []byte(r.Body)}}, r.Owner)
	if sent := c.Mark(newest).Sent; sent.After(r.Sent) {
		older, newer, at = newer, older, sent
	}
	slices.Sort(newer.Groups)
	for _, group := range older.Groups {
		if _, kept := slices.BinarySearch(newer.Groups, group); !kept && !s.lostSince(at, older.Username, group) {
			s.add(&s.kept, ledger.Tombstone{At: at, Dated: true, Names: s.secrets().names(cache.OfGroup, older.Username, group)})
		}
	}
}

func (s *Store) lostSince(then time.Time, user, group string) bool {
	losses := s.kept.About(0, keysOf(s.secrets().names(cache.OfGroup, user, group))...)
	return slices.ContainsFunc(losses, func(t *ledger.Tombstone) bool { return !t.At.Before(then) })
}

// lostGroup returns a group of an allow that a newer answer about its user lacks, or "".
func (s *Store) lostGroup(c *cache.Cache, a *cache.Allow) string {
	if s.kept.Len() == 0 {
		return ""
	}
	who, sent := membership(a.Answer(), a.Owner), c.Mark(a).Sent
	for _, group := range who.Groups {
		if s.lostSince(sent, who.Username, group) {
			return group
		}
	}
	return ""
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
