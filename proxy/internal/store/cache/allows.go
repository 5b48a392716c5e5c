package cache

import (
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

// sameCall is the most by which two copies of one allow are taken to differ in
// age, after their different ways here.
const sameCall = time.Second

// Owner is what tombstones find an entry by, besides its key.
type Owner struct {
	// Token stands for the bearer: a token or, in an access review, all that is asked.
	Token Key `json:"tokenHMAC"`
	User  Key `json:"userHMAC"`
	// Under is the secret behind these two, and behind the entry's key.
	Under SecretID `json:"under"`
}

// Checks are the serial numbers up to which no tombstone ends an allow. Met is for those that
// name its key or owner, and Vetted for those that only its review's own text can be matched with.
type Checks struct{ Met, Vetted uint64 }

// Mark is what a tombstone knows an allow by.
type Mark struct {
	Key Key `json:"key"`
	Owner
	// Sent is the earliest that its call can have been sent.
	Sent time.Time `json:"sent"`
	// Unsure marks an allow that has been through a state file, here or at a peer.
	// Its age rests on a wall clock, which may have been set back meanwhile.
	Unsure bool `json:"-"`
	Checks `json:"-"`
}

// Record is an allow outside a cache. Its JSON is part of the state file's format.
type Record struct {
	Mark
	Status     int       `json:"status"`
	Body       string    `json:"body"`
	StaleUntil time.Time `json:"staleUntil"`
	// Expiry is the time past which nothing may extend it, or zero.
	Expiry time.Time `json:"expiry,omitzero"`
	// FromPeer keeps a restart from making a peer's word this instance's own.
	FromPeer bool `json:"fromPeer,omitzero"`
}

// HasStatusOfAllow checks a record from outside against client-go's range.
func (r *Record) HasStatusOfAllow() bool {
	return http.StatusOK <= r.Status && r.Status <= http.StatusPartialContent
}

// user is the latest answer about a user, kept while any allow of theirs is held.
type user struct {
	newest *Allow
	allows int
}

// Allow returns the allow under a key, or nil.
func (c *Cache) Allow(key Key) *Allow { return c.allows.get(key) }

// Newest returns the latest allow of an Owner.User, which may have been dropped since, or nil.
func (c *Cache) Newest(name Key) *Allow { return c.users[name.short()].newest }

// Since yields the allows filed after a serial number. They may be dropped on the way.
func (c *Cache) Since(serial uint64) iter.Seq2[uint64, *Allow] { return c.allows.since(serial) }

// Drop removes the allow under a key, if there is one.
func (c *Cache) Drop(key Key) { c.allows.drop(key) }

// Mark returns what a tombstone knows an allow by.
func (c *Cache) Mark(a *Allow) Mark {
	return Mark{Key: a.Key, Owner: a.Owner, Sent: c.shared.date(a.sent), Unsure: a.unsure, Checks: a.Checks}
}

// Record returns an allow by today's wall clock. Its StaleUntil means nothing unless IsStale.
func (c *Cache) Record(a *Allow) Record {
	answer := a.Answer()
	r := Record{Mark: c.Mark(a), Status: answer.Status, Body: string(answer.Body), StaleUntil: c.shared.date(a.staleUntil), FromPeer: a.Origin == FromPeer}
	if a.expiry != 0 {
		now := time.Now()
		r.Expiry = now.Add(min(a.ceiling-now.Sub(c.shared.born), time.Unix(a.expiry, 0).Sub(now)))
	}
	return r
}

// Keep files an allow that the webhook has just given, unless a later call's is held.
// The record's StaleUntil is ignored.
func (c *Cache) Keep(r Record, rules uint64) {
	a := c.newAllow(r, time.Now())
	if held := c.Allow(r.Key); held != nil && !held.unsure && held.sent > a.sent {
		return
	}
	a.rules, a.freshUntil, a.staleUntil = rules, a.ceiling, a.ceiling
	a.limit(c.settings)
	c.denials.drop(r.Key)
	c.file(a)
}

// Adopt files an allow from disk, a peer or another key, for stale use only and for
// the shorter of its own life and this cache's. One as good that is held stays.
func (c *Cache) Adopt(r Record, origin Origin) {
	now := time.Now()
	if r.Sent.After(now) || now.Sub(r.Sent) >= c.settings.Life() || !r.StaleUntil.After(now) {
		return
	}
	a, at := c.newAllow(r, now), now.Sub(c.shared.born)
	a.Origin, a.freshUntil = origin, never
	a.staleUntil = min(at+min(r.StaleUntil.Sub(now), c.settings.Life()), a.ceiling)
	a.limit(c.settings)
	if held := c.Allow(r.Key); !a.usable(at) || held != nil && (at < held.freshUntil || !a.supersedes(held)) {
		return
	}
	if d := c.denials.get(r.Key); d != nil && d.Unbelieved {
		c.denials.drop(r.Key)
	}
	c.file(a)
}

// supersedes never goes by an age that a wrong clock may have made too small.
func (a *Allow) supersedes(held *Allow) bool {
	return !a.unsure && (a.sent > held.sent+sameCall || held.unsure && a.sent > held.sent-sameCall)
}

func (c *Cache) newAllow(r Record, now time.Time) *Allow {
	at := now.Sub(c.shared.born)
	a := &Allow{row: row{Key: r.Key}, Owner: r.Owner, Checks: r.Checks, sent: at - now.Sub(r.Sent), ceiling: forever, unsure: r.Unsure}
	for !strings.HasPrefix(r.Body, opening(a.opened)) {
		a.opened++
	}
	a.status, a.rest = uint8(r.Status-http.StatusOK), strings.Clone(r.Body[len(opening(a.opened)):])
	if !r.Expiry.IsZero() {
		a.ceiling = at + min(r.Expiry.Sub(now), forever-at)
		a.expiry = r.Expiry.Add(time.Second - 1).Unix()
	}
	return a
}

// file is the one way in for an allow.
func (c *Cache) file(a *Allow) {
	c.shared.Changes++
	c.shared.bearers[uint32(a.Token.short())]++
	if c.Kind == review.TokenReview {
		u := c.users[a.User.short()]
		if u.newest == nil || a.sent >= u.newest.sent {
			u.newest = a
		}
		c.users[a.User.short()] = user{u.newest, u.allows + 1}
	}
	c.sheds.drop(a.Key)
	c.allows.put(a)
}

func (c *Cache) unindex(a *Allow, evicted bool) {
	c.shared.Changes++
	delete(c.onStale, a.Key)
	if bearer := uint32(a.Token.short()); evicted {
		c.shared.Evicted = append(c.shared.Evicted, bearer)
	} else {
		c.shared.uncount(bearer)
	}
	if u := c.users[a.User.short()]; u.allows > 1 {
		c.users[a.User.short()] = user{u.newest, u.allows - 1}
	} else {
		delete(c.users, a.User.short())
	}
}
