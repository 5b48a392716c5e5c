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
func (i *Inquiry) Ended(v Verdict) bool {
	s, _ := i.lock()
	defer s.mu.Unlock()
	return i.ended(v)
}

func (i *Inquiry) ended(v Verdict) bool {
	s := i.webhook.store
	if Point(s.serial) == v.After {
		return false
	}
	b := i.bearerOf(v.Answer)
	m := i.mark(b.user, v.Sent)
	m.Checks = cache.Checks{Met: uint64(v.After), Vetted: uint64(v.After)}
	for t := range s.unchecked.About(m.Met, keysOf(i.names.bearers)...) {
		if t.Follows(m) {
			return true
		}
	}
	return m.Sent.Before(s.forgotten) || s.ended(m, b, nil)
}

// change runs do under the lock. The tombstones that it buries are on disk when change returns.
func (i *Inquiry) change(do func(s *Store, c *cache.Cache)) {
	buried := func() bool {
		s, c := i.lock()
		defer s.mu.Unlock()
		before := s.kept.Last()
		do(s, c)
		return s.kept.Last() != before
	}()
	if buried {
		i.webhook.store.secure()
	}
}

// Allow files an allow, unless it has ended already. rules is Entry.Rules.
func (i *Inquiry) Allow(v Verdict, rules uint64) {
	r := cache.Record{Mark: i.mark(cmp.Or(i.review.User, v.Answer.User), v.Sent), Status: v.Answer.Status, Body: string(v.Answer.Body), Expiry: i.claims.Expiry}
	i.change(func(s *Store, c *cache.Cache) {
		if i.review.Kind == review.TokenReview {
			i.webhook.compareGroups(r)
		}
		if !i.ended(v) {
			r.Checks = cache.Checks{Met: s.serial, Vetted: s.serial}
			c.Keep(r, rules)
		}
	})
}

// Standing is what a denial stands to end.
type Standing struct {
	// Any means that the bearer may have an allow, for this review or another.
	Any bool
	// Stale means that this review's could still be given, and Sent is when its call went out.
	Stale bool
	Sent  time.Time
}

// Standing returns what a denial would end now.
func (i *Inquiry) Standing() Standing {
	s, c := i.lock()
	defer s.mu.Unlock()
	a := i.gather()
	if a == nil {
		return Standing{Any: s.holdsAny(i.names.bearers)}
	}
	m := c.Mark(a)
	if m.Unsure {
		m.Sent = time.Time{}
	}
	return Standing{Any: true, Stale: c.IsStale(a, time.Now()), Sent: m.Sent}
}

func (s *Store) holdsAny(bearers []ledger.Name) bool {
	return slices.ContainsFunc(bearers, func(n ledger.Name) bool { return s.shared.Holds(n.Key) })
}

// Deny ends each allow of the bearer whose call was sent before at. It returns this
// review's, if there was one.
func (i *Inquiry) Deny(at time.Time) (ended cache.Entry, ok bool) {
	i.change(func(s *Store, c *cache.Cache) {
		a, denial := i.gather(), i.tombstone(at)
		if a == nil && !s.holdsAny(denial.Names) {
			s.pass(&s.passing, denial)
			return
		}
		s.keepDenial(denial)
		c.Revoked()
		if a != nil {
			stands := s.sift(c, a, nil)
			ended, ok = c.Entry(a, time.Now()), !stands
		}
	})
	return ended, ok
}

// DenyUnchecked is Deny for the calls under way here, and no more.
func (i *Inquiry) DenyUnchecked(at time.Time) {
	i.change(func(s *Store, _ *cache.Cache) { s.pass(&s.unchecked, i.tombstone(at)) })
}

// tombstone names the review by one key under each secret, since peers take no more.
func (i *Inquiry) tombstone(at time.Time) ledger.Tombstone {
	reviews := slices.CompactFunc(slices.Clone(i.names.reviews), func(a, b ledger.Name) bool { return a.Under == b.Under })
	return ledger.Tombstone{At: at, Names: i.names.bearers, Review: reviews}
}

// Vouch returns what makes a denial from DenyUnchecked count everywhere, or nil if
// there are no peers. That holds no token.
func (i *Inquiry) Vouch(at time.Time) func() {
	s, _ := i.lock()
	defer s.mu.Unlock()
	if len(s.common) == 0 {
		return nil
	}
	denial := i.tombstone(at)
	return func() { s.locked(func() { s.hearDenial(denial) }) }
}

// Remember files a verdict other than an allow, so that a repeat costs no call. An
// allow that still stands is newer, and stays in its place.
func (i *Inquiry) Remember(entry cache.Entry, sent time.Time) {
	m := i.mark(i.review.User, sent)
	i.change(func(_ *Store, c *cache.Cache) {
		if i.gather() == nil {
			c.Deny(m, entry)
		}
	})
}

// Drop removes this review's allow here, and returns it. Nobody else is told.
func (i *Inquiry) Drop() (dropped cache.Entry, ok bool) {
	s, c := i.lock()
	defer s.mu.Unlock()
	a := i.gather()
	if a == nil {
		return cache.Entry{}, false
	}
	c.Drop(a.Key)
	return c.Entry(a, time.Now()), true
}
