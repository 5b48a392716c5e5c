package stats

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"
	"unicode"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

const (
	// maxName is the most of a user's name or a path that is kept.
	maxName = 128
	// maxFollowed is how many families have names, and how many users are watched for new tokens.
	maxFollowed = 256
	// minSecret is how many bytes of a token are too many to guess.
	minSecret = 16
	// maxListed is the length of each list in Busiest.
	maxListed = 10
)

// callers is what outlasts a span of who is behind the reviews. It covers only those
// that missed the cache, since a hit is not parsed.
type callers struct {
	names *lru.TwoQueueCache[family.Key, *family.Name]
	// newTokens counts each user's new tokens since one was last seen again.
	newTokens                    *lru.Cache[string, int]
	failedLogins                 ring
	failingSources, failingPaths suspects
	verdicts                     Verdicts
}

func newCallers() callers {
	names, _ := lru.New2Q[family.Key, *family.Name](maxFollowed) // fails only for a size below one
	newTokens, _ := lru.New[string, int](maxFollowed)
	return callers{names: names, newTokens: newTokens}
}

func (r *Recorder) noteCaller(e *event.Request) {
	one, token := status.TallyOf(e.Ended(), 1), e.Review.Token.Reveal()
	if one.Total() == one.Malformed || e.Review.Kind == review.Unknown || e.Review.Kind == review.TokenReview && token == "" {
		return
	}
	user := userOf(e)
	source := maphash.String(r.seed, cmp.Or(token, user))
	failed, answered := one.Failed > 0 || e.Cause.Failed(), one.Passed+one.Denied > 0

	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.users.count(r.now.users.roomFor(user), one)
	if token != "" || user != "" {
		r.failingSources.note(source, failed, answered)
	}
	switch {
	case token != "":
		r.noteToken(e, one, source, user)
	case !e.Review.Kind.Cacheable():
		r.now.paths.count(r.now.paths.roomFor(keep(e.Path)), one)
		r.failingPaths.note(maphash.String(r.seed, e.Path), failed, answered)
	}
}

func (r *Recorder) noteToken(e *event.Request, one status.Tally, token uint64, user string) {
	f, known := family.Of(e.Review.Token, e.Claims), e.Flow == breaker.Known
	key := r.Families.Key(f)
	if known || one.Passed+one.Stale > 0 {
		r.Families.Vouch(key, e.Review.Token, !known && one.Passed > 0)
	}
	history := r.Families.History(key)
	if !history.Passed { // made-up families must not take the row of a real one
		key = r.now.families.roomFor(key)
	}
	r.now.families.count(key, one)
	if key != 0 {
		r.nameOf(key, f, e.Review.Token).Saw(token)
	}

	switch {
	case one.Passed > 0, e.Cause == event.Refreshing: // with staleAfter, no caller waits for the allow
		r.now.Overturned += r.verdicts.allowed(token)
	case one.Denied > 0:
		r.verdicts.denied(e, token, history.Passed)
	case one.Unanswered() > 0:
		r.verdicts.unanswered()
	}
	switch {
	case user == "" || one.Passed == 0:
	case known:
		r.newTokens.Remove(user)
	default:
		n, _ := r.newTokens.Get(user)
		r.newTokens.Add(user, n+1)
	}
	if !known && history.BringsLogins {
		r.countLogin(one, token)
	}
}

func (r *Recorder) nameOf(key family.Key, f family.Family, token review.Token) *family.Name {
	name, found := r.names.Get(key)
	if !found {
		name = new(family.NewName(f, token))
		r.names.Add(key, name)
	}
	return name
}

// countLogin counts a token that keeps going without a verdict once, so that one stuck client pages nobody.
func (r *Recorder) countLogin(one status.Tally, token uint64) {
	switch {
	case one.Passed+one.Denied > 0:
		r.totals.logins.WithLabelValues("answered").Inc()
	case one.Unanswered() > 0 && !slices.Contains(r.failedLogins, token):
		r.failedLogins.add(token)
		r.totals.logins.WithLabelValues("failed").Add(float64(one.Failed))
		r.totals.logins.WithLabelValues("shed").Add(float64(one.Shed))
	}
}

// userOf is empty if the name would give its token away. Some tokens start with
// their user's name, which is harmless only if enough is left to guess.
func userOf(e *event.Request) string {
	user, token := cmp.Or(e.User, e.Review.User, e.Answer.User), e.Review.Token.Reveal()
	if token != "" && (strings.Contains(user, token) || len(token)-len(user) < minSecret && strings.Contains(token, user)) {
		return ""
	}
	return keep(user)
}

// keep copies a name, so that a row holds on to no request.
func keep(name string) string {
	if len(name) > maxName {
		return strings.ToValidUTF8(name[:maxName], "") + "…"
	}
	return strings.Clone(name)
}

// Busiest offers rules only if the webhook is sound, since one in trouble fails good tokens too.
func (r *Recorder) Busiest(sound bool) status.Busiest {
	r.mu.Lock()
	defer r.mu.Unlock()
	recent := sum(r.spans)
	// Families that can only be shown by their shape share a row.
	families := tallies[status.Caller]{}
	for key, tally := range recent.families {
		name, found := r.names.Peek(key)
		if !found {
			continue
		}
		by, text, exact := name.Show()
		row := status.Caller{By: by, Name: text}
		junk := name.Tokens() >= family.Many && tally.Denied+tally.Failed >= repeats && tally.Refused == 0 && !r.Families.History(key).Passed
		if junk && exact && typable(text) && sound && r.verdicts.Allowing() {
			row.Refuse = fmt.Sprintf("{%s: %+q}", by, text)
		}
		families.count(row, tally)
	}
	named := func(name string) status.Caller { return status.Caller{Name: name} }
	return status.Busiest{
		Seconds:  time.Since(recent.Began).Seconds(),
		Families: families.top(func(row status.Caller) status.Caller { return row }), Users: recent.users.top(named), Paths: recent.paths.top(named),
	}
}

// typable reports whether a config would accept the text in a rule.
func typable(text string) bool {
	return text == strings.TrimSpace(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

func (t tallies[K]) top(describe func(K) status.Caller) []status.Caller {
	rows := []status.Caller{}
	for key, tally := range t {
		if row := describe(key); row.Name != "" {
			row.Tally = tally
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b status.Caller) int {
		return cmp.Or(cmp.Compare(b.Total(), a.Total()), cmp.Compare(a.Name, b.Name))
	})
	return rows[:min(len(rows), maxListed)]
}
