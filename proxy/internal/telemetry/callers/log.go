// Package callers follows who is behind the reviews of one webhook, in fixed
// space: who is busiest, whose reviews fail, and whether anyone is still allowed.
// It sees only reviews that missed the cache, since a hit is not parsed.
package callers

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

const (
	// maxName is the most of a user's name or a path that is kept.
	maxName = 128
	// maxLogins is how many users are watched for tokens that are always new.
	maxLogins = 256
	// minSecret is how many bytes of a token are too many to guess.
	minSecret = 16
)

// Log is safe for concurrent use.
type Log struct {
	tracker *family.Tracker
	seed    maphash.Seed

	mu sync.Mutex
	// spanBegan is the start of the tables' newest span, and began of their first ever.
	began, spanBegan time.Time
	families         table[family.Key, family.Name]
	users, paths     table[uint64, string]

	sources, services suspects
	streak            streak
	logins            Logins
	failedLogins      ring
	// newTokens counts, for each of the latest users, the new tokens since one was last seen again.
	newTokens *simplelru.LRU[uint64, int]
}

// Logins counts the reviews of tokens that had no standing allow, in the families
// that bring real logins. A token that keeps going without a verdict counts once.
type Logins struct{ Answered, Failed, Shed uint64 }

// New returns an empty log.
func New(tracker *family.Tracker) *Log {
	newTokens, _ := simplelru.NewLRU[uint64, int](maxLogins, nil) // fails only for a size below one
	return &Log{tracker: tracker, newTokens: newTokens, seed: maphash.MakeSeed(), began: time.Now(), spanBegan: time.Now()}
}

// Request takes note of a request that has been answered. A cache hit takes no lock.
func (l *Log) Request(e *event.Request) {
	one, token := status.TallyOf(e.Ended(), 1), e.Review.Token.Reveal()
	if one.Total() == one.Cached+one.Malformed || e.Outcome == event.CachedDenial || e.Review.Kind == review.Unknown || e.Review.Kind == review.TokenReview && token == "" {
		return
	}
	user := userOf(e)
	source, now := maphash.String(l.seed, cmp.Or(token, user)), time.Now()

	l.mu.Lock()
	defer l.mu.Unlock()
	l.age(now)
	if user != "" {
		l.users.count(maphash.String(l.seed, user), one, func() string { return keep(user) })
	}
	if user != "" && token != "" && one.Passed > 0 {
		l.noteLogin(maphash.String(l.seed, user), e.Flow == breaker.Known)
	}
	failed := one.Failed > 0 || e.Cause.Failed()
	answered := one.Passed+one.Denied > 0
	if token != "" || user != "" {
		l.sources.note(source, failed, answered, now)
	}
	switch {
	case token != "":
		l.noteToken(e, one, source, now)
	case !e.Review.Kind.Cacheable():
		path := maphash.String(l.seed, e.Path)
		l.paths.count(path, one, func() string { return keep(e.Path) })
		l.services.note(path, failed, answered, now)
	}
}

func (l *Log) noteToken(e *event.Request, one status.Tally, token uint64, now time.Time) {
	f, known := family.Of(e.Review.Token, e.Claims), e.Flow == breaker.Known
	key := l.tracker.Key(f)
	l.families.count(key, one, func() family.Name { return family.NewName(f, e.Review.Token) }).Saw(token)
	if known || one.Passed+one.Stale > 0 {
		l.tracker.Vouch(e.Review.Token, e.Claims, !known && one.Passed > 0)
	}
	history := l.tracker.History(key)
	switch {
	case one.Passed > 0, e.Cause == event.Refreshing: // with staleAfter, no caller waits for the allow
		l.streak.allowed(token, now)
	case one.Denied > 0:
		l.streak.denied(e, token, history.Passed, now)
	case one.Failed+one.Shed > 0:
		l.streak.unanswered(now)
	}
	switch {
	case known || !history.BringsLogins:
	case one.Passed+one.Denied > 0:
		l.logins.Answered++
	case one.Failed+one.Shed > 0 && !slices.Contains(l.failedLogins, token):
		l.failedLogins.add(token)
		l.logins.Failed += one.Failed
		l.logins.Shed += one.Shed
	}
}

func (l *Log) noteLogin(user uint64, seenBefore bool) {
	if seenBefore {
		l.newTokens.Remove(user)
		return
	}
	n, _ := l.newTokens.Get(user)
	l.newTokens.Add(user, n+1)
}

// userOf is empty if the name would give its token away. Some tokens start with
// their user's name, which is harmless only if enough is left to guess.
func userOf(e *event.Request) string {
	user, token := cmp.Or(e.User, e.Review.User, e.Answer.User), e.Review.Token.Reveal()
	if token != "" && (strings.Contains(user, token) || len(token)-len(user) < minSecret && strings.Contains(token, user)) {
		return ""
	}
	return user
}

func (l *Log) age(now time.Time) {
	passed := int(now.Sub(l.spanBegan) / span)
	l.spanBegan = l.spanBegan.Add(time.Duration(passed) * span)
	for range min(passed, spans) {
		l.families.age()
		l.users.age()
		l.paths.age()
	}
}

// keep copies a name, so that a row holds on to no request.
func keep(name string) string {
	if len(name) > maxName {
		return strings.ToValidUTF8(name[:maxName], "") + "…"
	}
	return strings.Clone(name)
}
