// Package cache remembers a webhook's verdicts, and what became of tokens that
// got none. Allows, denials and sheds have separate budgets, so that junk never
// evicts a user.
package cache

import (
	"bytes"
	"encoding/binary"
	"math"
	"sync"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/review"
)

// Each budget in bytes is its budget in entries times these.
const (
	bytesPerAllow  = 2 << 10
	bytesPerDenial = 1 << 10
)

// maxJitter is the most by which an allow's fresh time is cut, so that entries
// filled together do not expire together. The key picks the share, since it is
// as good as random.
const maxJitter = 0.1

// Settings are a cache's lifetimes and budgets. Sheds get MaxDenials too.
type Settings struct {
	AllowTTL, DenyTTL, StaleFor time.Duration
	MaxAllows, MaxDenials       int
}

// Cache is safe for concurrent use.
type Cache struct {
	born time.Time

	mu       sync.Mutex
	settings Settings
	allows   *boundedLRU[*stored]
	denials  *boundedLRU[*stored]
	sheds    *boundedLRU[shed]
	// onStale holds when each allow was last served stale, or wanted since.
	onStale map[Key]instant
	epoch   Epoch
	changes uint64
}

// Epoch counts purges. A verdict from a call begun in an earlier one is not stored.
type Epoch uint64

// New returns an empty cache.
func New(settings Settings) *Cache {
	c := &Cache{
		born:   time.Now(),
		allows: newBoundedLRU[*stored](), denials: newBoundedLRU[*stored](), sheds: newBoundedLRU[shed](),
		onStale: map[Key]instant{},
	}
	c.Configure(settings)
	return c
}

func (c *Cache) instant(t time.Time) instant { return t.Sub(c.born) }

// Configure applies new settings. It writes a shortened lifetime into each
// entry, so that lengthening it again revives nothing.
func (c *Cache) Configure(settings Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if settings == c.settings {
		return
	}
	c.settings = settings
	c.changes++
	for _, allow := range c.allows.Values() {
		allow.limit(settings)
	}
	for _, denial := range c.denials.Values() {
		denial.freshUntil = min(denial.freshUntil, denial.at+settings.DenyTTL)
	}
	now := time.Since(c.born)
	c.allows.resize(settings.MaxAllows, bytesPerAllow, now)
	c.denials.resize(settings.MaxDenials, bytesPerDenial, now)
	c.sheds.resize(settings.MaxDenials, shedOverhead, now)
}

// Fresh returns a verdict that may be given without asking.
func (c *Cache) Fresh(key Key, now time.Time) (Entry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range [...]*boundedLRU[*stored]{c.allows, c.denials} {
		if found, ok := s.Get(key); ok && c.instant(now) < found.freshUntil && !found.expired(now) {
			s.usage.Hits++
			return found.Entry, true
		}
	}
	return Entry{}, false
}

// History is what is remembered of a review.
type History struct {
	// Standing is an allow that is still held, usable or not; Stale is one that
	// may be given if asking fails.
	Standing, Stale bool
	// SingledOut is from the standing allow's Suspicion.
	SingledOut bool
	// These look back one minute. DeniedBriefly stands in for Denied when the
	// last denial was Brief.
	Denied, DeniedBriefly, Shed bool
}

// History returns what is remembered of a review.
func (c *Cache) History(key Key, now time.Time) (h History) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := c.instant(now)
	if allow, ok := c.allows.Peek(key); ok {
		return History{Standing: true, Stale: at < allow.staleUntil && !allow.expired(now), SingledOut: allow.suspicion.SingledOut}
	}
	if denial, ok := c.denials.Peek(key); ok && at < denial.at+memory {
		h.Denied, h.DeniedBriefly = !denial.Brief, denial.Brief
	}
	if last, ok := c.sheds.Peek(key); ok && last.usable(at) {
		h.Shed = true
		c.sheds.usage.Hits++
	}
	return h
}

// Epoch returns the present epoch.
func (c *Cache) Epoch() Epoch {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.epoch
}

