package cache

import (
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

// doubt stands for the tombstones that were made under another secret. Only a
// review's own text can tell whether one of them is about it.
type doubt struct {
	count uint64
	until instant
}

func (d doubt) covers(s *stored) bool {
	return s.vetted != d.count && s.Answer.Verdict == review.Allow && (s.unsure || s.at <= d.until)
}

// Doubt withholds each allow that a tombstone of this time could end, until it
// has been refiled.
func (c *Cache) Doubt(until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.doubt.count++; c.doubt.count == 1 {
		c.doubt.until = never
	}
	c.doubt.until = max(c.doubt.until, c.instant(until))
}

// Held is a standing allow, usable or not. It is not for giving.
type Held struct {
	Mark
	Entry
	Doubted bool
}

// Held returns a standing allow.
func (c *Cache) Held(key Key) (Held, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	allow, ok := c.allows.Peek(key)
	if !ok {
		return Held{}, false
	}
	return Held{c.mark(key, allow, time.Now()), allow.Entry, c.doubt.covers(allow)}, true
}

// Refile clears an allow of doubt, and moves it to the key that its review has
// today. One that moves is good for stale use only.
func (c *Cache) Refile(from, to Key, owner Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	allow, ok := c.allows.Peek(from)
	if !ok {
		return
	}
	if allow.vetted = c.doubt.count; from == to {
		return
	}
	now := time.Since(c.born)
	c.revoke(from, now)
	allow.owner, allow.freshUntil = owner, never
	c.fileUnlessDenied(to, allow, now)
}
