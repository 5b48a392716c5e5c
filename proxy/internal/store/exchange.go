package store

import (
	"maps"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/review"
)

const (
	// A piece holds about this many bytes. One allow that is larger stays at home.
	pieceBytes = 1 << 20
	nameBytes  = 160
	allowBytes = 512
	// maxOutlived bounds Allow.Outlived. What is left out can only cost the allow.
	maxOutlived = 16
)

// Cursor is how much of one store another has taken. The zero value is nothing.
type Cursor struct {
	// Run is the store's at the time. Under another, the rest means nothing.
	Run        uint64           `json:"run"`
	Tombstones uint64           `json:"tombstones"`
	Denials    uint64           `json:"denials,omitzero"`
	Allows     map[string]Place `json:"allows"`
}

// Place is a Cursor's part for one webhook.
type Place struct {
	Tokens uint64 `json:"tokens"`
	Access uint64 `json:"access"`
}

// Profile is what peers must know of each other to share allows.
type Profile struct {
	// Run changes with each start, and with each reload that changes Upstreams.
	Run uint64 `json:"run"`
	// Upstreams holds each webhook's Settings.Upstream.
	Upstreams map[string]string `json:"upstreams"`
	// Config is the fingerprint. An older release has none, and takes no passing denials.
	Config string `json:"config,omitzero"`
	// Life is the longest that any of its allows is good for.
	Life time.Duration `json:"life,omitzero"`
}

func (p Profile) has(upstream string) bool {
	return slices.Contains(slices.Collect(maps.Values(p.Upstreams)), upstream)
}

// Disagreements returns, in order, the webhooks of either that the other lacks.
func (p Profile) Disagreements(other Profile) (names []string) {
	for _, pair := range [...][2]Profile{{p, other}, {other, p}} {
		for name, upstream := range pair[0].Upstreams {
			if !pair[1].has(upstream) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Profile returns the store's.
func (s *Store) Profile() Profile { return locked(s, s.profile) }

func (s *Store) profile() Profile {
	p := Profile{Run: s.run, Upstreams: map[string]string{}, Config: s.fingerprint, Life: s.life()}
	for name, w := range s.webhooks {
		p.Upstreams[name] = w.settings.Upstream
	}
	return p
}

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
	if after.Run != s.run {
		after, ownOnly = Cursor{}, false
	}
	o := offer{room: pieceBytes, used: map[cache.SecretID]bool{}}
	o.From, o.Next, o.Canaries = s.profile(), Cursor{Run: s.run, Allows: map[string]Place{}}, map[string]cache.Key{}
	o.Tombstones, o.Next.Tombstones = o.takeTombstones(&s.kept, after.Tombstones)
	if to.Config != "" {
		o.Denials, o.Next.Denials = o.takeTombstones(&s.passing, after.Denials)
	}
	for name, w := range s.webhooks {
		if !to.has(w.settings.Upstream) {
			continue
		}
		if canary, ok := w.provenCanary(); ok {
			o.Canaries[name] = canary
		}
		from := after.Allows[name]
		o.Next.Allows[name] = Place{o.takeAllows(w, review.TokenReview, from.Tokens, ownOnly), o.takeAllows(w, review.AccessReview, from.Access, ownOnly)}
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

func (o *offer) takeAllows(w *Webhook, kind review.Kind, after uint64, ownOnly bool) (next uint64) {
	s, c, now := w.store, w.cache(kind), time.Now()
	for serial, a := range c.Since(after) {
		if o.room <= 0 {
			o.MoreAllows = true
			break
		}
		after, o.room = serial, o.room-nameBytes // passing one over holds the lock too
		r, usable := s.export(c, a, now)
		if !usable || ownOnly && a.Origin != cache.FromProcess {
			continue
		}
		allow := Allow{
			Webhook: w.name, Access: kind == review.AccessReview, Under: r.Under, Keys: [3 * keySize]byte(slices.Concat(r.Key[:], r.Token[:], r.User[:])),
			Status: r.Status, Body: []byte(r.Body), Age: now.Sub(r.Sent), Left: r.StaleUntil.Sub(now), Unsure: r.Unsure,
		}
		if !r.Expiry.IsZero() {
			allow.Expires = new(min(r.Expiry.Sub(now), farOff))
		}
		for t := range s.kept.About(0, ownKeys(r.Mark)...) {
			if len(allow.Outlived) < maxOutlived {
				allow.Outlived = append(allow.Outlived, t.ID)
			}
		}
		if len(r.Body) <= pieceBytes && !allow.invalid() {
			o.Allows, o.room, o.used[r.Under] = append(o.Allows, allow), o.room-allowBytes-len(r.Body), true
		}
	}
	return after
}
