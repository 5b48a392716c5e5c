package belief

import (
	"sync"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
)

// Failure is a way to fail, as the number of times in a row that amounts to a refusal.
type Failure int

// A late denial at least says no. An error may say anything.
const (
	LateDenial Failure = 2
	Error      Failure = 3
	// byChance takes their place while failed tokens of the family are seen to recover.
	// If a third of all calls fail at random, one token in 6,000 fails this often.
	byChance Failure = 8
)

const (
	// repeatWithin outlasts kube-apiserver's cache, so that a repeat can come, but
	// keeps a failure in one outage from confirming one in the next.
	repeatWithin = 5 * time.Minute
	// maxRecords bounds each map. Starting afresh can only put a refusal off.
	maxRecords = 1 << 14
)

// Token is the subject of one call: a token's key, and a hash of its family.
type Token struct {
	Key    cache.Key
	Family uint64
	// sent is each replica's record as the call first went out to it. The witness's lock guards it.
	sent map[string]vouchers
}

// vouchers are when the last calls to one replica were sent that it promptly allowed.
type vouchers struct{ family, canary time.Time }

// Witness tells a webhook that refuses one token by failing from one that fails
// everyone. Its zero value is ready.
type Witness struct {
	mu        sync.Mutex
	allowedAt time.Time
	vouchers  map[source]time.Time
	suspects  map[cache.Key]suspect
	families  map[uint64]trouble
}

// source is a family, or the canary, at a replica.
type source struct {
	replica string
	family  uint64
	canary  bool
}

type suspect struct {
	strikes Failure
	// struck is the last failure that counted, and failed the last of all.
	struck, failed time.Time
}

// trouble is what suggests that a family's failures are shared.
type trouble struct {
	// spread is when a token last began to fail, and recovered when one was allowed again.
	spread, recovered time.Time
	// last is the token that failed last, and other when any other did.
	last          cache.Key
	lastAt, other time.Time
}

func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil || len(*m) >= maxRecords {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// Allowed records an allow.
func (w *Witness) Allowed(replica string, token *Token, sent time.Time, late bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.allowedAt = time.Now()
	if s, ok := w.suspects[token.Key]; ok {
		delete(w.suspects, token.Key)
		family := w.families[token.Family]
		family.recovered = s.failed
		set(&w.families, token.Family, family)
	}
	if from := (source{replica: replica, family: token.Family}); !late && sent.After(w.vouchers[from]) {
		set(&w.vouchers, from, sent)
	}
}

// CanaryPassed records a prompt pass of the canary.
func (w *Witness) CanaryPassed(replica string, family uint64, sent time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	set(&w.vouchers, source{replica: replica, canary: true}, sent)
	set(&w.vouchers, source{replica: replica, family: family}, sent)
}

// AllowedSince reports whether any replica has allowed any token since then.
func (w *Witness) AllowedSince(then time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.allowedAt.After(then)
}

// Sending notes that a call goes out. Later allows say nothing of its failure,
// since a call from an outage can fail once the outage is over.
func (w *Witness) Sending(replica string, token *Token) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, again := token.sent[replica]; !again {
		set(&token.sent, replica, vouchers{w.vouchers[source{replica: replica, family: token.Family}], w.vouchers[source{replica: replica, canary: true}]})
	}
}

// Strike records a failure of a token that has an allow, and reports whether it has been
// refused. A repeat counts if the family was vouched for after the last that counted, and
// after the trouble last spread. A canary of another family vouches only for a token that fails alone.
func (w *Witness) Strike(replica string, token *Token, failure Failure) (refused bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, whenSent, s, family := time.Now(), token.sent[replica], w.suspects[token.Key], w.families[token.Family]
	if family.last != token.Key {
		family.last, family.other = token.Key, family.lastAt
	}
	family.lastAt = now
	vouched := whenSent.family
	if now.Sub(family.other) > repeatWithin && whenSent.canary.After(vouched) {
		vouched = whenSent.canary
	}
	switch {
	case now.Sub(s.failed) > repeatWithin:
		s.strikes, s.struck, family.spread = 1, now, now
	case !vouched.Before(s.struck) && !vouched.Before(family.spread):
		s.strikes, s.struck = s.strikes+1, now
	}
	s.failed = now
	if now.Sub(family.recovered) <= repeatWithin {
		failure = byChance
	}
	set(&w.families, token.Family, family)
	set(&w.suspects, token.Key, s)
	// Only the failure that counts can decide: errors may have left it at a late denial's number.
	return s.strikes >= failure && s.struck.Equal(now)
}
