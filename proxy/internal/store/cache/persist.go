package cache

import (
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

// sameCall is the most by which two copies of one allow are taken to differ in
// age, after their different ways here.
const sameCall = time.Second

// Record is an allow as it is kept across a restart, or told to a peer.
type Record struct {
	Mark
	Status int
	// Body is shared with the cache, and must not be changed.
	Body       []byte
	StaleUntil time.Time
	// Expiry is the time past which nothing may extend it, or zero.
	Expiry time.Time
	// FromPeer keeps a restart from making a peer's word this instance's own.
	FromPeer bool
}

// Export returns the allows that are still good for stale use, least recently
// used first.
func (c *Cache) Export(now time.Time) []Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	records := make([]Record, 0, c.allows.Len())
	for _, key := range c.allows.Keys() {
		allow, _ := c.allows.Peek(key)
		if r, ok := c.record(key, allow, now); ok {
			records = append(records, r)
		}
	}
	return records
}

func (c *Cache) record(key Key, allow *stored, now time.Time) (Record, bool) {
	at := c.instant(now)
	if at >= allow.staleUntil || allow.expired(now) {
		return Record{}, false
	}
	r := Record{Mark: c.mark(key, allow, now), Status: allow.Answer.Status, Body: allow.Answer.Body, StaleUntil: now.Add(allow.staleUntil - at)}
	r.FromPeer = allow.Origin == FromPeer
	if allow.expiry != 0 {
		r.Expiry = now.Add(min(allow.ceiling-at, time.Unix(allow.expiry, 0).Sub(now)))
		if r.Expiry.Before(r.StaleUntil) {
			r.StaleUntil = r.Expiry
		}
	}
	return r, true
}

// Restore brings allows back for stale use only, since a revocation may have
// come after they were saved. It returns how many are still usable.
func (c *Cache) Restore(records []Record, now time.Time) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range records {
		origin := FromDisk
		if r.Unsure = true; r.FromPeer {
			origin = FromPeer
		}
		if allow, ok := c.revive(r, origin, now); ok {
			c.file(r.Key, allow, c.instant(now))
			n++
		}
	}
	return n
}

// Learn keeps a peer's allow for stale use only, unless something as good or
// newer is known of its review. If that is a believed denial, it returns when that came.
func (c *Cache) Learn(r Record, now time.Time) (denied time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	allow, ok := c.revive(r, FromPeer, now)
	if !ok {
		return time.Time{}
	}
	if held, ok := c.allows.Peek(r.Key); ok && (c.instant(now) < held.freshUntil || !allow.supersedes(held)) {
		return time.Time{}
	}
	if denial, ok := c.denials.Peek(r.Key); ok && !denial.Unbelieved && denial.at >= allow.at {
		return c.mark(r.Key, denial, now).Sent
	}
	c.fileUnlessDenied(r.Key, allow, c.instant(now))
	return time.Time{}
}

// Imported reports whether an allow from disk or a peer may still be usable.
func (c *Cache) Imported(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.importedAt.IsZero() && now.Sub(c.importedAt) <= c.settings.AllowTTL+c.settings.StaleFor
}

// supersedes never goes by an age that a wrong clock may have made too small.
func (s *stored) supersedes(held *stored) bool {
	return !s.unsure && (s.at > held.at+sameCall || held.unsure && s.at > held.at-sameCall)
}

func (c *Cache) fileUnlessDenied(key Key, allow *stored, now instant) {
	if denial, ok := c.denials.Peek(key); ok && denial.Unbelieved {
		c.denials.Remove(key)
	} else if ok && (allow.unsure || denial.at >= allow.at) {
		return
	}
	c.file(key, allow, now)
}

// revive gives a record the shorter of its own life and the one that settings permit.
func (c *Cache) revive(r Record, origin Origin, now time.Time) (*stored, bool) {
	if r.Sent.After(now) || !r.StaleUntil.After(now) || now.Sub(r.Sent) >= c.settings.AllowTTL+c.settings.StaleFor {
		return nil, false
	}
	at := c.instant(now)
	until := func(t time.Time) instant { return at + min(t.Sub(now), forever-max(at, 0)) }
	allow := &stored{owner: r.Owner, unsure: r.Unsure, at: until(r.Sent), freshUntil: never, ceiling: forever}
	if !r.Expiry.IsZero() {
		allow.ceiling, allow.expiry = until(r.Expiry), r.Expiry.Unix()+1
	}
	allow.staleUntil = min(until(r.StaleUntil), allow.ceiling)
	allow.Origin, c.importedAt = origin, now
	allow.Answer = review.Answer{Verdict: review.Allow, Reply: review.Reply{Status: r.Status, ContentType: review.JSON, Body: r.Body}}
	allow.limit(c.settings)
	return allow, allow.usable(at)
}
