package callers

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
)

// Streak is the distinct tokens that the webhook has denied since it last allowed one.
type Streak struct {
	LastAllow, LastDenial time.Time
	// Tokens leaves out service-account tokens, which most webhooks never allow.
	Tokens int
	// Known had a standing allow. Lookalikes are of a family that has passed, and
	// Usual is how many of those have lately come in a row before an allow.
	Known, Lookalikes, Usual int
	// Unread were turned down by HTTP 401 or 403 with no review in the reply, as a
	// server does when it rejects the caller itself.
	Unread int
}

// usualFor is how long a long run of denials makes another look usual.
const usualFor = 10 * time.Minute

type streak struct {
	Streak
	usualAt time.Time
	tokens  ring
}

func (s *streak) allowed(now time.Time) {
	if s.Lookalikes >= s.Usual || now.Sub(s.usualAt) > usualFor {
		s.Usual, s.usualAt = s.Lookalikes, now
	}
	s.Streak, s.tokens = Streak{LastAllow: now, Usual: s.Usual}, s.tokens[:0]
}

func (s *streak) denied(e *event.Request, token uint64, familyPassed bool, now time.Time) {
	known := e.Flow == breaker.Known
	if e.Claims.ServiceAccount && !known {
		return
	}
	if s.LastDenial = now; !s.tokens.add(token) {
		return
	}
	s.Tokens++
	if known {
		s.Known++
	}
	if familyPassed {
		s.Lookalikes++
	}
	if unread(e.Answer.Reply) {
		s.Unread++
	}
}

func unread(reply review.Reply) bool {
	if reply.Status != http.StatusUnauthorized && reply.Status != http.StatusForbidden {
		return false
	}
	var body struct{ Status *struct{} }
	return json.Unmarshal(reply.Body, &body) != nil || body.Status == nil
}

// ring remembers the last ringSize distinct hashes.
type ring []uint64

const ringSize = 64

// add reports whether a hash is new.
func (r *ring) add(hash uint64) bool {
	if slices.Contains(*r, hash) {
		return false
	}
	if len(*r) == ringSize {
		*r = slices.Delete(*r, 0, 1)
	}
	*r = append(*r, hash)
	return true
}
