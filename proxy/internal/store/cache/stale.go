package cache

import "time"

// staleWatch is how long after a stale answer its caller counts as living on
// them. It outlasts kube-apiserver's own cache, which hides callers from us.
const staleWatch = 5 * time.Minute

// Stale returns an allow to give because asking has failed.
func (c *Cache) Stale(key Key, now time.Time) (Entry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	allow, ok := c.allows.Get(key)
	if !ok || c.instant(now) >= allow.staleUntil || allow.expired(now) || c.doubt.covers(allow) {
		if _, living := c.onStale[key]; living {
			c.onStale[key] = c.instant(now)
		}
		return Entry{}, false
	}
	if len(c.onStale) < c.settings.MaxAllows {
		c.onStale[key] = c.instant(now)
	}
	return allow.aged(c.instant(now)), true
}

// StaleRunsOut returns when the first caller now living on stale answers loses
// them, or zero if there is none. It is in the past once one has been turned away.
func (c *Cache) StaleRunsOut(now time.Time) (first time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := c.instant(now)
	for key, served := range c.onStale {
		allow, ok := c.allows.Peek(key)
		if !ok || allow.staleUntil == never || at-served > staleWatch {
			delete(c.onStale, key)
			continue
		}
		// One that ran out and has not been back has cost nobody anything.
		matters := at < allow.staleUntil || served >= allow.staleUntil
		if end := now.Add(allow.staleUntil - at); matters && (first.IsZero() || end.Before(first)) {
			first = end
		}
	}
	return first
}