// Call is the origin of a verdict.
type Call struct {
	Key   Key
	Owner Owner
	Epoch Epoch
	Sent  time.Time
	// Expiry is the token's own, or zero.
	Expiry time.Time
}

// Store keeps a verdict in place of any earlier one. It returns the allow that a
// denial has ended, if any.
func (c *Cache) Store(call Call, entry Entry) (ended Entry, ok bool) {
	entry.Answer.User = "" // it may hold the token
	entry.Answer.Body = bytes.Clone(entry.Answer.Body)
	now := time.Now()
	value := &stored{Entry: entry, owner: call.Owner}

	c.mu.Lock()
	defer c.mu.Unlock()
	at := c.instant(now)
	if entry.Answer.Verdict != review.Allow {
		// Drop the allow whatever the epoch: left in place, it could be served
		// stale after this revocation.
		ended, ok = c.revoke(call.Key, at)
		if call.Epoch == c.epoch {
			value.at, value.freshUntil, value.staleUntil = at, at+c.settings.DenyTTL, never
			if entry.Brief {
				value.freshUntil = min(value.freshUntil, at+briefly)
			}
			c.denials.put(call.Key, value, at)
		}
		return ended, ok
	}

	// An allow's age counts from the sending: the webhook may have decided at once.
	value.at = c.instant(call.Sent)
	if denial, ok := c.denials.Peek(call.Key); call.Epoch != c.epoch || ok && denial.at > value.at {
		return Entry{}, false // a purge or a denial overtook it
	}
	value.keep = 1 - maxJitter*float64(binary.LittleEndian.Uint16(call.Key[:]))/(1<<16)
	value.freshUntil, value.staleUntil = math.MaxInt64, math.MaxInt64
	if !call.Expiry.IsZero() {
		value.expiry = call.Expiry.Unix()
		value.freshUntil = at + min(call.Expiry.Sub(now), math.MaxInt64-at)
		value.staleUntil = value.freshUntil
	}
	value.limit(c.settings)
	c.denials.Remove(call.Key)
	c.sheds.Remove(call.Key)
	delete(c.onStale, call.Key)
	c.allows.put(call.Key, value, at)
	c.changes++
	return Entry{}, false
}

// Revoke drops an allow, which it returns, and puts nothing in its place.
func (c *Cache) Revoke(key Key) (Entry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.revoke(key, time.Since(c.born))
}

func (c *Cache) revoke(key Key, now instant) (Entry, bool) {
	allow, ok := c.allows.Peek(key)
	if !ok {
		return Entry{}, false
	}
	c.allows.Remove(key)
	delete(c.onStale, key)
	c.changes++
	return allow.aged(now), true
}

// Unshed forgets that a review was turned away.
func (c *Cache) Unshed(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sheds.Remove(key)
}

// Shed remembers that a review was turned away without a verdict.
func (c *Cache) Shed(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Since(c.born)
	c.sheds.put(key, shed(now), now)
}

// Suspect marks a standing allow. A new allow clears the mark.
func (c *Cache) Suspect(key Key, mark Suspicion) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if allow, ok := c.allows.Peek(key); ok {
		allow.suspicion = mark
	}
}

// Suspicion returns a standing allow's mark, which is zero if it has none.
func (c *Cache) Suspicion(key Key) Suspicion {
	c.mu.Lock()
	defer c.mu.Unlock()
	if allow, ok := c.allows.Peek(key); ok {
		return allow.suspicion
	}
	return Suspicion{}
}

// Purge drops the entries whose owner matches, and begins a new epoch.
func (c *Cache) Purge(match func(Owner) bool) (allows, denials int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.epoch++
	c.changes++
	owned := func(s *stored) bool { return match(s.owner) }
	return c.allows.removeIf(owned), c.denials.removeIf(owned)
}

// Stats is the use of a cache's three budgets.
type Stats struct {
	Allows, Denials, Sheds Usage
	// Changes rises whenever the allows change.
	Changes uint64
}

// Stats takes constant time.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Stats{c.allows.report(), c.denials.report(), c.sheds.report(), c.changes}
}
