package store

import (
	"maps"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/internal/store/state"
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
	live, retired := map[*Webhook]bool{}, locked(s, func() []*Webhook { return slices.Clone(s.retired) })
	s.walkAll(func(w *Webhook, kind review.Kind, a *cache.Allow) {
		stands := s.sift(w.cache(kind), a, nil)
		live[w] = live[w] || stands && w.cache(kind).IsStale(a, time.Now())
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range retired {
		if i := slices.Index(s.retired, w); i >= 0 && !live[w] {
			w.tokens.Close()
			w.access.Close()
			s.retired = slices.Delete(s.retired, i, i+1)
		}
	}
	horizon := time.Now().Add(-s.longest - grace)
	s.kept.Forget(math.MaxInt, horizon)
	passed := horizon.Add(grace - time.Hour) // the hour is for calls under way
	s.passing.Forget(maxPassing, passed)
	s.unchecked.Forget(maxPassing, passed)
	maps.DeleteFunc(s.refusals, func(_ state.Rule, lifted time.Time) bool { return !lifted.IsZero() && lifted.Before(horizon) })
	s.need(append(s.secrets()[:1:1], s.common...))
	s.setSecrets(slices.DeleteFunc(slices.Clone(s.secrets()), func(k secret) bool { return s.needed[k.id].Before(horizon) }))
}

// fold makes room among the kept tombstones. One that ends every allow as old as they
// are takes the place of the older half, since a peer's allows may last longer than ours.
func (s *Store) fold() {
	s.kept.Compact()
	if s.kept.Len() <= maxKept {
		return
	}
	latest := s.kept.Forget(maxKept/2, time.Time{})
	s.bury(ledger.Tombstone{At: latest, Purge: true, Dated: true})
	if time.Since(latest) < s.longest {
		s.log.Warn("too many revocations to remember; dropped every allow that is older than the first half of them")
	}
}
