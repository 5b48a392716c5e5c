// Package cache holds one webhook's verdicts of one kind, within their lifetimes and
// budgets. It knows nothing of revocation, and has no lock: both are package store's.
package cache

import (
	"math"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

// instant is time since the process began, on the monotonic clock: setting the
// wall clock back lengthens no life.
type instant = time.Duration

const (
	never   instant = math.MinInt64
	forever instant = math.MaxInt64

	// The budget in bytes for denials follows from the one in entries. minBytes lets
	// a small one hold a few large replies.
	bytesPerDenial = 1 << 10
	minBytes       = 4 << 20
)

// Settings are a cache's lifetimes and budgets. Sheds get MaxDenials too.
type Settings struct {
	AllowTTL, DenyTTL, StaleFor     time.Duration
	MaxAllows, MaxDenials, MaxBytes int
	// These mark what is on auto. Such a size also keeps within the shared budget.
	AutoAllows, AutoDenials, AutoDenyTTL bool
}

// Life is the longest that an allow is good for.
func (s Settings) Life() time.Duration { return s.AllowTTL + s.StaleFor }

// Entry is a verdict as a lookup returns it.
type Entry struct {
	Answer review.Answer
	// Rules tells which refuse rules the token was checked against.
	Rules uint64
	// Unbelieved marks a late denial, which is answered as a failure.
	Unbelieved bool
	// Origin is where an allow came from, and Age the time since its call was sent.
	Origin Origin
	Age    time.Duration
}

// Cache is not safe for concurrent use, nor are two that have the same Shared.
type Cache struct {
	Kind     review.Kind
	shared   *Shared
	settings Settings
	allows   *table[*Allow]
	denials  *table[*denial]
	sheds    *table[*shed]
	// users is by Owner.User, for tokens only.
	users map[uint64]user
	// onStale holds when each allow was last served stale, or wanted since.
	onStale map[Key]instant
	// allowedAt is when the webhook last allowed anyone promptly, and revokedAt when
	// it last denied someone who had an allow.
	allowedAt, revokedAt instant
}

// New returns an empty cache, which limits nothing until it is configured.
func New(shared *Shared, kind review.Kind) *Cache {
	c := &Cache{
		Kind: kind, shared: shared, allows: newTable[*Allow](shared), denials: newTable[*denial](shared), sheds: newTable[*shed](shared),
		users: map[uint64]user{}, onStale: map[Key]instant{}, allowedAt: never, revokedAt: never,
	}
	c.allows.removed = c.unindex
	c.Configure(Settings{StaleFor: forever / 2, MaxAllows: math.MaxInt, MaxBytes: math.MaxInt})
	return c
}

// Configure writes a shortened lifetime into each entry, so that lengthening it again
// revives nothing. A longer StaleFor extends the allows that have not run out.
func (c *Cache) Configure(settings Settings) {
	if settings == c.settings {
		return
	}
	now, raised := c.shared.now(), settings.StaleFor-c.settings.StaleFor
	c.settings = settings
	c.shared.Changes++
	for _, a := range c.allows.since(0) {
		if raised > 0 && a.usable(now) {
			a.staleUntil = min(max(a.freshUntil, a.staleUntil)+raised, a.ceiling)
		}
		a.limit(settings)
	}
	for _, d := range c.denials.since(0) {
		d.freshUntil = min(d.freshUntil, d.at+settings.DenyTTL)
	}
	junkBytes := max(minBytes, settings.MaxDenials*bytesPerDenial)
	c.allows.resize(settings.MaxAllows, settings.MaxBytes, settings.AutoAllows, &c.shared.allows)
	c.denials.resize(settings.MaxDenials, junkBytes, settings.AutoDenials, &c.shared.junk)
	c.sheds.resize(settings.MaxDenials, junkBytes, settings.AutoDenials, &c.shared.junk)
}

// Close empties the cache for good, and gives back its share.
func (c *Cache) Close() { c.Configure(Settings{}) }

// Stats is the use of a cache's three budgets.
type Stats struct{ Allows, Denials, Sheds Usage }

// Stats takes constant time.
func (c *Cache) Stats() Stats { return Stats{c.allows.report(), c.denials.report(), c.sheds.report()} }

// Shared is what all of a process's caches have in common.
type Shared struct {
	born time.Time
	// Junk has a pool of its own, so that it never evicts a user.
	allows, junk pool
	// bearers counts the allows of each Owner.Token, by a part of that key. A
	// collision only has a stranger's denial weighed and kept like a user's.
	bearers map[uint32]uint32
	// Evicted are still counted in bearers, since the state file may hold their allows.
	Evicted []uint32
	// Changes rises whenever the allows change.
	Changes uint64
}

// NewShared divides the bytes for all caches whose size was not set.
func NewShared(bytes int) *Shared {
	return &Shared{born: time.Now(), allows: pool{limit: bytes - bytes/16}, junk: pool{limit: bytes / 16}, bearers: map[uint32]uint32{}}
}

func (s *Shared) now() instant { return time.Since(s.born) }

// date is by the wall clock as it is now.
func (s *Shared) date(at instant) time.Time {
	now := time.Now()
	return now.Add(at - now.Sub(s.born))
}

// Holds reports whether any cache, or the state file, may hold an allow with this Owner.Token.
func (s *Shared) Holds(bearer Key) bool { return s.bearers[uint32(bearer.short())] > 0 }

// Release forgets the first n evicted allows, once no state file holds them.
func (s *Shared) Release(n int) {
	for _, bearer := range s.Evicted[:n] {
		s.uncount(bearer)
	}
	s.Evicted = slices.Clone(s.Evicted[n:])
}

func (s *Shared) uncount(bearer uint32) {
	s.bearers[bearer]--
	if s.bearers[bearer] == 0 {
		delete(s.bearers, bearer)
	}
}
