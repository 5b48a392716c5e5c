package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/review"
)

// Point is a place in the order in which a process learns of tombstones.
type Point uint64

// Point returns the present one. A call that is sent after it is newer than all before it.
func (i *Inquiry) Point() Point {
	s := i.webhook.store
	return Point(locked(s, func() uint64 { return s.serial }))
}

// Verdict is what one call came to.
type Verdict struct {
	Answer review.Answer
	Sent   time.Time
	// After was taken before the call was sent.
	After Point
}

// Ended reports whether a denial or a purge has come since a verdict's call was sent.
func (i *Inquiry) Ended(v Verdict) (ended bool) {
	i.locked(func(*Store, *cache.Cache, *cache.Allow) { ended = i.ended(v) })
	return ended
}

func (i *Inquiry) ended(v Verdict) bool {
	s := i.webhook.store
	if Point(s.serial) == v.After {
		return false
	}
	b := i.bearerOf(v.Answer)
	m := i.mark(b.user, v.Sent)
	m.Checks = cache.Checks{Met: uint64(v.After), Vetted: uint64(v.After)}
	for t := range s.unchecked.About(m.Met, keysOf(i.bearers)...) {
		if t.Follows(m) {
			return true
		}
	}
	return m.Sent.Before(s.forgotten) || s.ended(m, b)
}

// Allow files an allow, unless it has ended already. rules is Entry.Rules.
func (i *Inquiry) Allow(v Verdict, rules uint64) {
	r := cache.Record{Mark: i.mark(cmp.Or(i.review.User, v.Answer.User), v.Sent), Status: v.Answer.Status, Body: string(v.Answer.Body), Expiry: i.claims.Expiry}
	i.locked(func(s *Store, c *cache.Cache, _ *cache.Allow) {
		if i.review.Kind == review.TokenReview {
			i.webhook.compareGroups(r)
		}
		if !i.ended(v) {
			r.Checks = cache.Checks{Met: s.serial, Vetted: s.serial}
			c.Keep(r, rules)
		}
	})
}

// Deny ends each allow of the bearer whose call was sent before at. It returns this
// review's, if there was one.
func (i *Inquiry) Deny(at time.Time) (ended cache.Entry, ok bool) {
	i.locked(func(s *Store, c *cache.Cache, a *cache.Allow) {
		if a == nil {
			s.deny(i.tombstone(at))
			return
		}
		s.keepDenial(i.tombstone(at))
		ended, ok = s.siftDenied(c, i.Key)
	})
	return ended, ok
}

// DenyUnchecked is Deny for the calls under way here. With peers it returns what makes
// the denial count everywhere, which holds no token.
func (i *Inquiry) DenyUnchecked(at time.Time) (vouch func()) {
	i.locked(func(s *Store, _ *cache.Cache, _ *cache.Allow) {
		denial := i.tombstone(at)
		s.pass(&s.unchecked, denial)
		if len(s.common) > 0 {
			vouch = func() { s.locked(func() { s.hearDenial(denial) }) }
		}
	})
	return vouch
}

// tombstone names the review by one key under each secret, since peers take no more.
func (i *Inquiry) tombstone(at time.Time) ledger.Tombstone {
	reviews := slices.CompactFunc(slices.Clone(i.reviews), func(a, b ledger.Name) bool { return a.Under == b.Under })
	return ledger.Tombstone{At: at, Names: i.bearers, Review: reviews}
}

// Remember files a verdict other than an allow, so that a repeat costs no call. An
// allow that still stands is newer, and stays in its place.
func (i *Inquiry) Remember(entry cache.Entry, sent time.Time) {
	m := i.mark(i.review.User, sent)
	i.locked(func(_ *Store, c *cache.Cache, a *cache.Allow) {
		if a == nil {
			c.Deny(m, entry)
		}
	})
}

// Drop removes this review's allow here, and returns it. Nobody else is told.
func (i *Inquiry) Drop() (dropped cache.Entry, ok bool) {
	i.locked(func(_ *Store, c *cache.Cache, a *cache.Allow) {
		if a != nil {
			c.Drop(a.Key)
			dropped, ok = c.Entry(a, time.Now()), true
		}
	})
	return dropped, ok
}
