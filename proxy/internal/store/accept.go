package store

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/review"
)

// Accept is the only way in for a peer's word. The piece is valid, and was made between
// the two times. Its purges are on disk when Accept returns, unless Outdated says not.
func (s *Store) Accept(peer string, piece Piece, asked, answered time.Time) {
	var purges []*ledger.Tombstone
	offered := keyring{}.with(piece.Secrets...)
	s.locked(func() {
		s.longest = max(s.longest, piece.From.Life)
		for _, news := range piece.Tombstones {
			if s.kept.Has(news.ID) || news.Age > s.longest+grace {
				continue
			}
			t := s.add(&s.kept, s.legible(news.tombstone(answered), offered))
			if t.Purge {
				purges = append(purges, t)
			} else {
				s.revokeAll(t.Names, true)
			}
		}
		for _, news := range piece.Denials {
			denial := news.tombstone(answered)
			denial.ID, denial.Heard = 0, true
			s.hearDenial(denial)
		}
		// A canary shields nobody until it has passed, so an instance that is rebuilt while the webhook
		// denies everyone would end every peer's allows. A pass of the same token at a peer counts here.
		for name, canary := range piece.Canaries {
			if w := s.serving(piece.From.Upstreams[name]); w != nil && slices.Contains(w.canaryNames(), canary) {
				w.passed = w.canaryID
			}
		}
	})
	s.secure()
	for _, done := range s.sweep(purges) {
		done.Peer = peer
		s.audit.Purge(done)
		s.log.Info("purged for a peer", zap.String("peer", peer), zap.Int("allows", done.Allows), zap.Int("denials", done.Denials))
	}
	for _, allow := range piece.Allows {
		s.acceptAllow(allow, piece.From, offered, asked)
	}
}

// legible learns a secret that the tombstone is under. With none, it could be about anyone.
func (s *Store) legible(t ledger.Tombstone, offered keyring) ledger.Tombstone {
	if t.Covers(s.secrets()[0].id) {
		return t
	}
	for _, name := range t.Names {
		known := s.learn(offered, name.Under)
		if known {
			return t
		}
	}
	t.Names, t.Purge = nil, true
	return t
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
func (s *Store) hearDenial(denial ledger.Tombstone) {
	denial.Dated = true
	s.deny(denial, false)
	s.revokeAll(denial.Review, denial.Heard)
}

// revokeAll sifts the allows of a review now, for the audit trail.
func (s *Store) revokeAll(names []ledger.Name, byPeer bool) {
	for _, w := range s.webhooks {
		for _, name := range names {
			w.revoke(review.Review{Kind: review.TokenReview}, name.Key, byPeer)
			w.revoke(review.Review{Kind: review.AccessReview}, name.Key, byPeer)
		}
	}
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
	for _, t := range s.endings(r.Mark) {
		// An older release lists a token's denials, though it has not applied them to what it held.
		unapplied := from.Config == "" && !t.Purge && slices.Contains(keysOf(t.Names), r.Token)
		if unapplied || !slices.Contains(allow.Outlived, t.ID) {
			if !s.kept.Has(t.ID) {
				s.deny(*t, true) // it has found an allow after all
			}
			return
		}
	}
	r.Met = s.serial
	s.adopt(w.cache(kind), r, cache.FromPeer)
}
