package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/state"
)

// Store holds the verdicts of all of a process's webhooks.
type Store struct {
	log  *zap.Logger
	file stateFile
	// own is this instance's secret, which outlasts any change of the peers' keys.
	own  secret
	ring atomic.Pointer[keyring]
	// Heard ends the wait of allows from before this start for news of purges.
	Heard context.CancelFunc
	heard context.Context

	mu     sync.Mutex
	shared *cache.Shared
	// webhooks are the configured ones, by name. The retired have no entry in the
	// config, and keep their allows until those run out.
	webhooks map[string]*Webhook
	retired  []*Webhook
	// refusals hold when each refuse rule was lifted. Zero is in force.
	refusals map[state.Rule]time.Time
	// common are the secrets that come from the peers' keys. Without peers there are none.
	common keyring
	// needed is when each secret was last in use, here or at a peer.
	needed map[cache.SecretID]time.Time
	// longest is the longest life that an allow has been known to have, here or at a peer.
	longest time.Duration
	// run names this process and its set of webhooks, for which a Cursor holds.
	run         uint64
	fingerprint string
	// headChanged is the serial number of the last change to the secrets or the refusals.
	headChanged uint64
	tombstones
}

// Open returns a store with what dir holds, if that is not empty. A file that cannot
// be used costs a warning and a cold start. Caches on auto share budget bytes.
func Open(dir string, budget int, random func() cache.Secret, log *zap.Logger) *Store {
	s := newStore(dir, budget, log)
	err := s.load()
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			log.Warn("the state file cannot be used; starting cold", zap.Error(err))
		}
		if !errors.Is(err, errClockSetBack) {
			s = newStore(dir, budget, log)
			s.setOwn(random())
		}
	}
	return s
}

func newStore(dir string, budget int, log *zap.Logger) *Store {
	s := &Store{
		log: log, file: stateFile{dir: state.Dir(dir)}, shared: cache.NewShared(budget), run: rand.Uint64(),
		refusals: map[state.Rule]time.Time{}, needed: map[cache.SecretID]time.Time{},
	}
	s.heard, s.Heard = context.WithCancel(context.Background())
	return s
}

func (s *Store) setOwn(own cache.Secret) {
	s.own = newSecret(own)
	s.setSecrets(keyring{s.own})
}

// Config is what a store needs of one reload.
type Config struct {
	Webhooks map[string]Settings
	// Common are the secrets that peers share, with the one for new entries first.
	Common      []cache.Secret
	Fingerprint string
}

// Configure returns the store's part for each webhook. Allows belong to the upstream,
// which is in their keys. So a webhook takes over those held for its path, whatever
// its name was, or failing that those held under its name.
func (s *Store) Configure(c Config) map[string]*Webhook {
	defer s.secure()
	s.mu.Lock()
	defer s.mu.Unlock()
	before, spare, next := s.profile(), s.all(), map[string]*Webhook{}
	claim := func(same func(w *Webhook, name string) bool) {
		for name := range c.Webhooks {
			if i := slices.IndexFunc(spare, func(w *Webhook) bool { return same(w, name) }); i >= 0 && next[name] == nil {
				next[name] = spare[i]
				spare = slices.Delete(spare, i, i+1)
			}
		}
	}
	claim(func(w *Webhook, name string) bool { return w.settings.Path == c.Webhooks[name].Path })
	claim(func(w *Webhook, name string) bool { return w.name == name })
	for name, settings := range c.Webhooks {
		if next[name] == nil {
			next[name] = s.newWebhook()
		}
		next[name].configure(name, settings)
	}
	s.webhooks, s.retired = next, spare
	s.setRefusals()
	s.longest = max(s.longest, s.life())
	if !maps.Equal(before.Upstreams, s.profile().Upstreams) {
		s.run = rand.Uint64()
	}

	if s.fingerprint != "" { // a secret that was made just now is not in use
		s.need(s.secrets()[:1])
	}
	s.common, s.fingerprint = keyringOf(c.Common), c.Fingerprint
	first := s.common
	if len(first) == 0 {
		first = keyring{s.own}
		s.Heard()
	}
	s.setSecrets(first.with(s.secrets()...))
	return next
}

// setRefusals lifts the rules that no webhook lists any more.
func (s *Store) setRefusals() {
	rules := map[state.Rule]time.Time{}
	for rule, lifted := range s.refusals {
		rules[rule] = cmp.Or(lifted, time.Now())
	}
	for _, w := range s.webhooks {
		for _, rule := range w.settings.Refuse {
			rules[state.Rule{Path: w.settings.Path, RefuseRule: rule}] = time.Time{}
		}
	}
	if !maps.Equal(rules, s.refusals) {
		s.refusals, s.unnamed = rules, s.nextSerial()
		s.headChanged = s.unnamed
	}
}

// all returns the webhooks, the configured ones first. The lock is held.
func (s *Store) all() []*Webhook {
	return append(slices.Collect(maps.Values(s.webhooks)), s.retired...)
}

// life is the longest that any configured webhook's allows are good for. The lock is held.
func (s *Store) life() (life time.Duration) {
	for _, w := range s.webhooks {
		life = max(life, w.settings.Tokens.Life(), w.settings.Access.Life())
	}
	return life
}

func locked[T any](s *Store, read func() T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return read()
}

func (s *Store) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}
