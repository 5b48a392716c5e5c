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
	// tokens are those of the streak. lately outlasts it.
	tokens, lately ring
	// overturned counts the tokens that were denied and then allowed, until a minute passes without one.
	overturned   int
	overturnedAt time.Time
	// These bound the latest run of failures and sheds with under a minute between them.
	firstFailure, lastFailure time.Time
}

func (s *streak) allowed(token uint64, now time.Time) {
	if s.Lookalikes >= s.Usual || now.Sub(s.usualAt) > usualFor {
		s.Usual, s.usualAt = s.Lookalikes, now
	}
	s.Streak, s.tokens = Streak{LastAllow: now, Usual: s.Usual}, s.tokens[:0]
	if i := slices.Index(s.lately, token); i >= 0 {
		s.lately = slices.Delete(s.lately, i, i+1)
		s.overturned, s.overturnedAt = s.overturnedLately(now)+1, now
	}
}

func (s *streak) overturnedLately(now time.Time) int {
	if now.Sub(s.overturnedAt) > spans*span {
		return 0
	}
	return s.overturned
}

func (s *streak) unanswered(now time.Time) {
	if now.Sub(s.lastFailure) > spans*span {
		s.firstFailure = now
	}
	s.lastFailure = now
}

func (s *streak) denied(e *event.Request, token uint64, familyPassed bool, now time.Time) {
	s.lately.add(token)
	known := e.Flow == breaker.Known
	if e.Claims.ServiceAccount && !known {
		return
	}
	s.LastDenial = now
	if slices.Contains(s.tokens, token) {
		return
	}
	s.tokens.add(token)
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

func (r *ring) add(hash uint64) {
	if !slices.Contains(*r, hash) {
		*r = append((*r)[max(0, len(*r)+1-ringSize):], hash)
	}
}
