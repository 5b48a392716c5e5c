package cache

import (
	"iter"
	"slices"
	"sort"
	"time"
)

// TombstoneID is random, and the same at every instance.
type TombstoneID uint64

// Name is the key of a review, a token or a user under one secret.
type Name struct {
	Under SecretID
	Key   Key
}

// Tombstone is what a purge, or the denial of a standing allow, leaves behind to
// end the copies that are elsewhere.
type Tombstone struct {
	ID TombstoneID
	// At is the latest that it can have happened.
	At    time.Time
	Purge bool
	// Names are one subject, under one or more secrets. With none it is about everyone.
	Names []Name
}

// Ends reports whether an allow of the tombstone's subject may be older than it.
func (t *Tombstone) Ends(m Mark) bool { return m.Unsure || !m.Sent.After(t.At) }

// Covers reports whether the tombstone finds the entries that are under a secret.
func (t *Tombstone) Covers(secret SecretID) bool {
	return len(t.Names) == 0 || slices.ContainsFunc(t.Names, func(n Name) bool { return n.Under == secret })
}

// Tombstones is a set, in the order in which they were added. The zero value is
// empty. It is not safe for concurrent use.
type Tombstones struct {
	last  uint64
	order []numbered
	ids   map[TombstoneID]bool
	// named holds those about everyone under the zero key.
	named map[Key][]*Tombstone
}

type numbered struct {
	serial uint64
	*Tombstone
}

// Add reports whether the tombstone is new.
func (s *Tombstones) Add(t Tombstone) bool {
	if s.ids[t.ID] {
		return false
	}
	s.last++
	s.index(numbered{s.last, &t})
	return true
}

func (s *Tombstones) index(t numbered) {
	if s.ids == nil {
		s.ids, s.named = map[TombstoneID]bool{}, map[Key][]*Tombstone{}
	}
	s.order, s.ids[t.ID] = append(s.order, t), true
	if len(t.Names) == 0 {
		s.named[Key{}] = append(s.named[Key{}], t.Tombstone)
	}
	for _, name := range t.Names {
		s.named[name.Key] = append(s.named[name.Key], t.Tombstone)
	}
}

// Has reports whether a tombstone is in the set.
func (s *Tombstones) Has(id TombstoneID) bool { return s.ids[id] }

// Len returns the size of the set.
func (s *Tombstones) Len() int { return len(s.order) }

// Last returns the serial number of the latest to be added.
func (s *Tombstones) Last() uint64 { return s.last }

// Since yields the tombstones added after a point, with their serial numbers.
func (s *Tombstones) Since(after uint64) iter.Seq2[uint64, *Tombstone] {
	return func(yield func(uint64, *Tombstone) bool) {
		for _, t := range s.order[sort.Search(len(s.order), func(i int) bool { return s.order[i].serial > after }):] {
			if !yield(t.serial, t.Tombstone) {
				return
			}
		}
	}
}

// About returns the tombstones whose subject an entry belongs to, whatever their time.
func (s *Tombstones) About(m Mark) []*Tombstone {
	about := slices.Clip(s.named[Key{}])
	for _, key := range [...]Key{m.Key, m.Owner.Token, m.Owner.User} {
		if key != (Key{}) {
			about = append(about, s.named[key]...)
		}
	}
	return about
}

// End reports whether any tombstone ends an entry, besides those that it is known
// to be newer than.
func (s *Tombstones) End(m Mark, outlived []TombstoneID) bool {
	return slices.ContainsFunc(s.About(m), func(t *Tombstone) bool { return t.Ends(m) && !slices.Contains(outlived, t.ID) })
}

// Forget drops the tombstones that match.
func (s *Tombstones) Forget(match func(*Tombstone) bool) {
	kept := slices.DeleteFunc(slices.Clone(s.order), func(t numbered) bool { return match(t.Tombstone) })
	if len(kept) == len(s.order) {
		return
	}
	*s = Tombstones{last: s.last}
	for _, t := range kept {
		s.index(t)
	}
}

// IDs returns the IDs of some tombstones.
func IDs(tombstones []*Tombstone) (ids []TombstoneID) {
	for _, t := range tombstones {
		ids = append(ids, t.ID)
	}
	return ids
}
