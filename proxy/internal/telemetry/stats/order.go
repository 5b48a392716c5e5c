package stats

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
)

// What no count can show, since it lies in the order of events.

const (
	// allowMemory is how long an allow shows that the webhook can give one. It
	// covers our cache and kube-apiserver's, behind which users can be busy unseen.
	allowMemory = 5 * time.Minute
	// usualFor is how long a long run of denials makes another look usual.
	usualFor = 10 * time.Minute
	// few is the most sources that can share the blame for failures.
	few = 8
	// repeats is how often a thing must have happened to be no accident.
	repeats  = 3
	ringSize = 64
)

// Verdicts follows the webhook's latest verdicts on tokens.
type Verdicts struct {
	Streak
	LastAllow time.Time
	// Stopped means that none has been allowed since tokens began to go without a verdict.
	Stopped     bool
	lastFailure time.Time
	// usual is how many lookalikes have lately been denied in a row before an allow.
	usual   int
	usualAt time.Time
	// lately has the tokens last denied. It outlasts the streak.
	lately ring
}

// Streak is the distinct tokens that the webhook has denied since it last allowed one.
type Streak struct {
	// Denied leaves out service-account tokens, which most webhooks never allow. Of
	// those, Known had a standing allow, and Lookalikes are of a family that has passed.
	Denied, Known, Lookalikes int
	// Unread were turned down by HTTP 401 or 403 with no review in the reply, as a
	// server does when it rejects the caller itself.
	Unread     int
	lastDenial time.Time
	tokens     ring
}

// Allowing reports whether the webhook has lately allowed a token.
func (v *Verdicts) Allowing() bool { return time.Since(v.LastAllow) < allowMemory }

// allowed returns 1 if the token had been denied.
func (v *Verdicts) allowed(token uint64) (overturned uint64) {
	v.LastAllow, v.Stopped = time.Now(), false
	if v.Lookalikes >= v.usual || v.LastAllow.Sub(v.usualAt) > usualFor {
		v.usual, v.usualAt = v.Lookalikes, v.LastAllow
	}
	v.Streak = Streak{}
	if i := slices.Index(v.lately, token); i >= 0 {
		v.lately = slices.Delete(v.lately, i, i+1)
		return 1
	}
	return 0
}

func (v *Verdicts) unanswered() {
	v.Stopped = v.Stopped || time.Since(v.lastFailure) > window
	v.lastFailure = time.Now()
}

func (v *Verdicts) denied(e *event.Request, token uint64, familyPassed bool) {
	v.lately.add(token)
	known := e.Flow == breaker.Known
	if e.Claims.ServiceAccount && !known {
		return
	}
	v.lastDenial = time.Now()
	if slices.Contains(v.tokens, token) {
		return
	}
	v.tokens.add(token)
	v.Denied++
	if known {
		v.Known++
	}
	if familyPassed {
		v.Lookalikes++
	}
	if unread(e.Answer.Reply) {
		v.Unread++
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

func (r *ring) add(hash uint64) {
	if !slices.Contains(*r, hash) {
		*r = append((*r)[max(0, len(*r)+1-ringSize):], hash)
	}
}

// suspects tells a few sources that keep failing from a webhook that fails for
// anyone. The difference is that others were answered after they began.
type suspects struct {
	// failing has the latest few+1 sources to fail, which is enough to tell "more than a few".
	failing       []suspect
	otherAnswered bool
}

type suspect struct {
	source   uint64
	failures int
	last     time.Time
}

func (s *suspects) note(source uint64, failed, answered bool) {
	s.forget()
	switch i := slices.IndexFunc(s.failing, func(f suspect) bool { return f.source == source }); {
	case answered && i < 0:
		s.otherAnswered = true
	case failed && i >= 0:
		s.failing[i] = suspect{source, s.failing[i].failures + 1, time.Now()}
	case failed:
		s.failing = append(s.failing[max(0, len(s.failing)-few):], suspect{source, 1, time.Now()})
		s.otherAnswered = false
	}
}

func (s *suspects) forget() {
	s.failing = slices.DeleteFunc(s.failing, func(f suspect) bool { return time.Since(f.last) > window })
}

// blamed returns how many sources account for every recent failure, or zero.
func (s *suspects) blamed() int {
	s.forget()
	failures := 0
	for _, f := range s.failing {
		failures += f.failures
	}
	if len(s.failing) > few || failures < repeats*len(s.failing) || !s.otherAnswered {
		return 0
	}
	return len(s.failing)
}
