// Package ledger holds tombstones: what denials and purges leave behind, to end the
// allows that came before them.
package ledger

import (
	"slices"
	"sort"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
)

// ID is random, and the same at every instance.
type ID uint64

// Name is the key of a subject under one secret.
type Name struct {
	Under cache.SecretID `json:"under"`
	Key   cache.Key      `json:"key"`
}

// Tombstone ends its subject's allows whose calls were sent before it. Its JSON is
// part of the state file's format.
type Tombstone struct {
	ID ID `json:"id"`
	// At is the latest that it can have happened.
	At    time.Time `json:"at"`
	Purge bool      `json:"purge,omitzero"`
	// Dated marks one that may come long after it was news, and so goes by time alone.
	// Any other also ends each allow whose age is unsure.
	Dated bool `json:"dated,omitzero"`
	// AnyCase marks a subject in cache.OfAnyCase, which no allow carries.
	AnyCase bool `json:"anyCase,omitzero"`
	// Names are one subject, under one or more secrets. With none it is about everyone.
	Names []Name `json:"names,omitempty"`

	// The rest is for a denial that has ended nothing yet. Review names what was
	// asked, and Heard marks a peer's.
	Review []Name `json:"-"`
	Heard  bool   `json:"-"`

	// Serial is its place in the order in which this process learnt of tombstones.
	Serial uint64 `json:"-"`
}

// Follows reports whether the tombstone may be later than an allow.
func (t *Tombstone) Follows(m cache.Mark) bool { return m.Unsure && !t.Dated || !m.Sent.After(t.At) }

// Covers reports whether the tombstone finds the entries that are under a secret.
func (t *Tombstone) Covers(secret cache.SecretID) bool {
	return len(t.Names) == 0 || slices.ContainsFunc(t.Names, func(n Name) bool { return n.Under == secret })
}

// Mentions reports whether the tombstone names an allow's key or owner, or everyone.
func (t *Tombstone) Mentions(m cache.Mark) bool {
	return len(t.Names) == 0 || slices.ContainsFunc(t.Names, func(n Name) bool { return n.Key == m.Key || n.Key == m.Token || n.Key == m.User })
}

// replaces reports whether a tombstone ends all that an earlier one does.
func (t *Tombstone) replaces(old *Tombstone) bool {
	lacks := func(n Name) bool { return !slices.Contains(t.Names, n) }
	return old.Dated && !old.Purge && !t.At.Before(old.At) && !slices.ContainsFunc(old.Names, lacks)
}

// keys are what a Set finds the tombstone by. The zero key stands for everyone.
func (t *Tombstone) keys() []Name {
	if len(t.Names) == 0 {
		return []Name{{}}
	}
	return t.Names
}

// Set is tombstones in the order of their serial numbers. The zero value is empty.
// It is not safe for concurrent use.
type Set struct {
	last  uint64
	order []*Tombstone
	ids   map[ID]bool
	named map[cache.Key][]*Tombstone
	// repeats counts the dated ones added since Compact whose subject already had one.
	repeats int
}

// Add takes a tombstone whose serial number is the highest so far.
func (s *Set) Add(t *Tombstone) {
	if s.ids == nil {
		s.ids, s.named = map[ID]bool{}, map[cache.Key][]*Tombstone{}
	}
	if t.Dated && len(s.named[t.keys()[0].Key]) > 0 {
		s.repeats++
	}
	s.last, s.order, s.ids[t.ID] = t.Serial, append(s.order, t), true
	for _, name := range t.keys() {
		s.named[name.Key] = append(s.named[name.Key], t)
	}
}

// Compact drops each dated tombstone that the last one of its subject makes needless, once
// those may be half of the set. A user with two tokens in different groups leaves some at
// each turn. Has knows the dropped ones until the next time, since peers will hand them back.
func (s *Set) Compact() {
	const worthwhile = 1000
	if s.repeats <= max(len(s.order)/2, worthwhile) {
		return
	}
	rest := Set{ids: map[ID]bool{}, named: map[cache.Key][]*Tombstone{}}
	for _, t := range s.order {
		rest.ids[t.ID] = true
		same := s.named[t.keys()[0].Key]
		if last := same[len(same)-1]; last == t || !last.replaces(t) {
			rest.Add(t)
		}
	}
	rest.last, rest.repeats = s.last, 0
	*s = rest
}

// Has reports whether a tombstone is in the set.
func (s *Set) Has(id ID) bool { return s.ids[id] }

// Len returns the size of the set.
func (s *Set) Len() int { return len(s.order) }

// Last returns the serial number of the latest to be added.
func (s *Set) Last() uint64 { return s.last }

// Since returns the tombstones after a serial number. It is valid until the set changes.
func (s *Set) Since(serial uint64) []*Tombstone { return after(serial, s.order) }

// About returns the tombstones after a serial number that name any of the keys.
func (s *Set) About(serial uint64, keys ...cache.Key) (found []*Tombstone) {
	for _, key := range keys {
		found = append(found, after(serial, s.named[key])...)
	}
	return found
}

func after(serial uint64, list []*Tombstone) []*Tombstone {
	return list[sort.Search(len(list), func(i int) bool { return list[i].Serial > serial }):]
}

// Forget drops tombstones from the front while there are more than keep, or they are
// from before a time. It returns the latest At among those that it dropped.
func (s *Set) Forget(keep int, before time.Time) (latest time.Time) {
	for len(s.order) > 0 && (len(s.order) > keep || s.order[0].At.Before(before)) {
		t := s.order[0]
		s.order[0], s.order = nil, s.order[1:]
		delete(s.ids, t.ID)
		for _, name := range t.keys() {
			if rest := s.named[name.Key][1:]; len(rest) > 0 {
				s.named[name.Key] = rest
			} else {
				delete(s.named, name.Key)
			}
		}
		if t.At.After(latest) {
			latest = t.At
		}
	}
	return latest
}
