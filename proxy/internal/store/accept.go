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

// Accept is the only way in for a peer's word. The piece's times must be on this
// process's clock: no later than the truth for an allow, no earlier for a tombstone.
// SavePurges is due if the effects hold any.
func (s *Store) Accept(piece Piece) (effects Effects) {
	offered := keyringOf(piece.Secrets)
	var purges []*ledger.Tombstone
	s.locked(func() {
		s.longest = max(s.longest, piece.From.Life)
		for _, t := range piece.Tombstones {
			if s.kept.Has(t.ID) || time.Since(t.At) > s.longest+grace {
				continue
			}
			s.makeLegible(&t, offered)
			s.keep(&t)
			if t.Purge {
				purges = append(purges, &t)
			} else {
				effects.Revocations = append(effects.Revocations, s.revoke(t.Names)...)
			}
		}
		for _, denial := range piece.Denials {
			denial.Heard = true
			effects.Revocations = append(effects.Revocations, s.hearDenial(denial)...)
		}
		for name, canary := range piece.Canaries {
			if w := s.serving(piece.From.Upstreams[name]); w != nil {
				w.passedAtPeer(canary)
			}
		}
	})
	if len(purges) > 0 {
		effects.Purges = s.sweep(purges)
	}
	for allows := range slices.Chunk(piece.Allows, stride) {
		for i := range allows {
			body, _ := review.Reread(allows[i].Kind, []byte(allows[i].Body))
			allows[i].Body = string(body)
		}
		s.locked(func() {
			for _, allow := range allows {
				if piece.From.Config == "" {
					allow.Outlived = s.lessTokenDenials(allow)
				}
				s.acceptAllow(s.serving(piece.From.Upstreams[allow.Webhook]), allow, offered)
			}
		})
	}
	s.secure()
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
	if !s.holdsAny(denial.Names) {
		s.pass(&s.passing, denial)
		return nil
	}
	denial.Dated = true
	s.keepDenial(denial)
	return s.revoke(denial.Review)
}

// revoke sifts the allows of a review now, for the audit trail.
func (s *Store) revoke(names []ledger.Name) (ended []Revocation) {
	for webhook, w := range s.webhooks {
		for _, kind := range kinds() {
			for _, name := range names {
				c := w.cache(kind)
				a := c.Allow(name.Key)
				if a == nil {
					continue
				}
				stands := s.sift(c, a, nil)
				if allow := c.Entry(a, time.Now()); !stands {
					user := review.Review{Kind: kind}.UserIn(allow.Answer)
					ended = append(ended, Revocation{webhook, event.Revocation{Kind: kind, User: user, Age: allow.Age, Origin: allow.Origin, ByPeer: true}})
				}
			}
		}
	}
	return ended
}

// lessTokenDenials corrects an older release's Outlived. It lists the denials of a token,
// though it has not applied them to the allows that it held.
func (s *Store) lessTokenDenials(allow Allow) []ledger.ID {
	outlived := allow.Outlived
	for t := range s.kept.About(0, allow.Token) {
		outlived = slices.DeleteFunc(outlived, func(id ledger.ID) bool { return id == t.ID && !t.Purge })
	}
	return outlived
}

func (s *Store) acceptAllow(w *Webhook, allow Allow, offered keyring) {
	if w == nil || allow.Body == "" {
		return
	}
	known := s.learn(offered, allow.Under)
	if !known {
		return
	}
	s.imported, s.offered[allow.Under] = time.Now(), time.Now()
	s.longest = max(s.longest, allow.StaleUntil.Sub(allow.Sent))
	switch t := s.endedBy(allow.Mark, nil, allow.Outlived); {
	case t == nil:
		allow.Met = s.serial
		w.adopt(allow.Kind, allow.Record, cache.FromPeer)
	case !s.kept.Has(t.ID):
		s.keepDenial(*t) // it has found an allow after all
	}
}
