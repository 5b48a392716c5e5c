package store

import (
	"cmp"
	"context"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/review"
)

// Inquiry is a token or access review that has been parsed, from its lookup to the
// filing of its verdict. It is safe for concurrent use.
type Inquiry struct {
	Key cache.Key
	// Bearer stands for the token, whatever the audience.
	Bearer cache.Key

	webhook  *Webhook
	question Question
	review   review.Review
	claims   review.Claims
	// under is the secret behind the two keys.
	under secret
	// The review's and its bearer's names under each secret of ring are guarded by the store's lock.
	ring             *keyring
	reviews, bearers []ledger.Name
}

// bearer is all that can be known of an allow with its review in hand.
type bearer struct {
	*Inquiry
	user string
}

// Inquire keeps q.Body, which must not change.
func (w *Webhook) Inquire(q Question, r review.Review, claims review.Claims) *Inquiry {
	i := &Inquiry{webhook: w, question: q, review: r, claims: claims}
	i.name()
	i.Key, i.Bearer, i.under = i.reviews[0].Key, i.bearers[0].Key, (*i.ring)[0]
	return i
}

func (i *Inquiry) name() {
	i.ring = i.webhook.store.ring.Load()
	i.reviews, i.bearers = i.question.names(*i.ring), i.question.bearers(*i.ring, i.review)
}

// locked runs do with the review's allow, or nil, after catching up with any new secrets.
// The tombstones that do buries are on disk when it returns.
func (i *Inquiry) locked(do func(s *Store, c *cache.Cache, a *cache.Allow)) {
	s := i.webhook.store
	buried := locked(s, func() bool {
		if i.ring != s.ring.Load() {
			i.name()
		}
		before := s.kept.Last()
		do(s, i.webhook.cache(i.review.Kind), i.gather())
		return s.kept.Last() != before
	})
	if buried {
		s.secure()
	}
}

func (i *Inquiry) bearerOf(allow review.Answer) *bearer {
	b := &bearer{i, cmp.Or(i.review.User, allow.User)}
	if b.user == "" {
		b.user = allow.Username(i.review.Token)
	}
	return b
}

// keys returns each key by which a tombstone may name the allow.
func (b *bearer) keys() []cache.Key {
	if b == nil {
		return nil
	}
	return keysOf(b.reviews, b.bearers, b.ring.names(cache.OfUser, b.user), b.ring.names(cache.OfAnyCase, foldCase(b.user)))
}

func (i *Inquiry) mark(user string, sent time.Time) cache.Mark {
	owner := cache.Owner{Token: i.Bearer, User: i.under.Sum(cache.OfUser, nil, user), Under: i.under.id}
	return cache.Mark{Key: i.Key, Owner: owner, Sent: sent}
}

// gather brings the review's allow to today's key, from wherever it lies, and returns
// it if it stands. The lock is held.
func (i *Inquiry) gather() *cache.Allow {
	w := i.webhook
	for _, from := range append([]*Webhook{w}, w.store.retired...) {
		for _, name := range i.reviews {
			i.fetch(from.cache(i.review.Kind), name)
		}
	}
	return w.cache(i.review.Kind).Allow(i.Key)
}

func (i *Inquiry) fetch(from *cache.Cache, name ledger.Name) {
	w, a := i.webhook, from.Allow(name.Key)
	s, home := w.store, w.cache(i.review.Kind)
	atHome := from == home && name.Key == i.Key
	switch {
	case a == nil:
		return
	case a.Under != name.Under:
		// A release that knows of one secret saves every allow as its own, and cannot have purged this one.
		from.Drop(a.Key)
		return
	case atHome && a.Vetted >= s.unnamed:
		s.sift(from, a, nil)
		return
	}
	b := i.bearerOf(a.Answer())
	stands := s.sift(from, a, b)
	if !stands || atHome {
		return
	}
	r := from.Record(a, time.Now())
	from.Drop(a.Key)
	if from.IsStale(a, time.Now()) {
		r.Key, r.Owner = i.Key, i.mark(b.user, r.Sent).Owner
		w.adopt(i.review.Kind, r, a.Origin)
	}
}

func (w *Webhook) adopt(kind review.Kind, r cache.Record, origin cache.Origin) {
	if kind == review.TokenReview {
		w.compareGroups(r)
	}
	w.cache(kind).Adopt(r, origin)
}

// Fresh returns a verdict that may be given without asking.
func (i *Inquiry) Fresh() (entry cache.Entry, ok bool) {
	i.locked(func(*Store, *cache.Cache, *cache.Allow) { entry, ok = i.webhook.fresh(i.review.Kind, i.Key) })
	return entry, ok
}

// History returns what is remembered of the review.
func (i *Inquiry) History() (h cache.History) {
	i.locked(func(s *Store, c *cache.Cache, a *cache.Allow) {
		h = c.History(i.Key, time.Now())
		h.Stale = h.Stale && i.webhook.lostGroup(a) == ""
		h.AnyAllow = h.Standing || s.holdsAny(i.bearers)
	})
	return h
}

// Stale returns an allow to give because asking has failed. Just after a start, one
// from disk or from a peer waits for news of purges, and is not given if ctx ends first.
func (i *Inquiry) Stale(ctx context.Context) (cache.Entry, bool) {
	heard := i.webhook.store.heard
	unheard := heard.Err() == nil
	entry, ok := i.stale()
	if !ok || !unheard || entry.Origin == cache.FromProcess {
		return entry, ok
	}
	select {
	case <-heard.Done():
		return i.stale()
	case <-ctx.Done():
		return cache.Entry{}, false
	}
}

func (i *Inquiry) stale() (entry cache.Entry, ok bool) {
	i.locked(func(_ *Store, c *cache.Cache, a *cache.Allow) {
		if a != nil && i.webhook.lostGroup(a) == "" {
			entry, ok = c.UseStale(a, time.Now())
		}
	})
	return entry, ok
}

// Shed remembers that the review was turned away without a verdict.
func (i *Inquiry) Shed() { i.locked(func(_ *Store, c *cache.Cache, _ *cache.Allow) { c.Shed(i.Key) }) }
