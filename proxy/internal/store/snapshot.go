package store

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/internal/store/state"
)

var errClockSetBack = errors.New("the clock was set back")

// load fills a new store from the state file. With errClockSetBack it still has the secrets
// and tombstones, which can only end allows: without them, a peer could hand back what was purged.
func (s *Store) load() error {
	if s.file.dir == "" {
		return fs.ErrNotExist
	}
	var (
		now, saved = time.Now(), time.Time{}
		w          *Webhook
	)
	restore := func(c *cache.Cache, r cache.Record) {
		origin := cache.FromDisk
		if r.FromPeer {
			origin = cache.FromPeer
		}
		r.Unsure, r.Met, s.needed[r.Under], s.restoredAt = true, s.serial, now, now
		s.restored.Store(true)
		c.Adopt(r, origin)
	}
	err := s.file.dir.Load(func(r state.Record) {
		switch {
		case r.Start != nil:
			s.setOwn(r.Start.Secret)
			saved, s.longest = r.Start.Saved, time.Duration(r.Start.LongestSeconds)*time.Second
		case r.Secret != nil:
			s.setSecrets(s.secrets().with(*r.Secret))
		case r.Refusal != nil:
			lifted := r.Refusal.Lifted
			if !lifted.IsZero() {
				lifted = now.Add(min(lifted.Sub(now), 0)) // the clock may have been set back
			}
			s.refusals[r.Refusal.Rule], s.unnamed = lifted, s.nextSerial()
		case r.Tombstone != nil:
			s.restoreTombstone(r.Tombstone, saved, now)
		case r.Webhook != nil:
			w = s.newWebhook()
			w.name, w.settings.Path, w.passed = r.Webhook.Name, r.Webhook.Path, r.Webhook.Canary
			s.retired = append(s.retired, w)
		case w == nil || saved.After(now):
		case r.Token != nil:
			restore(w.tokens, *r.Token)
		case r.Access != nil:
			restore(w.access, *r.Access)
		}
	})
	s.file.written = s.serial
	if err == nil && saved.After(now) {
		return fmt.Errorf("it was saved at %s, so %w and the age of its allows is unknown", saved.Format(time.RFC3339), errClockSetBack)
	}
	return err
}

// restoreTombstone lets only a Dated one age while the process was down, since only
// the wall clock knows how long that was.
func (s *Store) restoreTombstone(t *ledger.Tombstone, saved, now time.Time) {
	if t.Dated {
		saved = now
	}
	t.At = now.Add(-max(saved.Sub(t.At), 0))
	s.add(&s.kept, *t)
	for _, name := range t.Names {
		s.needed[name.Under] = later(s.needed[name.Under], t.At)
	}
}

// head is the secrets and refuse rules. The lock is held.
func (s *Store) head() (records []state.Record) {
	for _, secret := range s.secrets() {
		records = append(records, state.Record{Secret: &secret.Secret})
	}
	for rule, lifted := range s.refusals {
		records = append(records, state.Record{Refusal: &state.Refusal{Rule: rule, Lifted: lifted}})
	}
	return records
}

// onWallClock dates a time by the wall clock as it is now.
func onWallClock(t time.Time) time.Time {
	now := time.Now()
	return now.Add(t.Sub(now))
}

// tombstoneRecords needs no lock, since a tombstone never changes.
func tombstoneRecords(tombstones []*ledger.Tombstone) (records []state.Record) {
	for _, t := range tombstones {
		saved := *t
		saved.At = onWallClock(t.At)
		records = append(records, state.Record{Tombstone: &saved})
	}
	return records
}

// snapshot returns the records of a state file, and the serial number that it is up to. It
// holds only a stride of allows at a time, each of which has met every tombstone in it.
func (s *Store) snapshot() (iter.Seq[state.Record], uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	start := state.Start{Secret: s.own.Secret, Saved: time.Now(), LongestSeconds: int64(s.longest / time.Second)}
	batch, tombstones, webhooks := append([]state.Record{{Start: &start}}, s.head()...), slices.Clone(s.kept.Since(0)), s.all()
	return func(yield func(state.Record) bool) {
		wanted := true
		flush := func() {
			for _, r := range batch {
				wanted = wanted && yield(r)
			}
			batch = batch[:0]
		}
		for some := range slices.Chunk(tombstones, stride) {
			batch = append(batch, tombstoneRecords(some)...)
			flush()
		}
		for _, w := range webhooks {
			s.locked(func() {
				batch = append(batch, state.Record{Webhook: &state.Webhook{Name: w.name, Path: w.settings.Path, Canary: w.passed}})
			})
			for _, c := range w.caches() {
				s.walk(c, func(a *cache.Allow) {
					r, usable := s.export(c, a)
					if usable && c == w.tokens {
						batch = append(batch, state.Record{Token: &r})
					} else if usable {
						batch = append(batch, state.Record{Access: &r})
					}
				}, flush)
			}
		}
		flush()
	}, s.serial
}
