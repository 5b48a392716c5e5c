package store

import (
	"slices"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/review"
)

// A canary shields nobody until it has passed. An instance that is rebuilt while the
// webhook denies everyone would therefore believe those denials, and its tombstones
// would end every peer's allows. So a pass at a peer counts here, as one from before
// a restart does, provided that it is the same token.
type canary struct {
	id    cache.Key
	token review.Token
}

// under is the canary's name among peers, who do not share its ID.
func (c *canary) under(s secret) cache.Key { return s.Sum(cache.OfCanary, nil, c.token.Reveal()) }

// CanaryID stands for a canary at an upstream. It becomes the one that peers are told of.
func (w *Webhook) CanaryID(identity string, token review.Token) cache.Key {
	id := w.store.own.Sum(cache.OfCanary, nil, identity, token.Reveal())
	w.canary.Store(&canary{id, token})
	return id
}

// PassedCanary returns the ID of the last canary to pass, or zero.
func (w *Webhook) PassedCanary() cache.Key { return *w.passed.Load() }

// SetPassedCanary records the ID of a canary that has passed.
func (w *Webhook) SetPassedCanary(id cache.Key) { w.passed.Store(&id) }

// provenCanary returns the canary's name among peers, if it has passed.
func (w *Webhook) provenCanary() (cache.Key, bool) {
	if c := w.canary.Load(); c != nil && c.id == w.PassedCanary() {
		return c.under(w.store.secrets()[0]), true
	}
	return cache.Key{}, false
}

// passedAtPeer takes a peer's provenCanary.
func (w *Webhook) passedAtPeer(name cache.Key) {
	if c := w.canary.Load(); c != nil && slices.ContainsFunc(w.store.secrets(), func(s secret) bool { return c.under(s) == name }) {
		w.SetPassedCanary(c.id)
	}
}
