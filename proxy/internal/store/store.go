package store

import (
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/state"
)

// Store holds each webhook's verdicts, by the webhook's name.
type Store struct {
	log    *zap.Logger
	ledger *ledger
	file   stateFile
	// Heard ends the wait of allows from before this start for news of purges.
	Heard func()

	// The rest is guarded by the ledger's lock. The maps are never changed in place.
	webhooks map[string]*Webhook
	settings map[string]Settings
	// run names this process and its set of webhooks, for which a Cursor holds.
	run uint64
	// restorable is what the state file held for webhooks that are yet to be added.
	restorable map[string]state.Webhook
}

// Open returns a store with what dir holds, if that is not empty. A file that
// cannot be used costs a warning and a cold start.
func Open(dir string, random func() cache.Secret, log *zap.Logger) *Store {
	s := &Store{log: log, file: stateFile{dir: state.Dir(dir)}, run: randomID()}
	saved, ok := s.load()
	if !ok {
		saved.Secret = random()
	}
	l := &ledger{own: newSecret(saved.Secret), heard: make(chan struct{})}
	ring := keyring{l.own}.with(keyringOf(saved.Secrets)...)
	l.ring.Store(&ring)
	now := time.Now()
	for _, t := range saved.Tombstones {
		// Only the wall clock knows how long the process was down, so that counts for nothing.
		t.At = now.Add(-max(saved.Saved.Sub(t.At), 0))
		l.tombstones.Add(t)
	}
	s.ledger, s.restorable, s.Heard = l, saved.Webhooks, sync.OnceFunc(func() { close(l.heard) })
	return s
}

// Configure makes the store hold exactly these webhooks. Those that it already
// has keep their verdicts. common are the secrets that peers share, with the one
// for new entries first; without peers there are none.
func (s *Store) Configure(settings map[string]Settings, common []cache.Secret) map[string]*Webhook {
	l := s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	next, added := map[string]*Webhook{}, false
	for name, settings := range settings {
		w, known := s.webhooks[name]
		if known {
			w.configure(settings)
		} else {
			w, added = newWebhook(l, settings), true
			if n := w.restore(s.restorable[name]); n > 0 {
				s.log.Info("restored allows for stale use", zap.String("webhook", name), zap.Int("allows", n))
			}
		}
		next[name] = w
	}
	if !maps.EqualFunc(settings, s.settings, func(a, b Settings) bool { return a.Upstream == b.Upstream }) {
		s.run = randomID()
	}
	s.webhooks, s.settings, s.restorable = next, settings, nil

	old, first := l.secrets(), keyringOf(common)
	if l.common = first; len(common) == 0 {
		first = keyring{l.own}
		s.Heard()
	}
	ring := first.with(old...)
	l.ring.Store(&ring)
	rotated := ring[0].id != old[0].id
	if rotated {
		s.eachCache((*cache.Cache).NewEpoch)
	}
	if rotated || added {
		s.doubt(&l.tombstones)
		s.tidy()
	}
	return next
}

func (s *Store) current() map[string]*Webhook {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return s.webhooks
}

// eachCache needs the lock held.
func (s *Store) eachCache(do func(*cache.Cache)) {
	for _, w := range s.webhooks {
		for _, c := range w.caches() {
			do(c)
		}
	}
}

// longestLife is the longest that any allow is good for. The lock is held.
func (s *Store) longestLife() (life time.Duration) {
	for _, w := range s.settings {
		life = max(life, w.Tokens.AllowTTL+w.Tokens.StaleFor, w.Access.AllowTTL+w.Access.StaleFor)
	}
	return life
}
