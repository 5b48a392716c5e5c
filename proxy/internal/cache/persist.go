package cache

import (
	"time"

	"github.com/breakwater/breakwater/proxy/internal/review"
)

// Record is an allow as it is kept across a restart, on the wall clock.
type Record struct {
	Key              Key
	Owner            Owner
	Status           int
	Body             []byte
	Sent, StaleUntil time.Time
}

// Export returns the allows that are still good for stale use, least recently
// used first.
func (c *Cache) Export(now time.Time) []Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := c.instant(now)
	var records []Record
	for _, key := range c.allows.Keys() {
		if allow, _ := c.allows.Peek(key); at < allow.staleUntil && !allow.expired(now) {
			end := now.Add(allow.staleUntil - at)
			if expiry := time.Unix(allow.expiry, 0); allow.expiry != 0 && expiry.Before(end) {
				end = expiry
			}
			records = append(records, Record{
				Key: key, Owner: allow.owner, Status: allow.Answer.Status, Body: allow.Answer.Body,
				Sent: now.Add(allow.at - at), StaleUntil: end,
			})
		}
	}
	return records
}

// Restore brings allows back for stale use only, since a revocation may have
// come after they were saved. It returns how many are still usable.
func (c *Cache) Restore(records []Record, now time.Time) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := c.instant(now)
	for _, r := range records {
		if r.Sent.After(now) || !r.StaleUntil.After(now) {
			continue
		}
		allow := &stored{
			owner: r.Owner,
			at:    at + r.Sent.Sub(now), freshUntil: never, staleUntil: at + r.StaleUntil.Sub(now),
		}
		allow.Origin = FromDisk
		allow.Answer = review.Answer{Verdict: review.Allow, Reply: review.Reply{Status: r.Status, ContentType: review.JSON, Body: r.Body}}
		if allow.limit(c.settings); allow.usable(at) {
			c.allows.put(r.Key, allow, at)
			n++
		}
	}
	return n
}
