package cache

import "time"

// staleWatch is how long after a stale answer its caller counts as living on
// them. It outlasts kube-apiserver's own cache, which hides callers from us.
const staleWatch = 5 * time.Minute

// IsFresh reports whether an allow's time permits giving it without asking.
func (c *Cache) IsFresh(a *Allow, now time.Time) bool {
	return now.Sub(c.shared.born) < a.freshUntil && !a.expired(now)
}

// IsStale reports whether an allow's time permits giving it when asking fails.
func (c *Cache) IsStale(a *Allow, now time.Time) bool {
	return now.Sub(c.shared.born) < a.staleUntil && !a.expired(now)
}

// Until returns when an allow stops being fresh, and stale. Each is zero if it is not now.
func (c *Cache) Until(a *Allow, now time.Time) (fresh, stale time.Time) {
	at := now.Sub(c.shared.born)
	if c.IsFresh(a, now) {
		fresh = now.Add(a.freshUntil - at)
	}
	if c.IsStale(a, now) {
		stale = now.Add(a.staleUntil - at)
	}
	return fresh, stale
}

// UseFresh counts a hit, and returns it.
func (c *Cache) UseFresh(a *Allow, now time.Time) Entry {
	a.used = true
	c.allows.usage.Hits++
	return c.Entry(a, now)
}

// UseStale returns an allow for a caller whose asking has failed, if its time permits.
func (c *Cache) UseStale(a *Allow, now time.Time) (Entry, bool) {
	a.used = true
	_, living := c.onStale[a.Key]
	usable := c.IsStale(a, now)
	if usable || living {
		c.onStale[a.Key] = now.Sub(c.shared.born)
	}
	if !usable {
		return Entry{}, false
	}
	return c.Entry(a, now), true
}

// StaleRunsOut returns when the first caller now living on stale answers loses
// them, or zero if there is none. It is in the past once one has been turned away.
func (c *Cache) StaleRunsOut(now time.Time) (first time.Time) {
	at := now.Sub(c.shared.born)
	for key, served := range c.onStale {
		until := c.Allow(key).staleUntil
		if until == never || at-served > staleWatch {
			continue
		}
		// One that ran out and has not been back has cost nobody anything.
		matters := at < until || served >= until
		if end := now.Add(until - at); matters && (first.IsZero() || end.Before(first)) {
			first = end
		}
	}
	return first
}
