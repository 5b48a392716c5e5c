package verdicts

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// Settings are one webhook's, as of one reload.
type Settings struct {
	Tokens, Access cache.Settings
}

// SettingsOf picks them out of a webhook's config.
func SettingsOf(w config.Webhook) Settings {
	c, a := w.Cache, w.Authorization
	tokens := cache.Settings{AllowTTL: c.AllowTTL, DenyTTL: c.DenyTTL, StaleFor: c.StaleFor, MaxAllows: c.MaxAllows, MaxDenials: c.MaxDenials}
	access := tokens
	access.AllowTTL, access.DenyTTL, access.StaleFor = a.AllowTTL, a.DenyTTL, a.StaleFor
	return Settings{tokens, access}
}

// Webhook is what is remembered of one webhook's answers.
type Webhook struct {
	hasher         *cache.Hasher
	tokens, access *cache.Cache
	// canary stands for the canary that has passed, and is saved with the allows.
	canary atomic.Pointer[cache.Key]
}

func newWebhook(hasher *cache.Hasher, settings Settings) *Webhook {
	return &Webhook{hasher: hasher, tokens: cache.New(settings.Tokens), access: cache.New(settings.Access)}
}

func (w *Webhook) configure(settings Settings) {
	w.tokens.Configure(settings.Tokens)
	w.access.Configure(settings.Access)
}

// Cache returns the cache for token reviews, or for access reviews.
func (w *Webhook) Cache(kind review.Kind) *cache.Cache {
	if kind == review.TokenReview {
		return w.tokens
	}
	return w.access
}

// Question is all that a verdict may depend on.
type Question struct {
	// Identity is the upstream's.
	Identity string
	// Query is the request's less the time-out. Authorization is the caller's
	// header, if that is forwarded.
	Path, Query, Authorization string
	// Body has not been parsed, and may be anything.
	Body []byte
}

// Lookup returns the question's key, and its verdict if one may be given without
// asking. The kind is Unknown if there is none.
func (w *Webhook) Lookup(q Question) (cache.Key, review.Kind, cache.Entry) {
	key := w.hasher.Sum(cache.OfReview, q.Body, q.Identity, q.Path, q.Query, q.Authorization)
	now := time.Now()
	for _, kind := range [...]review.Kind{review.TokenReview, review.AccessReview} {
		if entry, ok := w.Cache(kind).Fresh(key, now); ok {
			return key, kind, entry
		}
	}
	return key, review.Unknown, cache.Entry{}
}

// Stale returns an allow to give because asking has failed.
func (w *Webhook) Stale(_ context.Context, kind review.Kind, key cache.Key) (cache.Entry, bool) {
	return w.Cache(kind).Stale(key, time.Now())
}

// Owner returns what purges will find the answer to a review by.
func (w *Webhook) Owner(r review.Review, answer review.Answer) (owner cache.Owner) {
	if r.Kind == review.AccessReview {
		return cache.Owner{User: w.hasher.Sum(cache.OfUser, nil, r.User)}
	}
	owner.Token = w.hasher.Sum(cache.OfToken, nil, r.Token.Reveal())
	if answer.Verdict == review.Allow {
		owner.User = w.hasher.Sum(cache.OfUser, nil, answer.User)
	}
	return owner
}

// Keep stores a verdict in place of any earlier one. It returns the allow that a
// denial has ended, if any.
func (w *Webhook) Keep(kind review.Kind, origin cache.Call, entry cache.Entry) (cache.Entry, bool) {
	return w.Cache(kind).Store(origin, entry)
}

// Revoke drops an allow, which it returns, and puts nothing in its place.
func (w *Webhook) Revoke(kind review.Kind, key cache.Key) (cache.Entry, bool) {
	return w.Cache(kind).Revoke(key)
}

// CanaryID stands for a canary at an upstream.
func (w *Webhook) CanaryID(identity string, token review.Token) cache.Key {
	return w.hasher.Sum(cache.OfCanary, nil, identity, token.Reveal())
}

// PassedCanary returns the ID of the last canary to pass, or zero.
func (w *Webhook) PassedCanary() cache.Key { return *w.canary.Load() }

// SetPassedCanary records the ID of a canary that has passed.
func (w *Webhook) SetPassedCanary(id cache.Key) { w.canary.Store(&id) }

// Stats returns the use of the two caches.
func (w *Webhook) Stats() (tokens, access cache.Stats) { return w.tokens.Stats(), w.access.Stats() }

// StaleRunsOut returns when the first caller now living on stale answers loses
// them, or zero if there is none.
func (w *Webhook) StaleRunsOut(now time.Time) time.Time {
	tokens, access := w.tokens.StaleRunsOut(now), w.access.StaleRunsOut(now)
	if tokens.IsZero() || !access.IsZero() && access.Before(tokens) {
		return access
	}
	return tokens
}
