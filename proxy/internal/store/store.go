package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/internal/store/state"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/audit"
)

// Store holds the verdicts of all of a process's webhooks.
type Store struct {
	log   *zap.Logger
	audit *audit.Trail
	file  stateFile
	// own is this instance's secret, which outlasts any change of the peers' keys.
	own  secret
	ring atomic.Pointer[keyring]
	// restored is set while an allow that has been through a state file may be usable.
	restored atomic.Bool
	// Heard ends the wait of allows from before this start for news of purges.
	Heard context.CancelFunc
	heard context.Context

	mu     sync.Mutex
	shared *cache.Shared
	// webhooks are the configured ones, by name. The retired have no entry in the
	// config, and keep their allows until those run out.
	webhooks map[string]*Webhook
	retired  []*Webhook
	// common are the secrets that come from the peers' keys. Without peers there are none.
	common keyring
	// needed is when each secret was last in use, here or at a peer.
	needed     map[cache.SecretID]time.Time
	restoredAt time.Time
	// longest is the longest life that an allow has been known to have, here or at a peer.
	longest time.Duration
	profile Profile

	// unchecked are strangers' denials for which the canary has yet to vouch. They
	// end only the allows of this process's calls under way.
	kept, passing, unchecked ledger.Set
	// forgotten is the time of the latest passing or unchecked one that had to make room.
	forgotten time.Time
	// refusals hold when each refuse rule was lifted. Zero is in force.
	refusals map[state.Rule]time.Time
	// serial numbers the tombstones, and each change to the secrets or the refusals. headChanged
	// is the latest such change, and unnamed the latest of all that a hit's own keys cannot show.
	serial, headChanged, unnamed uint64
}

// Open returns a store with what dir holds, if that is not empty. A file that cannot
// be used costs a warning and a cold start. Caches on auto share budget bytes.
func Open(dir string, budget int, random func() cache.Secret, trail *audit.Trail, log *zap.Logger) *Store {
	s := newStore(dir, budget, trail, log)
	err := s.load()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("the state file cannot be used; starting cold", zap.Error(err))
	}
	if err != nil && !errors.Is(err, errClockSetBack) {
		s = newStore(dir, budget, trail, log)
		s.setOwn(random())
	}
	return s
}

func newStore(dir string, budget int, trail *audit.Trail, log *zap.Logger) *Store {
	s := &Store{
		log: log, audit: trail, file: stateFile{dir: state.Dir(dir)}, shared: cache.NewShared(budget),
		refusals: map[state.Rule]time.Time{}, needed: map[cache.SecretID]time.Time{},
	}
	s.ring.Store(new(keyring))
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

// Profile returns that of a store with this config, but for its Run.
func (c Config) Profile() Profile {
	p := Profile{Upstreams: map[string]string{}, Config: c.Fingerprint}
	for name, w := range c.Webhooks {
		p.Upstreams[name], p.Life = w.Upstream, max(p.Life, w.Tokens.Life(), w.Access.Life())
	}
	return p
}

// Configure returns the store's part for each webhook. Allows belong to the upstream,
// which is in their keys. So a webhook takes over those held for its path, whatever
// its name was, or failing that those held under its name.
func (s *Store) Configure(c Config) map[string]*Webhook {
	defer s.secure()
	s.mu.Lock()
	defer s.mu.Unlock()
	spare, next := s.all(), map[string]*Webhook{}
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
	rules := map[state.Rule]time.Time{}
	for rule, lifted := range s.refusals {
		rules[rule] = cmp.Or(lifted, time.Now())
	}
	for name, settings := range c.Webhooks {
		if next[name] == nil {
			next[name] = s.newWebhook()
		}
		next[name].configure(name, settings)
		for _, rule := range settings.Refuse {
			rules[state.Rule{Path: settings.Path, RefuseRule: rule}] = time.Time{}
		}
	}
	if !maps.Equal(rules, s.refusals) {
		s.refusals, s.unnamed = rules, s.nextSerial()
		s.headChanged = s.unnamed
	}
	s.webhooks, s.retired = next, spare
	profile := c.Profile()
	profile.Run = s.profile.Run
	if profile.Run == 0 || !maps.Equal(profile.Upstreams, s.profile.Upstreams) {
		profile.Run = rand.Uint64()
	}

	if s.profile.Config != "" { // a secret that was made just now is not in use
		s.needed[s.secrets()[0].id] = time.Now()
	}
	s.common, s.profile, s.longest = keyring{}.with(c.Common...), profile, max(s.longest, profile.Life)
	first := s.common
	if len(first) == 0 {
		first = keyring{s.own}
		s.Heard()
	}
	s.setSecrets(first.with(s.secrets().raw()...))
	return next
}

// all returns the webhooks, the configured ones first. The lock is held.
func (s *Store) all() []*Webhook {
	return append(slices.Collect(maps.Values(s.webhooks)), s.retired...)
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

// stride is how many allows a walk visits before it lets reviews have the lock.
const stride = 256

// walk visits a cache's allows under the lock, and calls rest without it after each
// stride. An allow that is renewed meanwhile is seen again.
func (s *Store) walk(c *cache.Cache, visit func(*cache.Allow), rest func()) {
	for after, n := uint64(0), stride; n == stride; rest() {
		s.locked(func() {
			n = 0
			for serial, a := range c.Since(after) {
				visit(a)
				after, n = serial, n+1
				if n == stride {
					break
				}
			}
		})
		runtime.Gosched() // or this goroutine would take the lock straight back
	}
}

// walkAll visits every allow of every webhook.
func (s *Store) walkAll(visit func(*cache.Cache, *cache.Allow)) {
	for _, w := range locked(s, s.all) {
		for _, c := range w.caches() {
			s.walk(c, func(a *cache.Allow) { visit(c, a) }, func() {})
		}
	}
}

// tidy forgets what nothing needs: allows that have ended, old tombstones and lifted
// rules, webhooks that have been removed, and secrets.
func (s *Store) tidy() {
	live, retired := map[*cache.Cache]bool{}, locked(s, func() []*Webhook { return slices.Clone(s.retired) })
	s.walkAll(func(c *cache.Cache, a *cache.Allow) {
		ending := s.sift(c, a)
		live[c] = live[c] || ending == nil && c.IsStale(a)
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range retired {
		if i := slices.Index(s.retired, w); i >= 0 && !live[w.tokens] && !live[w.access] {
			w.tokens.Close()
			w.access.Close()
			s.retired = slices.Delete(s.retired, i, i+1)
		}
	}
	s.restored.Store(time.Since(s.restoredAt) <= s.longest)
	horizon := time.Now().Add(-s.longest - grace)
	s.kept.Forget(math.MaxInt, horizon)
	passed := horizon.Add(grace - time.Hour) // the hour is for calls under way
	s.passing.Forget(maxPassing, passed)
	s.unchecked.Forget(maxPassing, passed)
	maps.DeleteFunc(s.refusals, func(_ state.Rule, lifted time.Time) bool { return !lifted.IsZero() && lifted.Before(horizon) })
	for _, inUse := range slices.Concat(s.secrets()[:1], s.common) {
		s.needed[inUse.id] = time.Now()
	}
	s.setSecrets(slices.DeleteFunc(slices.Clone(s.secrets()), func(k secret) bool { return s.needed[k.id].Before(horizon) }))
}
