package family

import (
	"hash/maphash"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/breakwater/breakwater/proxy/review"
)

const (
	maxFamilies = 512
	// recentTokens and memory bound the verdicts that a family is judged by.
	recentTokens = 20
	memory       = 30 * time.Second
	// minDenied is low because a flood hurts until it is reached, while a mistake
	// costs only rank, and only until the family's next allow.
	minDenied = 3
	// deniedPerAllow makes "nearly all" nine in ten.
	deniedPerAllow = 9
)

// Tracker knows which families were nearly all denied lately, and which have ever
// passed. It keeps only hashes, and is safe for concurrent use.
type Tracker struct {
	seed maphash.Seed

	mu sync.Mutex
	// families evicts those that were seen once before any that were seen again,
	// so made-up issuers push out only each other.
	families *lru.TwoQueueCache[Key, *verdicts]
	passed   *lru.TwoQueueCache[Key, passes]
}

// verdicts holds the last verdict on each of a family's latest tokens, oldest first.
type verdicts []verdict

type verdict struct {
	token   uint64
	at      time.Time
	allowed bool
}

// NewTracker returns a tracker that doubts no family.
func NewTracker() *Tracker {
	families, _ := lru.New2Q[Key, *verdicts](maxFamilies) // fails only for a size below one
	passed, _ := lru.New2Q[Key, passes](maxPassed)
	return &Tracker{seed: maphash.MakeSeed(), families: families, passed: passed}
}

// Record takes the webhook's verdict on a token that had no standing allow.
func (t *Tracker) Record(token review.Token, claims review.Claims, allowed bool) {
	if allowed {
		t.Vouch(token, claims, false) // its caller may have left, and then no event tells of it
	}
	key := t.Key(Of(token, claims))
	latest := verdict{maphash.String(t.seed, token.Reveal()), time.Now(), allowed}

	t.mu.Lock()
	defer t.mu.Unlock()
	recent, ok := t.families.Get(key)
	if !ok {
		recent = new(verdicts)
		t.families.Add(key, recent)
	}
	*recent = slices.DeleteFunc(*recent, func(v verdict) bool { return v.token == latest.token })
	if len(*recent) == recentTokens {
		*recent = slices.Delete(*recent, 0, 1)
	}
	*recent = append(*recent, latest)
}

// Doubtful reports whether the recent tokens of this token's family were nearly all denied.
func (t *Tracker) Doubtful(token review.Token, claims review.Claims) bool {
	allowed, denied := t.recent(Of(token, claims))
	return denied >= minDenied && denied >= deniedPerAllow*allowed
}

// Passes reports whether most of the recent tokens of this token's family were allowed.
func (t *Tracker) Passes(token review.Token, claims review.Claims) bool {
	allowed, denied := t.recent(Of(token, claims))
	return allowed > denied
}

func (t *Tracker) recent(f Family) (allowed, denied int) {
	key, now := t.Key(f), time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	recent, ok := t.families.Peek(key)
	if !ok {
		return 0, 0
	}
	for _, v := range *recent {
		switch {
		case now.Sub(v.at) >= memory:
		case v.allowed:
			allowed++
		default:
			denied++
		}
	}
	return allowed, denied
}
