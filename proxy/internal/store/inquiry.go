package store

import (
	"cmp"
	"context"
	"slices"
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

	store   *Store
	webhook *Webhook
	// home is where its verdict belongs, and under the secret behind the two keys.
	home     *cache.Cache
	under    secret
	question Question
	review   review.Review
	claims   review.Claims
	// The review's and its bearer's names, and what they follow from, are guarded by the store's lock.
	reviews, bearers []ledger.Name
	ring             *keyring
	restored         bool
}

// Inquire keeps q.Body, which must not change.
func (w *Webhook) Inquire(q Question, r review.Review, claims review.Claims) *Inquiry {
	i := &Inquiry{store: w.store, webhook: w, home: w.cache(r.Kind), question: q, review: r, claims: claims}
	i.name()
	i.Key, i.Bearer, i.under = i.reviews[0].Key, i.bearers[0].Key, (*i.ring)[0]
	return i
}

func (i *Inquiry) name() {
	if ring, restored := i.store.ring.Load(), i.store.restored.Load(); ring != i.ring || restored != i.restored {
		i.ring, i.restored = ring, restored
		i.reviews, i.bearers = i.question.names(*ring, restored), i.question.bearers(*ring, i.review)
	}
}

// locked brings the review's allow to today's key, from wherever it lies, and runs do with
// it, or with nil if none stands. The tombstones that are kept meanwhile are on disk when it returns.
func (i *Inquiry) locked(do func(*cache.Allow)) {
	s := i.store
	buried := locked(s, func() bool {
		before := s.kept.Last()
		i.name()
		i.gather(i.home)
		for _, w := range s.retired {
			i.gather(w.cache(i.review.Kind))
		}
		do(i.home.Allow(i.Key))
		return s.kept.Last() != before
	})
	if buried {
		s.secure()
	}
}

func (i *Inquiry) gather(from *cache.Cache) {
	for _, name := range i.reviews {
		switch a, atHome := from.Allow(name.Key), from == i.home && name.Key == i.Key; {
		case a == nil:
		case atHome && a.Under == name.Under && a.Vetted >= i.store.unnamed:
			i.store.sift(from, a)
		// A release that knows of one secret saves every allow as its own, and cannot have purged this one.
		case a.Under != name.Under, i.ended(from.Mark(a), i.userOf(a.Answer())):
			from.Drop(a.Key)
		case atHome:
			a.Checks = i.store.checkedNow()
		default:
			from.Drop(a.Key)
			if r := from.Record(a); from.IsStale(a) {
				r.Key, r.Owner, r.Checks = i.Key, i.mark(i.userOf(a.Answer()), r.Sent).Owner, i.store.checkedNow()
				i.store.adopt(i.home, r, a.Origin)
			}
		}
	}
}

func (s *Store) checkedNow() cache.Checks { return cache.Checks{Met: s.serial, Vetted: s.serial} }

// adopt files an allow from a peer or from another key.
func (s *Store) adopt(c *cache.Cache, r cache.Record, origin cache.Origin) {
	s.compareGroups(c, r)
	c.Adopt(r, origin)
	if r.Unsure {
		s.restoredAt = time.Now()
		s.restored.Store(true)
	}
}

func (i *Inquiry) userOf(allow review.Answer) string {
	if user := cmp.Or(i.review.User, allow.User); user != "" {
		return user
	}
	return allow.Username(i.review.Token)
}

func (i *Inquiry) mark(user string, sent time.Time) cache.Mark {
	owner := cache.Owner{Token: i.Bearer, User: i.under.Sum(cache.OfUser, nil, user), Under: i.under.id}
	return cache.Mark{Key: i.Key, Owner: owner, Sent: sent}
}

// Fresh returns a verdict that may be given without asking.
func (i *Inquiry) Fresh() (entry cache.Entry, ok bool) {
	i.locked(func(*cache.Allow) { entry, ok = i.store.fresh(i.home, i.Key) })
	return entry, ok
}

// History returns what is remembered of the review.
func (i *Inquiry) History() (h cache.History) {
	i.locked(func(a *cache.Allow) {
		h = i.home.History(i.Key)
		h.Stale = h.Stale && i.store.lostGroup(i.home, a) == ""
		h.AnyAllow, h.Serial = h.Standing || i.store.holdsAny(i.bearers), i.store.serial
	})
	return h
}

