package cache

import (
	"bytes"
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

const (
	// remembered is how long a denial or a shed bears on a token's rank.
	remembered = time.Minute
	// briefly is how long a denial is fresh that has not earned DenyTTL.
	briefly = time.Second
	// lull is how long with no allow means that nobody is being allowed.
	lull = time.Second
	// The bytes of an entry besides its reply: itself, its line and its map slot.
	denialOverhead = 320
	shedOverhead   = 120
)

type denial struct {
	row
	Entry
	owner                Owner
	sent, at, freshUntil instant
	brief, inLull        bool
}

func (d *denial) size() int               { return denialOverhead + cap(d.Answer.Body) }
func (d *denial) usable(now instant) bool { return now < d.freshUntil }

// shed is when a token was last turned away without a verdict.
type shed struct {
	row
	at instant
}

func (*shed) size() int                 { return shedOverhead }
func (s *shed) usable(now instant) bool { return now < s.at+remembered }

// Allowed notes that the webhook has allowed someone promptly.
func (c *Cache) Allowed() { c.allowedAt = c.shared.now() }

// Revoked notes that the webhook has denied someone who had an allow.
func (c *Cache) Revoked() { c.revokedAt = c.shared.now() }

// Deny files a verdict other than an allow. Only an explicit denial takes the place
// of a later call's verdict.
func (c *Cache) Deny(m Mark, entry Entry) {
	now, held := c.shared.now(), c.denials.get(m.Key)
	d := &denial{row: row{Key: m.Key}, Entry: entry, owner: m.Owner, sent: m.Sent.Sub(c.shared.born), at: now, freshUntil: now + c.settings.DenyTTL}
	if held != nil && held.sent > d.sent && (entry.Answer.Verdict != review.Deny || entry.Unbelieved) {
		return
	}
	d.Answer.Body = bytes.Clone(d.Answer.Body)
	if c.settings.AutoDenyTTL {
		// With no proxy, a denial that kube-apiserver does not cache costs its bearer one
		// request. It earns DenyTTL by repeating, unless everyone is being denied.
		repeats := held != nil && now < held.at+remembered
		d.brief, d.inLull = entry.Answer.Uncached && !entry.Unbelieved && !repeats, c.allowedAt < now-lull
		if d.brief || entry.Answer.Uncached && !entry.Unbelieved && c.revokedAt > c.allowedAt {
			d.freshUntil = min(d.freshUntil, now+briefly)
		}
	}
	c.denials.put(d)
}

// UseDenial returns a denial that is fresh, and counts the hit. One from a time when
// nobody was being allowed may be an outage's, and ends when somebody is.
func (c *Cache) UseDenial(key Key) (Entry, bool) {
	d := c.denials.get(key)
	if d == nil || !d.usable(c.shared.now()) || d.inLull && c.allowedAt > d.at {
		return Entry{}, false
	}
	d.used = true
	c.denials.usage.Hits++
	return d.Entry, true
}

// DropDenials removes each denial whose mark is picked. The mark's Sent is when the denial came.
func (c *Cache) DropDenials(pick func(Mark) bool) {
	for _, d := range c.denials.since(0) {
		if pick(Mark{Key: d.Key, Owner: d.owner, Sent: c.shared.born.Add(d.at)}) {
			c.denials.remove(d, false)
		}
	}
}

// History is what is remembered of a review.
type History struct {
	// Standing is an allow that is still held, usable or not; Stale is one that
	// may be given if asking fails.
	Standing, Stale bool
	// FromPeer means that the standing allow is only a peer's word.
	FromPeer bool
	// AnyAllow means that the bearer may have an allow, for this review or another.
	AnyAllow bool
	// Sent is when the standing allow's call went out, or zero if that is unsure.
	Sent time.Time
	// These look back one minute. A denial that may be a stray error does not count.
	Denied, Shed bool
	// Serial is the last tombstone's. A call that is sent from now on is newer than all up to it.
	Serial uint64
}

// History returns what is remembered of a review.
func (c *Cache) History(key Key) (h History) {
	if a := c.Allow(key); a != nil {
		if !a.unsure {
			h.Sent = c.Mark(a).Sent
		}
		h.Standing, h.Stale, h.FromPeer = true, c.IsStale(a), a.Origin == FromPeer
		return h
	}
	at := c.shared.now()
	if d := c.denials.get(key); d != nil {
		h.Denied = at < d.at+remembered && !d.brief
	}
	if s := c.sheds.get(key); s != nil && s.usable(at) {
		h.Shed = true
		c.sheds.usage.Hits++
	}
	return h
}

// Shed remembers that a review was turned away without a verdict.
func (c *Cache) Shed(key Key) { c.sheds.put(&shed{row{Key: key}, c.shared.now()}) }
