package cache

import (
	"encoding/binary"
	"net/http"
	"strings"
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

const (
	// allowOverhead is an Allow, its line, and its slots in three maps. A test weighs it.
	allowOverhead = 320
	// maxJitter is the most by which an allow's fresh time is cut, so that entries
	// filled together do not expire together. The key picks the share.
	maxJitter = 0.1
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

// Owner is what tombstones find an entry by, besides its key.
type Owner struct {
	// Token stands for the bearer: a token or, in an access review, all that is asked.
	Token Key `json:"tokenHMAC"`
	User  Key `json:"userHMAC"`
	// Under is the secret behind these two, and behind the entry's key.
	Under SecretID `json:"under"`
}

// Checks are the serial numbers up to which no tombstone ends an allow.
type Checks struct {
	// Met is for those that name its key or owner, and Vetted for those that only
	// its review's own text can be matched with.
	Met, Vetted uint64
}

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

func (a *Allow) setReply(status int, body string) {
	for !strings.HasPrefix(body, opening(a.opened)) {
		a.opened++
	}
	a.status, a.rest = uint8(status-http.StatusOK), strings.Clone(body[len(opening(a.opened)):])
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

func (a *Allow) expired(now time.Time) bool { return a.expiry != 0 && now.Unix() >= a.expiry }

// limit shortens an allow's life to what settings permit.
func (a *Allow) limit(settings Settings) {
	kept := 1 - maxJitter*float64(binary.LittleEndian.Uint16(a.Key[:]))/(1<<16)
	a.freshUntil = min(a.freshUntil, a.sent+time.Duration(float64(settings.AllowTTL)*kept))
	a.staleUntil = min(a.staleUntil, a.sent+settings.Life())
	if settings.StaleFor == 0 {
		a.staleUntil = never
	}
}
