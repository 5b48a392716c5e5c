package store

import (
	"maps"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/review"
)

const (
	// A piece holds about this many bytes. One allow that is larger stays at home.
	pieceBytes = 1 << 20
	nameBytes  = 160
	// maxOutlived bounds Allow.Outlived. What is left out can only cost the allow.
	maxOutlived = 16
)

// Cursor is how much of one store another has taken. The zero value is nothing.
type Cursor struct {
	// Run is the store's at the time. Under another, the rest means nothing.
	Run        uint64           `json:"run"`
	Tombstones uint64           `json:"tombstones"`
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
}

// Disagreements returns the webhooks that are not the same in both, in order.
func (p Profile) Disagreements(other Profile) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(p.Upstreams)), maps.Keys(other.Upstreams))
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(name string) bool { return p.Upstreams[name] == other.Upstreams[name] })
}

// ProfileOf returns the profile of a store with these settings, less its Run.
func ProfileOf(settings map[string]Settings) Profile {
	p := Profile{Upstreams: map[string]string{}}
	for name, w := range settings {
		p.Upstreams[name] = w.Upstream
	}
	return p
}

// Profile returns the store's profile, and the longest that any of its allows is good for.
func (s *Store) Profile() (Profile, time.Duration) {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return s.profile(), s.longestLife()
}

func (s *Store) profile() Profile {
	p := ProfileOf(s.settings)
	p.Run = s.run
	return p
}

// Allow is an allow on its way between peers.
type Allow struct {
	Webhook string
	Kind    review.Kind
	cache.Record
	// Outlived are tombstones of its subject that the sender knows to be older than it.
	Outlived []cache.TombstoneID
}

// Piece is the next part of what one store holds and another lacks.
type Piece struct {
	From Profile
	// Secrets are those that the rest lies under.
	Secrets    []cache.Secret
	Tombstones []cache.Tombstone
	Allows     []Allow
	// Canaries holds, by webhook, the canary that has passed there.
	Canaries map[string]cache.Key
	Next     Cursor
	// Tombstones come first: there are no allows until MoreTombstones is false.
	MoreTombstones, MoreAllows bool
}

// Offer returns what follows a cursor, for a peer with the given profile. With
// ownOnly it leaves out the allows that this process was not given itself.
func (s *Store) Offer(to Profile, after Cursor, ownOnly bool) Piece {
	l := s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if after.Run != s.run {
		after, ownOnly = Cursor{}, false
	}
	piece := Piece{From: s.profile(), Next: Cursor{Run: s.run, Tombstones: l.tombstones.Last(), Allows: map[string]Place{}}}
	piece.Canaries = map[string]cache.Key{}
	room, used := pieceBytes, map[cache.SecretID]bool{}
	for serial, t := range l.tombstones.Since(after.Tombstones) {
		if room <= 0 {
			piece.Next.Tombstones, piece.MoreTombstones = serial-1, true
			break
		}
		piece.Tombstones, room = append(piece.Tombstones, *t), room-nameBytes*(1+len(t.Names))
		for _, name := range t.Names {
			used[name.Under] = true
		}
	}
	now := time.Now()
	for _, name := range slices.Sorted(maps.Keys(s.webhooks)) {
		if to.Upstreams[name] != s.settings[name].Upstream {
			continue
		}
		if canary, ok := s.webhooks[name].provenCanary(); ok {
			piece.Canaries[name] = canary
		}
		take := func(kind review.Kind, from uint64) uint64 {
			page := s.webhooks[name].Cache(kind).Since(from, ownOnly, room, now)
			room, piece.MoreAllows = room-page.Bytes, piece.MoreAllows || page.More
			for _, r := range page.Records {
				if about := l.tombstones.About(r.Mark); len(r.Body) <= pieceBytes {
					piece.Allows = append(piece.Allows, Allow{name, kind, r, cache.IDs(about[max(0, len(about)-maxOutlived):])})
					used[r.Owner.Under] = true
				}
			}
			return page.Next
		}
		piece.Next.Allows[name] = Place{take(review.TokenReview, after.Allows[name].Tokens), take(review.AccessReview, after.Allows[name].Access)}
	}
	for _, secret := range l.secrets() {
		if used[secret.id] {
			piece.Secrets = append(piece.Secrets, secret.Secret)
		}
	}
	return piece
}

// Accept is the only way in for a peer's word. The piece's times must be on this
// process's clock: no later than the truth for an allow, no earlier for a tombstone.
// SaveAccepted is due after it.
func (s *Store) Accept(piece Piece) Effects {
	l := s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	offered, now, life := keyringOf(piece.Secrets), time.Now(), s.longestLife()
	var news cache.Tombstones
	for _, t := range piece.Tombstones {
		if l.tombstones.Has(t.ID) || now.Sub(t.At) > life+grace {
			continue
		}
		if !t.Covers(l.secrets()[0].id) && !slices.ContainsFunc(t.Names, func(n cache.Name) bool { return l.learn(offered, n.Under) }) {
			t.Names, t.Purge = nil, true // it could be about anyone
		}
		news.Add(t)
	}
	effects := s.apply(&news)
	for name, w := range s.webhooks {
		if piece.From.Upstreams[name] == s.settings[name].Upstream {
			if canary, ok := piece.Canaries[name]; ok {
				w.passedAtPeer(canary)
			}
			s.acceptAllows(name, piece.Allows, offered, now)
		}
	}
	if l.tombstones.Len() > maxTombstones {
		s.tidy()
	}
	return effects
}

// acceptAllows takes those of one webhook. The lock is held.
func (s *Store) acceptAllows(webhook string, allows []Allow, offered keyring, now time.Time) {
	l := s.ledger
	var overtaken cache.Tombstones
	for _, allow := range allows {
		if allow.Webhook != webhook || l.tombstones.End(allow.Mark, allow.Outlived) || !l.learn(offered, allow.Owner.Under) {
			continue
		}
		denied := s.webhooks[webhook].Cache(allow.Kind).Learn(allow.Record, now)
		// Had the allow come first, the denial would have left a tombstone, so it leaves
		// one now. Not so where that needs the canary, which is not asked about strangers.
		if !denied.IsZero() && (allow.Kind == review.AccessReview || !s.settings[webhook].HasCanary) {
			overtaken.Add(cache.Tombstone{ID: cache.TombstoneID(randomID()), At: denied, Names: []cache.Name{{Under: allow.Owner.Under, Key: allow.Key}}})
		}
	}
	s.apply(&overtaken)
}
