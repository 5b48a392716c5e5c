package store

import (
	"maps"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/review"
)

// stride is how many allows a walk visits before it lets reviews have the lock.
const stride = 256

// walk visits a cache's allows under the lock, and calls rest without it after each
// stride, until that returns false. An allow that is renewed meanwhile is seen again.
func (s *Store) walk(c *cache.Cache, visit func(*cache.Allow), rest func() bool) {
	for after, n := uint64(0), stride; n == stride; {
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
		if !rest() {
			return
		}
	}
}

// walkAll visits every allow of every webhook.
func (s *Store) walkAll(visit func(w *Webhook, kind review.Kind, a *cache.Allow)) {
	for _, w := range locked(s, s.all) {
		for _, kind := range kinds() {
			s.walk(w.cache(kind), func(a *cache.Allow) { visit(w, kind, a) }, func() bool { return true })
		}
	}
}

// tidy forgets what nothing needs: allows that have ended, old tombstones and lifted
// rules, webhooks that have been removed, and secrets.
func (s *Store) tidy() {
	now, live, used := time.Now(), map[*Webhook]bool{}, map[cache.SecretID]bool{}
	retired := locked(s, func() []*Webhook { return slices.Clone(s.retired) })
	s.walkAll(func(w *Webhook, kind review.Kind, a *cache.Allow) {
		c := w.cache(kind)
		stands := s.sift(c, a, nil)
		if stands && (c.IsFresh(a, now) || c.IsStale(a, now)) {
			live[w], used[a.Under] = true, true
		}
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	horizon := now.Add(-s.longest - grace)
	s.kept.Forget(math.MaxInt, horizon)
	s.passing.Forget(maxPassing, now.Add(-max(s.longest, time.Hour)))
	for _, rules := range s.refusals {
		maps.DeleteFunc(rules, func(_ config.RefuseRule, lifted time.Time) bool { return !lifted.IsZero() && lifted.Before(horizon) })
	}
	for _, w := range retired {
		if i := slices.Index(s.retired, w); i >= 0 && !live[w] {
			w.tokens.Close()
			w.access.Close()
			s.retired = slices.Delete(s.retired, i, i+1)
		}
	}
	s.forgetSecrets(used)
}

// forgetSecrets keeps those in use here or at a peer, and those without which a tombstone could not be matched.
func (s *Store) forgetSecrets(used map[cache.SecretID]bool) {
	ring := s.secrets()
	if len(ring) == max(len(s.common), 1) {
		return
	}
	for _, secret := range append(keyring{ring[0]}, s.common...) {
		used[secret.id] = true
	}
	maps.DeleteFunc(s.offered, func(_ cache.SecretID, at time.Time) bool { return time.Since(at) > s.longest })
	for id := range s.offered {
		used[id] = true
	}
	for _, t := range s.kept.Since(0) {
		if !t.Covers(ring[0].id) {
			for _, name := range t.Names {
				used[name.Under] = true
			}
		}
	}
	s.setSecrets(slices.DeleteFunc(slices.Clone(ring), func(k secret) bool { return !used[k.id] }))
}

// fold makes room among the kept tombstones. One that ends every allow as old as they
// are takes the place of the older half, since a peer's allows may last longer than ours.
func (s *Store) fold() {
	if s.kept.Len() <= maxKept {
		return
	}
	latest := s.kept.Forget(maxKept/2, time.Time{})
	s.bury(ledger.Tombstone{At: latest, Purge: true, Dated: true})
	if time.Since(latest) < s.longest {
		s.log.Warn("too many revocations to remember; dropped every allow that is older than the first half of them")
	}
}
