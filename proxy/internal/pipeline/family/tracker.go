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
	// memory is how long an allow clears a family, and a denial counts against it.
	memory = time.Minute
	// minDenied is low because a flood hurts until it is reached, while a mistake
	// costs only rank, and only until the family's next allow.
	minDenied = 3
)

// Tracker knows which families have only been denied lately, and which have ever
// passed. It keeps only hashes, and is safe for concurrent use.
type Tracker struct {
	seed maphash.Seed

	mu sync.Mutex
	// families evicts those that were seen once before any that were seen again,
	// so made-up issuers push out only each other.
	families *lru.TwoQueueCache[Key, *standing]
	passed   *lru.TwoQueueCache[Key, passes]
}

// standing is how a family has fared lately.
type standing struct {
	allowedAt, deniedAt time.Time
	// denied are the hashes of up to minDenied tokens, since its last allow.
	denied []uint64
}

// NewTracker returns a tracker that doubts no family.
func NewTracker() *Tracker {
	families, _ := lru.New2Q[Key, *standing](maxFamilies) // fails only for a size below one
	passed, _ := lru.New2Q[Key, passes](maxPassed)
	return &Tracker{seed: maphash.MakeSeed(), families: families, passed: passed}
}

// Unproven reports a token whose family has never passed, though others have.
func (t *Tracker) Unproven(token review.Token, claims review.Claims) bool {
	return t.unproven(t.Key(Of(token, claims)))
}

func (t *Tracker) unproven(key Key) bool { return t.passed.Len() > 0 && !t.passed.Contains(key) }

// Meet returns the key of a new token's family. Junk may take long to be denied, so
// for a family that is unproven, asking counts as a denial.
func (t *Tracker) Meet(token review.Token, claims review.Claims) Key {
	key := t.Key(Of(token, claims))
	if t.unproven(key) {
		t.record(key, token, false)
	}
	return key
}

// Record takes the webhook's verdict on a token that had no standing allow.
func (t *Tracker) Record(token review.Token, claims review.Claims, allowed bool) {
	if allowed {
		t.Vouch(token, claims, false) // its caller may have left, and then no event tells of it
	}
	t.record(t.Key(Of(token, claims)), token, allowed)
}

func (t *Tracker) record(key Key, token review.Token, allowed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, ok := t.families.Get(key)
	if !ok {
		r = new(standing)
		t.families.Add(key, r)
	}
	now := time.Now()
	if allowed || now.Sub(r.deniedAt) >= memory {
		r.denied = r.denied[:0]
	}
	if allowed {
		r.allowedAt = now
		return
	}
	r.deniedAt = now
	if hash := maphash.String(t.seed, token.Reveal()); len(r.denied) < minDenied && !slices.Contains(r.denied, hash) {
		r.denied = append(r.denied, hash)
	}
}

// Doubtful reports whether several of a family's tokens have lately been denied, and none allowed.
func (t *Tracker) Doubtful(key Key) bool {
	r := t.recent(key)
	return len(r.denied) >= minDenied && time.Since(r.deniedAt) < memory && time.Since(r.allowedAt) >= memory
}

// Passes reports whether a token of this token's family has lately been allowed.
func (t *Tracker) Passes(token review.Token, claims review.Claims) bool {
	return time.Since(t.recent(t.Key(Of(token, claims))).allowedAt) < memory
}

func (t *Tracker) recent(key Key) standing {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r, ok := t.families.Peek(key); ok {
		return *r
	}
	return standing{}
}