// Stale returns an allow to give because asking has failed. Just after a start, one
// from disk or from a peer waits for news of purges, and is not given if ctx ends first.
func (i *Inquiry) Stale(ctx context.Context) (entry cache.Entry, ok bool) {
	unheard := i.store.heard.Err() == nil
	i.locked(func(a *cache.Allow) {
		if a != nil && i.store.lostGroup(i.home, a) == "" {
			entry, ok = i.home.UseStale(a)
		}
	})
	if !ok || !unheard || entry.Origin == cache.FromProcess {
		return entry, ok
	}
	select {
	case <-i.store.heard.Done():
		return i.Stale(ctx)
	case <-ctx.Done():
		return cache.Entry{}, false
	}
}

// Shed remembers that the review was turned away without a verdict.
func (i *Inquiry) Shed() { i.locked(func(*cache.Allow) { i.home.Shed(i.Key) }) }

// Verdict is what one call came to.
type Verdict struct {
	Answer review.Answer
	Sent   time.Time
	// After is the Serial of a History from before the call was sent.
	After uint64
}

// Ended reports whether a denial or a purge has come since a verdict's call was sent.
func (i *Inquiry) Ended(v Verdict) (ended bool) {
	i.locked(func(*cache.Allow) { ended = i.overtaken(v) })
	return ended
}

func (i *Inquiry) overtaken(v Verdict) bool {
	s, after := i.store, v.After
	if after == s.serial {
		return false
	}
	user := i.userOf(v.Answer)
	m := i.mark(user, v.Sent)
	m.Checks = cache.Checks{Met: after, Vetted: after}
	unchecked := slices.ContainsFunc(s.unchecked.About(after, keysOf(i.bearers)...), func(t *ledger.Tombstone) bool { return t.Follows(m) })
	return unchecked || m.Sent.Before(s.forgotten) || i.ended(m, user)
}

// Allow files an allow, unless it has ended already. rules is Entry.Rules.
func (i *Inquiry) Allow(v Verdict, rules uint64) {
	r := cache.Record{Mark: i.mark(cmp.Or(i.review.User, v.Answer.User), v.Sent), Status: v.Answer.Status, Body: string(v.Answer.Body), Expiry: i.claims.Expiry}
	i.locked(func(*cache.Allow) {
		i.store.compareGroups(i.home, r)
		if !i.overtaken(v) {
			r.Checks = i.store.checkedNow()
			i.home.Keep(r, rules)
		}
	})
}

// Deny ends each allow of the bearer whose call was sent before at.
func (i *Inquiry) Deny(at time.Time) {
	i.locked(func(a *cache.Allow) {
		i.store.deny(i.tombstone(at), a != nil)
		i.webhook.revoke(i.review, i.Key, false)
	})
}

// DenyUnchecked is Deny for the calls under way here. With peers it returns what makes
// the denial count everywhere, which holds no token.
func (i *Inquiry) DenyUnchecked(at time.Time) (vouch func()) {
	i.locked(func(*cache.Allow) {
		s, denial := i.store, i.tombstone(at)
		s.pass(&s.unchecked, denial)
		if len(s.common) > 0 {
			vouch = func() { s.locked(func() { s.hearDenial(denial) }) }
		}
	})
	return vouch
}

// tombstone names the review by one key under each secret, since peers take no more.
func (i *Inquiry) tombstone(at time.Time) ledger.Tombstone {
	return ledger.Tombstone{At: at, Names: i.bearers, Review: slices.Clone(i.reviews[:len(*i.ring)])}
}

// Remember files a verdict other than an allow, so that a repeat costs no call. An
// allow that still stands is newer, and stays in its place.
func (i *Inquiry) Remember(entry cache.Entry, sent time.Time) {
	m := i.mark(i.review.User, sent)
	i.locked(func(a *cache.Allow) {
		if a == nil {
			i.home.Deny(m, entry)
		}
	})
}

// Drop removes this review's allow here, and returns it. Nobody else is told.
func (i *Inquiry) Drop() (dropped cache.Entry) {
	i.locked(func(a *cache.Allow) {
		if a != nil {
			i.home.Drop(a.Key)
			dropped = i.home.Entry(a)
		}
	})
	return dropped
}

// Lapse is Drop for a denial that was not believed. It goes on the audit trail.
func (i *Inquiry) Lapse() {
	dropped := i.Drop()
	if dropped.Answer.Verdict == review.Allow {
		i.store.locked(func() { i.webhook.audit(i.review, dropped, false) })
	}
}
