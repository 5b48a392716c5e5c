// Package cache remembers a webhook's verdicts, and what became of tokens that
// got none. Allows, denials and sheds have separate budgets, so that junk never
// evicts a user.
package cache

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"sync"
	"time"

	"github.com/breakwater/breakwater/proxy/review"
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
	// MaxBytes bounds the size of the allows. If zero, it follows from MaxAllows.
	MaxBytes int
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
	journal journal
	doubt   doubt
	// importedAt is when an allow last came from disk or a peer.
	importedAt time.Time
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
// entry, so that lengthening it again revives nothing. A longer StaleFor extends
// the allows that have not run out.
func (c *Cache) Configure(settings Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if settings == c.settings {
		return
	}
	now, raised := time.Since(c.born), settings.StaleFor-c.settings.StaleFor
	c.settings = settings
	c.changes++
	for _, allow := range c.allows.Values() {
		if raised > 0 {
			allow.extend(raised, now)
		}
		allow.limit(settings)
	}
	for _, denial := range c.denials.Values() {
		denial.freshUntil = min(denial.freshUntil, denial.at+settings.DenyTTL)
	}
	c.allows.resize(settings.MaxAllows, cmp.Or(settings.MaxBytes, max(minBytes, settings.MaxAllows*bytesPerAllow)), now)
	c.denials.resize(settings.MaxDenials, max(minBytes, settings.MaxDenials*bytesPerDenial), now)
	c.sheds.resize(settings.MaxDenials, max(minBytes, settings.MaxDenials*shedOverhead), now)
}

// Fresh returns a verdict that may be given without asking.
func (c *Cache) Fresh(key Key, now time.Time) (Entry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range [...]*boundedLRU[*stored]{c.allows, c.denials} {
		if found, ok := s.Get(key); ok && c.instant(now) < found.freshUntil && !found.expired(now) && !c.doubt.covers(found) {
			s.usage.Hits++
			return found.Entry, true
		}
	}
	return Entry{}, false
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
	value.ceiling = forever
	if !call.Expiry.IsZero() {
		value.expiry = call.Expiry.Unix()
		value.ceiling = at + min(call.Expiry.Sub(now), forever-at)
	}
	value.freshUntil, value.staleUntil = value.ceiling, value.ceiling
	value.limit(c.settings)
	c.denials.Remove(call.Key)
	delete(c.onStale, call.Key)
	c.file(call.Key, value, at)
	return Entry{}, false
}

// file is the one way in for an allow.
func (c *Cache) file(key Key, allow *stored, now instant) {
	c.sheds.Remove(key)
	c.allows.put(key, allow, now)
	allow.serial = c.journal.add(key, c.allows)
	c.changes++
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
