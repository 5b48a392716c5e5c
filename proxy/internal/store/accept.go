package store

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
)

// Effects are what a peer's tombstones did here.
type Effects struct {
	Purges      []event.Purge
	Revocations []Revocation
}

// Revocation is an allow that a peer's denial has ended.
type Revocation struct {
	Webhook string
	event.Revocation
}

// Accept is the only way in for a peer's word. The piece is valid, and was made between
// the two times. Its purges are on disk when Accept returns, unless Outdated says not.
func (s *Store) Accept(piece Piece, asked, answered time.Time) (effects Effects) {
	offered := keyringOf(piece.Secrets)
	var purges []*ledger.Tombstone
	s.locked(func() {
		s.longest = max(s.longest, piece.From.Life)
		for _, news := range piece.Tombstones {
			if s.kept.Has(news.ID) || news.Age > s.longest+grace {
				continue
			}
			t := news.tombstone(answered)
			s.makeLegible(t, offered)
			s.keep(t)
			if t.Purge {
				purges = append(purges, t)
			} else {
				effects.Revocations = append(effects.Revocations, s.revoke(t.Names)...)
			}
		}
		for _, news := range piece.Denials {
			denial := news.tombstone(answered)
			denial.Heard = true
			effects.Revocations = append(effects.Revocations, s.hearDenial(*denial)...)
		}
		for name, canary := range piece.Canaries {
			if w := s.serving(piece.From.Upstreams[name]); w != nil {
				w.passedAtPeer(canary)
			}
		}
	})
	s.secure()
	if len(purges) > 0 {
		effects.Purges = s.sweep(purges)
	}
	for _, allow := range piece.Allows {
		s.acceptAllow(allow, piece.From, offered, asked)
	}
	return effects
}

// makeLegible learns a secret that the tombstone is under. With none, it could be about anyone.
func (s *Store) makeLegible(t *ledger.Tombstone, offered keyring) {
	legible := t.Covers(s.secrets()[0].id)
	for _, name := range t.Names {
		if !legible {
			legible = s.learn(offered, name.Under)
		}
	}
	if !legible {
		t.Names, t.Purge = nil, true
	}
}

// serving returns the webhook with a Settings.Upstream, or nil.
func (s *Store) serving(upstream string) *Webhook {
	for _, w := range s.webhooks {
		if w.settings.Upstream == upstream {
			return w
		}
	}
	return nil
}

// hearDenial takes a denial that found no allow when and where it was given.
func (s *Store) hearDenial(denial ledger.Tombstone) []Revocation {
	denial.Dated = true
	s.deny(denial)
	return s.revoke(denial.Review)
}

// revoke sifts the allows of a review now, for the audit trail.
func (s *Store) revoke(names []ledger.Name) (ended []Revocation) {
	for webhook, w := range s.webhooks {
		for _, kind := range kinds() {
			for _, name := range names {
				allow, dropped := s.siftDenied(w.cache(kind), name.Key)
				if dropped {
					user := review.Review{Kind: kind}.UserIn(allow.Answer)
					ended = append(ended, Revocation{webhook, event.Revocation{Kind: kind, User: user, Age: allow.Age, Origin: allow.Origin, ByPeer: true}})
				}
			}
		}
	}
	return ended
}

func (s *Store) acceptAllow(allow Allow, from Profile, offered keyring, asked time.Time) {
	r, kind := allow.record(asked), review.TokenReview
	if allow.Access {
		kind = review.AccessReview
	}
	body, isAllow := review.Reread(kind, allow.Body)
	r.Body = string(body)

	s.mu.Lock()
	defer s.mu.Unlock()
	w, known := s.serving(from.Upstreams[allow.Webhook]), s.learn(offered, r.Under)
	if w == nil || !isAllow || !known {
		return
	}
	s.longest = max(s.longest, allow.Age+allow.Left)
	if from.Config == "" {
		// An older release lists a token's denials, though it has not applied them to what it held.
		for t := range s.kept.About(0, r.Token) {
			allow.Outlived = slices.DeleteFunc(allow.Outlived, func(id ledger.ID) bool { return id == t.ID && !t.Purge })
		}
	}
	switch t := s.endedBy(r.Mark, nil, allow.Outlived); {
	case t == nil:
		r.Met = s.serial
		w.adopt(kind, r, cache.FromPeer)
	case !s.kept.Has(t.ID):
		s.keepDenial(*t) // it has found an allow after all
	}
}
