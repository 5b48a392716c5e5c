// Package cache holds one webhook's verdicts of one kind, within their lifetimes and
// budgets. It knows nothing of revocation, and has no lock: both are package store's.
package cache

import (
	"math"
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

const (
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
		shared: shared, allows: newTable[*Allow](shared), denials: newTable[*denial](shared), sheds: newTable[*shed](shared),
		onStale: map[Key]instant{}, allowedAt: never, revokedAt: never,
	}
	if kind == review.TokenReview {
		c.users = map[uint64]user{}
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
	var allows, junk *pool
	if settings.AutoAllows {
		allows = &c.shared.allows
	}
	if settings.AutoDenials {
		junk = &c.shared.junk
	}
	junkBytes := max(minBytes, settings.MaxDenials*bytesPerDenial)
	c.allows.resize(settings.MaxAllows, settings.MaxBytes, allows)
	c.denials.resize(settings.MaxDenials, junkBytes, junk)
	c.sheds.resize(settings.MaxDenials, junkBytes, junk)
}

// Close empties the cache for good, and gives back its share.
func (c *Cache) Close() { c.Configure(Settings{}) }

// Stats is the use of a cache's three budgets.
type Stats struct{ Allows, Denials, Sheds Usage }

// Stats takes constant time.
func (c *Cache) Stats() Stats { return Stats{c.allows.report(), c.denials.report(), c.sheds.report()} }
