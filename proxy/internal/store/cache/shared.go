package cache

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// instant is time since the process began, on the monotonic clock: setting the
// wall clock back lengthens no life.
type instant = time.Duration

const (
	never   instant = math.MinInt64
	forever instant = math.MaxInt64
)

// Shared is what all of a process's caches have in common.
type Shared struct {
	born time.Time
	// Junk has a pool of its own, so that it never evicts a user.
	allows, junk pool
	// bearers counts the allows of each Owner.Token, by a part of that key. A
	// collision only has a stranger's denial weighed and kept like a user's.
	bearers map[uint32]uint32
	// evicted are still counted in bearers, since the state file may hold their allows.
	evicted []uint32
	// Changes rises whenever the allows change.
	Changes uint64
}

// NewShared divides the bytes for all caches whose size was not set.
func NewShared(bytes int) *Shared {
	return &Shared{born: time.Now(), allows: pool{limit: bytes - bytes/16}, junk: pool{limit: bytes / 16}, bearers: map[uint32]uint32{}}
}

func (s *Shared) now() instant { return time.Since(s.born) }

// Holds reports whether any cache, or the state file, may hold an allow with this Owner.Token.
func (s *Shared) Holds(bearer Key) bool { return s.bearers[uint32(bearer.short())] > 0 }

// Evicted returns how many allows have been evicted and not yet released.
func (s *Shared) Evicted() int { return len(s.evicted) }

// Release forgets the first n evicted allows, once no state file holds them.
func (s *Shared) Release(n int) {
	for _, bearer := range s.evicted[:n] {
		s.uncount(bearer)
	}
	s.evicted = slices.Clone(s.evicted[n:])
}

func (s *Shared) uncount(bearer uint32) {
	s.bearers[bearer]--
	if s.bearers[bearer] == 0 {
		delete(s.bearers, bearer)
	}
}

// pool is a budget in bytes for several tables. The largest gives way, so each is
// sure of an equal share, and may use what the others leave.
type pool struct {
	limit, used int
	members     []member
}

type member interface {
	bytes() int
	evict()
}

func (p *pool) join(m member) {
	p.members, p.used = append(p.members, m), p.used+m.bytes()
}

func (p *pool) leave(m member) {
	p.members, p.used = slices.DeleteFunc(p.members, func(other member) bool { return other == m }), p.used-m.bytes()
}

func (p *pool) trim() {
	for p.used > p.limit {
		slices.MaxFunc(p.members, func(a, b member) int { return cmp.Compare(a.bytes(), b.bytes()) }).evict()
	}
}
