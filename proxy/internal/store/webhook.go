package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/review"
)

// Settings are one webhook's, as of one reload.
type Settings struct {
	Tokens, Access cache.Settings
	// Upstream stands for the webhook. Peers share its allows only if they agree on it.
	Upstream  string
	HasCanary bool
}

// SettingsOf picks them out of a webhook's config. identity is its upstream's.
func SettingsOf(w config.Webhook, identity string) Settings {
	c, a := w.Cache, w.Authorization
	tokens := cache.Settings{
		AllowTTL: c.AllowTTL, DenyTTL: c.DenyTTL.Value, StaleFor: c.StaleFor, MaxAllows: c.MaxAllows.Value, MaxDenials: c.MaxDenials.Value, MaxBytes: c.MaxBytes.Value,
	}
	access := tokens
	access.AllowTTL, access.DenyTTL, access.StaleFor = a.AllowTTL, a.DenyTTL, a.StaleFor
	if w.Upstream.Identity != "" {
		identity = "name " + w.Upstream.Identity
	}
	return Settings{tokens, access, fmt.Sprintf("%x", sha256.Sum256([]byte(w.Path+"\n"+identity))), w.Canary.TokenFile != ""}
}

// Webhook is what is remembered of one webhook's answers.
type Webhook struct {
	ledger         *ledger
	tokens, access *cache.Cache
	// passed stands for the canary that has passed, and is saved with the allows.
	passed atomic.Pointer[cache.Key]
	// canary is the last one to be given an ID.
	canary atomic.Pointer[canary]
}

func newWebhook(l *ledger, settings Settings) *Webhook {
	return &Webhook{ledger: l, tokens: cache.New(settings.Tokens), access: cache.New(settings.Access)}
}

func (w *Webhook) caches() [2]*cache.Cache { return [...]*cache.Cache{w.tokens, w.access} }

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

// Lookup returns the question's key, and its verdict if one may be given without
// asking. The kind is Unknown if there is none.
func (w *Webhook) Lookup(q Question) (cache.Key, review.Kind, cache.Entry) {
	key := q.key(w.ledger.secrets()[0])
	kind, entry := w.fresh(key)
	if kind == review.Unknown && w.refile(q) {
		kind, entry = w.fresh(key)
	}
	return key, kind, entry
}

func (w *Webhook) fresh(key cache.Key) (review.Kind, cache.Entry) {
	now := time.Now()
	for _, kind := range [...]review.Kind{review.TokenReview, review.AccessReview} {
		if entry, ok := w.Cache(kind).Fresh(key, now); ok {
			return kind, entry
		}
	}
	return review.Unknown, cache.Entry{}
}

// Stale returns an allow to give because asking has failed. Just after a start, one
// from disk or from a peer waits for news of purges, and is not given if ctx ends first.
func (w *Webhook) Stale(ctx context.Context, kind review.Kind, key cache.Key) (cache.Entry, bool) {
	c := w.Cache(kind)
	select {
	case <-w.ledger.heard:
		return c.Stale(key, time.Now())
	default:
	}
	if entry, ok := c.Stale(key, time.Now()); !ok || entry.Origin == cache.FromProcess {
		return entry, ok
	}
	select {
	case <-w.ledger.heard:
		return c.Stale(key, time.Now())
	case <-ctx.Done():
		return cache.Entry{}, false
	}
}

// Owner returns what purges will find the answer to a review by.
func (w *Webhook) Owner(r review.Review, answer review.Answer) cache.Owner {
	return w.ledger.secrets()[0].owner(r, answer.Verdict, answer.User)
}

// Keep stores a verdict in place of any earlier one. It returns the allow that a
// denial has ended, if any.
func (w *Webhook) Keep(kind review.Kind, origin cache.Call, entry cache.Entry) (cache.Entry, bool) {
	l, c := w.ledger, w.Cache(kind)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case entry.Answer.Verdict == review.Allow:
		if l.tombstones.End(cache.Mark{Key: origin.Key, Owner: origin.Owner, Sent: origin.Sent}, nil) {
			return cache.Entry{}, false
		}
	case !entry.Unbelieved:
		w.buryStanding(c, origin.Key)
	}
	return c.Store(origin, entry)
}

// Revoke drops an allow, which it returns, and puts nothing in its place. For a
// token that is a refuse rule's doing, which is this instance's alone and may be
// repeated with every request, so peers are not told.
func (w *Webhook) Revoke(kind review.Kind, key cache.Key) (cache.Entry, bool) {
	w.ledger.mu.Lock()
	defer w.ledger.mu.Unlock()
	if kind == review.AccessReview {
		w.buryStanding(w.access, key)
	}
	return w.Cache(kind).Revoke(key)
}

// buryStanding leaves nothing for a review that had no allow, so junk never travels.
func (w *Webhook) buryStanding(c *cache.Cache, key cache.Key) {
	if allow, ok := c.Held(key); ok {
		w.ledger.bury(false, cache.Name{Under: allow.Owner.Under, Key: key})
	}
}

// Stats returns the use of the two caches. It takes each lock that a review needs here.
func (w *Webhook) Stats() (tokens, access cache.Stats) {
	w.ledger.mu.Lock()
	defer w.ledger.mu.Unlock()
	return w.tokens.Stats(), w.access.Stats()
}

// StaleRunsOut returns when the first caller now living on stale answers loses
// them, or zero if there is none.
func (w *Webhook) StaleRunsOut(now time.Time) time.Time {
	tokens, access := w.tokens.StaleRunsOut(now), w.access.StaleRunsOut(now)
	if tokens.IsZero() || !access.IsZero() && access.Before(tokens) {
		return access
	}
	return tokens
}
