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
	maxDenied, maxPassed = 512, 1024
	// memory is how long an allow clears a family, and a denial counts against it.
	memory = time.Minute
	// minDenied is low because a flood hurts until it is reached, while a mistake
	// costs only rank, and only until the family's next allow.
	minDenied = 3
	// A family brings logins if minLogins of its new tokens were allowed, with
	// less than loginMemory between them and since.
	minLogins   = 3
	loginMemory = 24 * time.Hour
)

// Tracker knows how each family has fared. It keeps only hashes, and is safe for concurrent use.
type Tracker struct {
	seed maphash.Seed

	mu sync.Mutex
	// Only the webhook's allow gets a family into passed, so no flood can push one out. denied
	// evicts those that were seen once first, so made-up issuers push out only each other.
	passed *lru.TwoQueueCache[Key, passes]
	denied *lru.TwoQueueCache[Key, denials]
}

type passes struct {
	logins               int
	lastLogin, allowedAt time.Time
}

// denials holds the hashes of up to minDenied tokens, since the family's last allow.
type denials struct {
	last   time.Time
	tokens []uint64
}

// NewTracker returns a tracker that doubts no family.
func NewTracker() *Tracker {
	passed, _ := lru.New2Q[Key, passes](maxPassed) // fails only for a size below one
	denied, _ := lru.New2Q[Key, denials](maxDenied)
	return &Tracker{seed: maphash.MakeSeed(), passed: passed, denied: denied}
}

// Key stands for a family, and says nothing of its tokens.
type Key uint64

// Key returns a family's key, which holds for this tracker only.
func (t *Tracker) Key(f Family) Key { return Key(maphash.Comparable(t.seed, f)) }

// History is how a family has fared.
type History struct {
	// Passed means that a refuse rule for the family would turn real users away.
	// Unproven means that it has never passed, though others have.
	Passed, Unproven bool
	// Passes means that a new token of it has lately been allowed, and Doubtful that
	// several have been denied and none allowed.
	Passes, Doubtful bool
	// BringsLogins means that users keep arriving with new tokens of it.
	BringsLogins bool
}

// History returns what is known of a family.
func (t *Tracker) History(key Key) History {
	p, passed := t.passed.Peek(key)
	d, _ := t.denied.Peek(key)
	h := History{Passed: passed, Unproven: !passed && t.passed.Len() > 0, Passes: time.Since(p.allowedAt) < memory}
	h.Doubtful = !h.Passes && len(d.tokens) >= minDenied && time.Since(d.last) < memory
	h.BringsLogins = p.logins >= minLogins && time.Since(p.lastLogin) < loginMemory
	return h
}

// Meet notes a new token. Junk may take long to be denied, so for a family that is
// unproven, asking counts as a denial.
func (t *Tracker) Meet(key Key, token review.Token) {
	if t.History(key).Unproven {
		t.deny(key, token)
	}
}

// Record takes the webhook's verdict on a token that had no standing allow.
func (t *Tracker) Record(token review.Token, claims review.Claims, allowed bool) {
	key := t.Key(Of(token, claims))
	if !allowed {
		t.deny(key, token)
		return
	}
	t.pass(key, token, func(p passes) passes { return passes{p.logins, p.lastLogin, time.Now()} })
	t.denied.Remove(key)
}

// Vouch notes a token that the webhook has allowed. login means that it had no standing allow.
func (t *Tracker) Vouch(key Key, token review.Token, login bool) {
	t.pass(key, token, func(p passes) passes {
		if time.Since(p.lastLogin) >= loginMemory {
			p.logins = 0
		}
		if login {
			p.logins, p.lastLogin = p.logins+1, time.Now()
		}
		return p
	})
}

func (t *Tracker) pass(key Key, token review.Token, update func(passes) passes) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, _ := t.passed.Peek(key)
	t.passed.Add(key, update(p))
	// A rule for "k8s-" would also turn away a token of "k8s-aws-v1.".
	text := token.Reveal()
	if stem := scheme(text[:min(len(text), word(text)+1)]); stem != "" {
		if wider := t.Key(Family{by: ByPrefix, text: stem}); !t.passed.Contains(wider) {
			t.passed.Add(wider, passes{})
		}
	}
}

func (t *Tracker) deny(key Key, token review.Token) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d, _ := t.denied.Peek(key)
	if time.Since(d.last) >= memory {
		d.tokens = nil
	}
	if hash := maphash.String(t.seed, token.Reveal()); len(d.tokens) < minDenied && !slices.Contains(d.tokens, hash) {
		d.tokens = append(d.tokens, hash)
	}
	t.denied.Add(key, denials{time.Now(), d.tokens})
}
