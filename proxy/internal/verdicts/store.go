// Package verdicts is everything that a process remembers of its webhooks'
// answers: the caches, the keys into them, purges, and the state folder.
package verdicts

import (
	"sync"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/state"
)

// Store holds each webhook's verdicts, by the webhook's name.
type Store struct {
	log    *zap.Logger
	hasher *cache.Hasher
	file   stateFile

	mu       sync.Mutex
	webhooks map[string]*Webhook
	// restorable is what the state file held for webhooks that are yet to be added.
	restorable map[string]state.Webhook
}

// Open returns a store with what dir holds, if that is not empty. A file that
// cannot be used costs a warning and a cold start, under a new secret.
func Open(dir string, newSecret func() cache.Secret, log *zap.Logger) *Store {
	s := &Store{log: log, file: stateFile{dir: state.Dir(dir)}, webhooks: map[string]*Webhook{}}
	saved, ok := s.load()
	if !ok {
		saved.Secret = newSecret()
	}
	s.hasher, s.restorable = &cache.Hasher{Secret: saved.Secret}, saved.Webhooks
	return s
}

// Configure makes the store hold exactly these webhooks. Those that it already
// has keep their verdicts.
func (s *Store) Configure(settings map[string]Settings) map[string]*Webhook {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := map[string]*Webhook{}
	for name, settings := range settings {
		w, known := s.webhooks[name]
		if known {
			w.configure(settings)
		} else {
			w = newWebhook(s.hasher, settings)
			if n := w.restore(s.restorable[name]); n > 0 {
				s.log.Info("restored allows for stale use", zap.String("webhook", name), zap.Int("allows", n))
			}
		}
		next[name] = w
	}
	s.webhooks, s.restorable = next, nil
	return next
}

// current returns a map that is never changed.
func (s *Store) current() map[string]*Webhook {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.webhooks
}

// Subject says whose verdicts to purge. Exactly one field is set.
type Subject struct {
	User  string
	Token review.Token
	All   bool
}

// Purge drops verdicts from every cache and from the state file. Calls under way
// may not store their answers. An error means that the verdicts are gone from
// memory, but a restart could bring them back.
func (s *Store) Purge(subject Subject) (allows, denials int, err error) {
	user, token := s.hasher.Sum(cache.OfUser, nil, subject.User), s.hasher.Sum(cache.OfToken, nil, subject.Token.Reveal())
	owns := func(owner cache.Owner) bool {
		return subject.All || subject.User != "" && owner.User == user || subject.Token.Reveal() != "" && owner.Token == token
	}
	for _, w := range s.current() {
		for _, c := range []*cache.Cache{w.tokens, w.access} {
			a, d := c.Purge(owns)
			allows, denials = allows+a, denials+d
		}
	}
	return allows, denials, s.save(true)
}
