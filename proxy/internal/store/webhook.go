package store

import (
	"crypto/sha256"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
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

// Webhook is what is remembered of one webhook's answers.
type Webhook struct {
	store *Store
	// passed stands for the canary that has passed, and is saved with the allows.
	passed atomic.Pointer[cache.Key]
	// canary is the last one to be given an ID.
	canary atomic.Pointer[canary]

	// The rest is guarded by the store's lock.
	name           string
	settings       Settings
	tokens, access *cache.Cache
}

func kinds() [2]review.Kind { return [...]review.Kind{review.TokenReview, review.AccessReview} }

func (s *Store) newWebhook() *Webhook {
	w := &Webhook{store: s, tokens: cache.New(s.shared, review.TokenReview), access: cache.New(s.shared, review.AccessReview)}
	w.SetPassedCanary(cache.Key{})
	return w
}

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
// parsed. The kind is Unknown if there is none, and an Inquiry may yet find one.
func (w *Webhook) Lookup(q Question) (review.Kind, cache.Entry) {
	key := q.key(w.store.secrets()[0])
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	for _, kind := range kinds() {
		if entry, ok := w.fresh(kind, key); ok {
			return kind, entry
		}
	}
	return review.Unknown, cache.Entry{}
}

func (w *Webhook) fresh(kind review.Kind, key cache.Key) (cache.Entry, bool) {
	c, now := w.cache(kind), time.Now()
	a := c.Allow(key)
	if a == nil || !c.IsFresh(a, now) || a.Vetted < w.store.unnamed {
		return c.UseDenial(key, now)
	}
	stands := w.store.sift(c, a, nil)
	if !stands {
		return c.UseDenial(key, now)
	}
	return c.UseFresh(a, now), true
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
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	tokens, access := w.tokens.StaleRunsOut(now), w.access.StaleRunsOut(now)
	if tokens.IsZero() || !access.IsZero() && access.Before(tokens) {
		return access
	}
	return tokens
}

// Allowed notes that the webhook has promptly allowed a token, be it the canary.
func (w *Webhook) Allowed() { w.store.locked(w.tokens.Allowed) }
