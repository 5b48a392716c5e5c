package family

import (
	"hash/maphash"
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

const (
	maxPassed = 1024
	// A family brings logins if minLogins of its new tokens were allowed, with
	// less than loginMemory between them and since.
	minLogins   = 3
	loginMemory = 24 * time.Hour
)

// passes is what is known of a family that the webhook has allowed.
type passes struct {
	logins    int
	lastLogin time.Time
}

// History is how a family has fared since the process started.
type History struct {
	// Passed means that a refuse rule for the family would turn real users away.
	Passed bool
	// BringsLogins means that users have lately arrived with new tokens of it.
	BringsLogins bool
}

// Key stands for a family, and says nothing of its tokens.
type Key uint64

// Key returns a family's key, which holds for this tracker only.
func (t *Tracker) Key(f Family) Key { return Key(maphash.Comparable(t.seed, f)) }

// Vouch notes a token that the webhook has allowed. login means that it had no standing allow.
func (t *Tracker) Vouch(token review.Token, claims review.Claims, login bool) {
	key, text := t.Key(Of(token, claims)), token.Reveal()
	t.mu.Lock()
	defer t.mu.Unlock()
	p, _ := t.passed.Get(key)
	if login {
		if time.Since(p.lastLogin) >= loginMemory {
			p.logins = 0
		}
		p.logins, p.lastLogin = p.logins+1, time.Now()
	}
	t.passed.Add(key, p)
	// A rule for "k8s-" would also turn away a token of "k8s-aws-v1.".
	if stem := scheme(text[:min(len(text), word(text)+1)]); stem != "" {
		if wider := t.Key(Family{by: ByPrefix, text: stem}); !t.passed.Contains(wider) {
			t.passed.Add(wider, passes{})
		}
	}
}

// History returns what is known of a family.
func (t *Tracker) History(key Key) History {
	p, passed := t.passed.Peek(key)
	return History{passed, p.logins >= minLogins && time.Since(p.lastLogin) < loginMemory}
}
