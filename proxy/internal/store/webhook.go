package store

import (
	"crypto/sha256"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/review"
)

// Settings are one webhook's, as of one reload.
type Settings struct {
	Tokens, Access cache.Settings
	Path           string
	// Upstream stands for the path and the upstream. Peers share allows only if they agree on it.
	Upstream string
	Refuse   []config.RefuseRule
}

// SettingsOf picks them out of a webhook's config. identity is its upstream's.
func SettingsOf(w config.Webhook, identity string) Settings {
	c, a := w.Cache, w.Authorization
	tokens := cache.Settings{
		AllowTTL: c.AllowTTL, DenyTTL: c.DenyTTL.Value, StaleFor: c.StaleFor,
		MaxAllows: c.MaxAllows.Value, MaxDenials: c.MaxDenials.Value, MaxBytes: c.MaxBytes.Value,
		AutoAllows: c.MaxAllows.Auto && c.MaxBytes.Auto, AutoDenials: c.MaxDenials.Auto, AutoDenyTTL: c.DenyTTL.Auto,
	}
	access := tokens
	access.AllowTTL, access.DenyTTL, access.StaleFor, access.AutoDenyTTL = a.AllowTTL, a.DenyTTL, a.StaleFor, false
	if w.Upstream.Identity != "" {
		identity = "name " + w.Upstream.Identity
	}
	return Settings{tokens, access, w.Path, fmt.Sprintf("%x", sha256.Sum256([]byte(w.Path+"\n"+identity))), w.Refuse}
}

// Webhook is what is remembered of one webhook's answers. The store's lock guards it.
type Webhook struct {
	store          *Store
	tokens, access *cache.Cache
	name           string
	settings       Settings
	// canary is the last one to be given an ID. passed is the ID of the last one to
	// pass, and is saved with the allows.
	canary           review.Token
	canaryID, passed cache.Key
}

func (s *Store) newWebhook() *Webhook {
	return &Webhook{store: s, tokens: cache.New(s.shared, review.TokenReview), access: cache.New(s.shared, review.AccessReview)}
}

func (w *Webhook) caches() [2]*cache.Cache { return [...]*cache.Cache{w.tokens, w.access} }

func (w *Webhook) configure(name string, settings Settings) {
	w.tokens.Configure(settings.Tokens)
	w.access.Configure(settings.Access)
	if n := w.tokens.Stats().Allows.Entries + w.access.Stats().Allows.Entries; n > 0 && w.settings.Upstream == "" {
		w.store.log.Info("restored allows for stale use", zap.String("webhook", name), zap.Int("allows", n))
	}
	w.name, w.settings = name, settings
}

func (w *Webhook) cache(kind review.Kind) *cache.Cache {
	if kind == review.TokenReview {
		return w.tokens
	}
	return w.access
}

// Lookup returns the question's verdict, if that may be given with nothing
// parsed. The kind is Unknown if there is none, and an Inquiry may yet find one. q must not change after it.
func (w *Webhook) Lookup(q *Question) (review.Kind, cache.Entry) {
	under := w.store.secrets()[0]
	q.looked = ledger.Name{Under: under.id, Key: q.key(under)}
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	for _, c := range w.caches() {
		if entry, ok := w.store.fresh(c, q.looked.Key); ok {
			return c.Kind, entry
		}
	}
	return review.Unknown, cache.Entry{}
}

func (s *Store) fresh(c *cache.Cache, key cache.Key) (cache.Entry, bool) {
	if a := c.Allow(key); a != nil && c.IsFresh(a) && a.Vetted >= s.unnamed {
		ending := s.sift(c, a)
		if ending == nil {
			return c.UseFresh(a), true
		}
	}
	return c.UseDenial(key)
}

// Stats returns the use of the two caches. It takes each lock that a review needs here.
func (w *Webhook) Stats() (tokens, access cache.Stats) {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	return w.tokens.Stats(), w.access.Stats()
}

// StaleRunsOut returns when the first caller now living on stale answers loses
// them, or zero if there is none.
func (w *Webhook) StaleRunsOut(now time.Time) time.Time {
	return locked(w.store, func() time.Time { return cache.StaleRunsOut(now, w.tokens, w.access) })
}

// Allowed notes that the webhook has promptly allowed a token, be it the canary.
func (w *Webhook) Allowed() { w.store.locked(w.tokens.Allowed) }

// CanaryID stands for a canary at an upstream. It becomes the one that peers are told of.
func (w *Webhook) CanaryID(identity string, token review.Token) cache.Key {
	id := w.store.own.Sum(cache.OfCanary, nil, identity, token.Reveal())
	w.store.locked(func() { w.canaryID, w.canary = id, token })
	return id
}

// PassedCanary returns the ID of the last canary to pass, or zero.
func (w *Webhook) PassedCanary() cache.Key {
	return locked(w.store, func() cache.Key { return w.passed })
}

// SetPassedCanary records the ID of a canary that has passed.
func (w *Webhook) SetPassedCanary(id cache.Key) { w.store.locked(func() { w.passed = id }) }

// canaryNames are what peers know the canary by, since they do not share its ID.
func (w *Webhook) canaryNames() []cache.Key {
	if w.canaryID == (cache.Key{}) {
		return nil
	}
	return keysOf(w.store.secrets().names(cache.OfCanary, w.canary.Reveal()))
}
