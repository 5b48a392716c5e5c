package cache

import (
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

// Mark is what a purge or a tombstone knows an entry by.
type Mark struct {
	Key   Key
	Owner Owner
	// Sent is when an allow's call was sent, or a denial came.
	Sent time.Time
	// Unsure marks an allow that has been through a state file, here or at a peer.
	// Its age rests on a wall clock, which may have been set back meanwhile.
	Unsure bool
	Denial bool
}

func (c *Cache) mark(key Key, s *stored, now time.Time) Mark {
	return Mark{Key: key, Owner: s.owner, Sent: now.Add(s.at - c.instant(now)), Unsure: s.unsure, Denial: s.Answer.Verdict != review.Allow}
}

// Purge drops the entries that match, and begins a new epoch.
func (c *Cache) Purge(match func(Mark) bool) (allows, denials int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.epoch++
	c.changes++
	now := time.Now()
	matches := func(key Key, s *stored) bool { return match(c.mark(key, s, now)) }
	return c.allows.removeIf(matches), c.denials.removeIf(matches)
}

// NewEpoch keeps the calls under way from storing their verdicts.
func (c *Cache) NewEpoch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.epoch++
}

// Secrets adds to a set the secret of each allow that has not run out.
func (c *Cache) Secrets(used map[SecretID]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Since(c.born)
	for _, allow := range c.allows.Values() {
		if allow.usable(now) {
			used[allow.owner.Under] = true
		}
	}
}
