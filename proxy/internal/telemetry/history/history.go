// Package history remembers, in fixed space, what last went wrong for each token and
// user, so that an operator can be told why someone is out. It keeps only hashes of
// tokens, under a seed that dies with the process.
package history

import (
	"cmp"
	"hash/maphash"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status"
)

const (
	// A row takes about 300 bytes, so the table stays under 6 MiB.
	maxNamed    = 16384
	maxNameless = 2048
)

// Table is one process's, and is safe for concurrent use.
type Table struct {
	seed maphash.Seed

	mu sync.Mutex
	// A token has no name until the webhook has allowed it. Those without one are
	// kept apart, so that a flood pushes out nothing but itself.
	named, nameless *simplelru.LRU[key, row]
}

// key is the hash of a webhook and a token, or for what concerns no one token, a user.
type key uint64

type row struct {
	// user is zero if unknown.
	user key
	status.Past
}

// New returns an empty table.
func New() *Table {
	named, _ := simplelru.NewLRU[key, row](maxNamed, nil) // fails only for a size below one
	nameless, _ := simplelru.NewLRU[key, row](maxNameless, nil)
	return &Table{seed: maphash.MakeSeed(), named: named, nameless: nameless}
}

// userKey ignores case, as a purge does.
func (t *Table) userKey(webhook, name string) key {
	if name == "" {
		return 0
	}
	return key(maphash.Comparable(t.seed, [...]string{webhook, "user", strings.ToLower(name)}))
}

func (t *Table) tokenKey(webhook, token string) key {
	return key(maphash.Comparable(t.seed, [...]string{webhook, "token", token}))
}

// Request takes note of a token or access review. A cache hit takes no lock.
func (t *Table) Request(webhook string, e *event.Request) {
	if e.Outcome.Cached() || !e.Review.Kind.Cacheable() || e.Cause == event.Refreshing {
		return
	}
	token, outcome := e.Review.Token.Reveal(), e.Ended()
	var past status.Past
	switch ended := status.TallyOf(outcome, 1); {
	case outcome == event.Allowed && token != "":
		past.LastAllowed = time.Now()
	case ended.Unanswered()+ended.Denied+ended.Refused+ended.Stale > 0:
		past.Setback = &status.Setback{At: time.Now(), Kind: status.WordFor(e.Review.Kind), Outcome: outcome, Cause: e.Cause, Detail: e.Failure}
	default:
		return
	}
	user := t.userKey(webhook, cmp.Or(e.User, e.Answer.User, e.Rule.User))
	k := user
	if token != "" {
		k = t.tokenKey(webhook, token)
	}
	t.note(k, row{user, past})
}

// Revocation covers a denial that no request here has seen: a peer's, one that came after
// its caller had left, or one of an allow from before the start.
func (t *Table) Revocation(webhook string, e event.Revocation) {
	user := t.userKey(webhook, e.User)
	t.note(user, row{user, status.Past{Setback: &status.Setback{At: time.Now(), Kind: status.WordFor(e.Kind), Outcome: event.Denied}}})
}

func (t *Table) note(k key, news row) {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.peek(k)
	merged := row{cmp.Or(news.user, old.user), old.Merge(news.Past)}
	if merged.user == 0 {
		t.nameless.Add(k, merged)
		return
	}
	t.nameless.Remove(k)
	t.named.Add(k, merged)
}

func (t *Table) peek(k key) row {
	named, _ := t.named.Peek(k)
	nameless, _ := t.nameless.Peek(k)
	return cmp.Or(named, nameless)
}

// Token returns what is remembered of one token.
func (t *Table) Token(webhook, token string) status.Past {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.peek(t.tokenKey(webhook, token)).Past
}

// User returns the latest of what is remembered of a user's tokens and access reviews.
func (t *Table) User(webhook, name string) (past status.Past) {
	user := t.userKey(webhook, name)
	t.mu.Lock()
	rows := t.named.Values()
	t.mu.Unlock()
	for _, r := range rows {
		if r.user == user {
			past = past.Merge(r.Past)
		}
	}
	return past
}
