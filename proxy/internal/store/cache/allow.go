package cache

import (
	"encoding/binary"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

const (
	// allowOverhead is an Allow, its line, and its slots in three maps. A test weighs it.
	allowOverhead = 320
	// maxJitter is the most by which an allow's fresh time is cut, so that entries
	// filled together do not expire together. The key picks the share.
	maxJitter = 0.1
	// StaleWatch is how long after a stale answer its caller counts as living on
	// them. It outlasts kube-apiserver's own cache, which hides callers from us.
	StaleWatch = 5 * time.Minute
)

// Origin is where an allow came from. Only one from this process is ever fresh.
type Origin uint8

// The origins.
const (
	FromProcess Origin = iota
	FromDisk
	FromPeer
)

func (o Origin) String() string { return [...]string{"process", "disk", "peer"}[o] }

// Allow is a standing allow, usable or not. Half a million must fit in memory.
type Allow struct {
	row
	Owner
	Checks
	rules uint64
	// The reply is opening(opened) and then rest.
	rest                         string
	sent, freshUntil, staleUntil instant
	// ceiling is the token's own end, which no reload moves. expiry is the same in
	// Unix seconds, or zero: that copy catches a wall clock that jumps forward.
	ceiling instant
	expiry  int64
	// status is counted from 200.
	status, opened uint8
	Origin         Origin
	unsure         bool
}

// opening returns a text that most allows begin with, and so need not hold.
func opening(n uint8) string {
	const (
		token, user    = `{"kind":"TokenReview","apiVersion":"`, `","status":{"authenticated":true,"user":{"username":"`
		access, status = `{"kind":"SubjectAccessReview","apiVersion":"`, `","status":{"allowed":true`
	)
	return [...]string{
		token + string(review.TokenV1beta1) + user, token + string(review.TokenV1) + user,
		access + string(review.AccessV1beta1) + status, access + string(review.AccessV1) + status, "",
	}[n]
}

// Answer returns the allow as it was filed.
func (a *Allow) Answer() review.Answer {
	head := opening(a.opened)
	body := append(append(make([]byte, 0, len(head)+len(a.rest)), head...), a.rest...)
	return review.Answer{Verdict: review.Allow, Reply: review.Reply{Status: http.StatusOK + int(a.status), ContentType: review.JSON, Body: body}}
}

// size allows for the allocator, which rounds up by a sixteenth on average.
func (a *Allow) size() int { return allowOverhead + len(a.rest)*17/16 }

func (a *Allow) usable(now instant) bool { return now < max(a.freshUntil, a.staleUntil) }

// limit shortens an allow's life to what settings permit.
func (a *Allow) limit(settings Settings) {
	kept := 1 - maxJitter*float64(binary.LittleEndian.Uint16(a.Key[:]))/(1<<16)
	a.freshUntil = min(a.freshUntil, a.sent+time.Duration(float64(settings.AllowTTL)*kept))
	a.staleUntil = min(a.staleUntil, a.sent+settings.Life())
	if settings.StaleFor == 0 {
		a.staleUntil = never
	}
}

// lasts reports whether one of an allow's ends is yet to come, by both clocks.
func (c *Cache) lasts(a *Allow, end instant) bool {
	return c.shared.now() < end && (a.expiry == 0 || time.Now().Unix() < a.expiry)
}

// IsFresh reports whether an allow's time permits giving it without asking.
func (c *Cache) IsFresh(a *Allow) bool { return c.lasts(a, a.freshUntil) }

// IsStale reports whether an allow's time permits giving it when asking fails.
func (c *Cache) IsStale(a *Allow) bool { return c.lasts(a, a.staleUntil) }

// Entry returns an allow as a lookup does.
func (c *Cache) Entry(a *Allow) Entry {
	return Entry{Answer: a.Answer(), Rules: a.rules, Origin: a.Origin, Age: c.shared.now() - a.sent}
}

// UseFresh counts a hit, and returns it.
func (c *Cache) UseFresh(a *Allow) Entry {
	a.used = true
	c.allows.usage.Hits++
	return c.Entry(a)
}

// UseStale returns an allow for a caller whose asking has failed, if its time permits.
func (c *Cache) UseStale(a *Allow) (Entry, bool) {
	a.used = true
	_, living := c.onStale[a.Key]
	usable := c.IsStale(a)
	if usable || living {
		c.onStale[a.Key] = c.shared.now()
	}
	if !usable {
		return Entry{}, false
	}
	return c.Entry(a), true
}

// StaleRunsOut returns when the first caller now living on the caches' stale answers loses
// them, or zero if there is none. It is in the past once one has been turned away.
func StaleRunsOut(now time.Time, caches ...*Cache) (first time.Time) {
	for _, c := range caches {
		at := now.Sub(c.shared.born)
		for key, served := range c.onStale {
			// One that ran out and has not been back has cost nobody anything.
			until := c.Allow(key).staleUntil
			matters := until != never && at-served <= StaleWatch && (at < until || served >= until)
			if end := now.Add(until - at); matters && (first.IsZero() || end.Before(first)) {
				first = end
			}
		}
	}
	return first
}
