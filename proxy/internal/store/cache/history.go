package cache

import "time"

// History is what is remembered of a review.
type History struct {
	// Standing is an allow that is still held, usable or not; Stale is one that
	// may be given if asking fails.
	Standing, Stale bool
	// FromPeer means that the standing allow is only a peer's word.
	FromPeer bool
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
		return History{
			Standing: true, Stale: at < allow.staleUntil && !allow.expired(now),
			FromPeer: allow.Origin == FromPeer, SingledOut: allow.suspicion.SingledOut,
		}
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
