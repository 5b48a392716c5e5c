package store

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
)

const (
	// A piece holds about this many bytes. One allow that is larger stays at home.
	pieceBytes = 1 << 20
	nameBytes  = 160
	allowBytes = 512
	// maxOutlived bounds Allow.Outlived for each key. What is left out can only cost the allow.
	maxOutlived = 16
)

// Profile returns the store's.
func (s *Store) Profile() Profile { return locked(s, func() Profile { return s.profile }) }

// LastTombstone returns the serial number of the latest that is kept.
func (s *Store) LastTombstone() uint64 { return locked(s, s.kept.Last) }

// offer is a piece in the making.
type offer struct {
	Piece
	room int
	used map[cache.SecretID]bool
}

// Offer returns what follows a cursor, for a peer with the given profile. With
// ownOnly it leaves out the allows that this process was not given itself.
func (s *Store) Offer(to Profile, after Cursor, ownOnly bool) Piece {
	s.mu.Lock()
	defer s.mu.Unlock()
	if after.Run != s.profile.Run {
		after, ownOnly = Cursor{}, false
	}
	o := offer{room: pieceBytes, used: map[cache.SecretID]bool{}}
	o.From, o.Next, o.Canaries = s.profile, Cursor{Run: s.profile.Run, Allows: map[string]Place{}}, map[string]cache.Key{}
	o.Tombstones, o.Next.Tombstones = o.takeTombstones(&s.kept, after.Tombstones)
	if to.Config != "" {
		o.Denials, o.Next.Denials = o.takeTombstones(&s.passing, after.Denials)
	}
	for name, w := range s.webhooks {
		if !to.has(w.settings.Upstream) {
			continue
		}
		if names := w.canaryNames(); names != nil && w.passed == w.canaryID {
			o.Canaries[name] = names[0]
		}
		from := after.Allows[name]
		o.Next.Allows[name] = Place{o.takeAllows(w, w.tokens, from.Tokens, ownOnly), o.takeAllows(w, w.access, from.Access, ownOnly)}
	}
	for _, secret := range s.secrets() {
		if o.used[secret.id] {
			o.Secrets = append(o.Secrets, secret.Secret)
		}
	}
	return o.Piece
}

func (o *offer) takeTombstones(set *ledger.Set, after uint64) (taken []Tombstone, next uint64) {
	for _, t := range set.Since(after) {
		if o.room <= 0 {
			o.MoreTombstones = true
			return taken, t.Serial - 1
		}
		if !t.Heard {
			taken = append(taken, Tombstone{t.ID, min(time.Since(t.At), farOff), t.Purge, bySecret(t.Names), t.Dated, t.AnyCase, bySecret(t.Review)})
			o.room -= nameBytes * (1 + len(t.Names))
			for _, name := range t.Names {
				o.used[name.Under] = true
			}
		}
	}
	return taken, set.Last()
}

func (o *offer) takeAllows(w *Webhook, c *cache.Cache, after uint64, ownOnly bool) (next uint64) {
	for serial, a := range c.Since(after) {
		if o.room <= 0 {
			o.MoreAllows = true
			break
		}
		after, o.room = serial, o.room-nameBytes // passing one over holds the lock too
		r, usable := w.store.export(c, a)
		if !usable || ownOnly && a.Origin != cache.FromProcess {
			continue
		}
		allow := Allow{
			Webhook: w.name, Access: c == w.access, Under: r.Under, Keys: [3 * keySize]byte(slices.Concat(r.Key[:], r.Token[:], r.User[:])),
			Status: r.Status, Body: []byte(r.Body), Age: time.Since(r.Sent), Left: time.Until(r.StaleUntil), Unsure: r.Unsure,
		}
		if !r.Expiry.IsZero() {
			allow.Expires = new(min(time.Until(r.Expiry), farOff))
		}
		for _, key := range ownKeys(r.Mark) {
			outlived := w.store.kept.About(0, key)
			for _, t := range outlived[max(0, len(outlived)-maxOutlived):] {
				allow.Outlived = append(allow.Outlived, t.ID)
			}
		}
		if len(r.Body) <= pieceBytes && !allow.invalid() {
			o.Allows, o.room, o.used[r.Under] = append(o.Allows, allow), o.room-allowBytes-len(r.Body), true
		}
	}
	return after
}

// export returns an allow for a peer or the state file, if it stands and is good for stale use.
func (s *Store) export(c *cache.Cache, a *cache.Allow) (cache.Record, bool) {
	ending := s.sift(c, a)
	return c.Record(a), ending == nil && c.IsStale(a)
}
