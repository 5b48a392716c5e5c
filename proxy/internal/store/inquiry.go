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
	// names is guarded by the store's lock.
	names names
}

// names are a review's and its bearer's, under each secret of a keyring.
type names struct {
	ring             *keyring
	reviews, bearers []ledger.Name
}

// bearer is all that can be known of an allow with its review in hand.
type bearer struct {
	*Inquiry
	path, user string
}

// Inquire keeps q.Body, which must not change.
func (w *Webhook) Inquire(q Question, r review.Review, claims review.Claims) *Inquiry {
	s := w.store
	i := &Inquiry{webhook: w, question: q, review: r, claims: claims}
	i.rename(locked(s, s.mayHoldImports))
	i.Key, i.Bearer, i.under = i.names.reviews[0].Key, i.names.bearers[0].Key, (*i.names.ring)[0]
	return i
}

func (s *Store) mayHoldImports() bool { return time.Since(s.imported) <= s.longest }

func (i *Inquiry) rename(imported bool) {
	ring := i.webhook.store.ring.Load()
	i.names = names{ring, i.question.names(*ring, imported), i.question.bearers(*ring, i.review)}
}

// lock also catches up with secrets that have come since the names were made.
func (i *Inquiry) lock() (*Store, *cache.Cache) {
	s := i.webhook.store
	s.mu.Lock()
	if i.names.ring != s.ring.Load() {
		i.rename(true)
	}
	return s, i.webhook.cache(i.review.Kind)
}

func (i *Inquiry) bearerOf(allow review.Answer) *bearer {
	b := &bearer{Inquiry: i, path: i.webhook.settings.Path, user: cmp.Or(i.review.User, allow.User)}
	if b.user == "" && i.review.Kind == review.TokenReview {
		b.user = allow.Username(i.review.Token)
	}
	return b
}

// keys returns each key by which a tombstone may name the allow.
func (b *bearer) keys() []cache.Key {
	if b == nil {
		return nil
	}
	keys := keysOf(b.names.reviews, b.names.bearers)
	if b.webhook.store.kept.Len() > 0 { // only a purge names a user
		ring := *b.names.ring
		keys = append(keys, keysOf(ring.names(cache.OfUser, b.user), ring.names(cache.OfAnyCase, foldCase(b.user)))...)
	}
	return keys
}

func (i *Inquiry) mark(user string, sent time.Time) cache.Mark {
	owner := cache.Owner{Token: i.Bearer, User: i.under.Sum(cache.OfUser, nil, user), Under: i.under.id}
	return cache.Mark{Key: i.Key, Owner: owner, Sent: sent}
}

// gather brings the review's allow to today's key, from wherever it lies, and returns
// it if it stands. The lock is held.
func (i *Inquiry) gather() *cache.Allow {
	w, kind := i.webhook, i.review.Kind
	s, home := w.store, w.cache(kind)
	for _, from := range append([]*Webhook{w}, s.retired...) {
		for _, name := range i.names.reviews {
			i.fetch(from.cache(kind), name)
		}
	}
	a := home.Allow(i.Key)
	if a != nil && kind == review.TokenReview {
		if _, lost := w.lostGroup(a); lost {
			a.EndStale()
		}
	}
	return a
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
	r, usable := from.Record(a, time.Now())
	from.Drop(a.Key)
	if usable {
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
func (i *Inquiry) Fresh() (cache.Entry, bool) {
	s, _ := i.lock()
	defer s.mu.Unlock()
	i.gather()
	return i.webhook.fresh(i.review.Kind, i.Key)
}

// History returns what is remembered of the review.
func (i *Inquiry) History() cache.History {
	s, c := i.lock()
	defer s.mu.Unlock()
	i.gather()
	return c.History(i.Key, time.Now())
}

// Stale returns an allow to give because asking has failed. Just after a start, one
// from disk or from a peer waits for news of purges, and is not given if ctx ends first.
func (i *Inquiry) Stale(ctx context.Context) (cache.Entry, bool) {
	heard := i.webhook.store.heard
	select {
	case <-heard:
		return i.stale()
	default:
	}
	entry, ok := i.stale()
	if !ok || entry.Origin == cache.FromProcess {
		return entry, ok
	}
	select {
	case <-heard:
		return i.stale()
	case <-ctx.Done():
		return cache.Entry{}, false
	}
}

func (i *Inquiry) stale() (cache.Entry, bool) {
	s, c := i.lock()
	defer s.mu.Unlock()
	a := i.gather()
	if a == nil {
		return cache.Entry{}, false
	}
	return c.UseStale(a, time.Now())
}

// Shed remembers that the review was turned away without a verdict.
func (i *Inquiry) Shed() {
	i.webhook.store.locked(func() { i.webhook.cache(i.review.Kind).Shed(i.Key) })
}
