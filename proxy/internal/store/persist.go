package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store/state"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
)

// saveEvery is long because the disk is often etcd's too.
const saveEvery = 30 * time.Second

// stateFile is the state folder, if there is one, and how saving to it has gone.
type stateFile struct {
	dir             state.Dir
	saves, failures atomic.Uint64
	// accepted counts the purges from peers, and secured those that the file cannot undo.
	accepted, secured atomic.Uint64

	// mu covers taking a snapshot as well as writing it, or one taken before a
	// purge could be written after it.
	mu      sync.Mutex
	failing bool
}

func (s *Store) load() (state.Snapshot, bool) {
	if s.file.dir == "" {
		return state.Snapshot{}, false
	}
	saved, err := s.file.dir.Load(time.Now())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.log.Warn("the state file cannot be used; starting cold", zap.Error(err))
	}
	return saved, err == nil || errors.Is(err, state.ErrClockSetBack)
}

func (w *Webhook) restore(saved state.Webhook) int {
	w.SetPassedCanary(saved.Canary)
	now := time.Now()
	return w.tokens.Restore(saved.Tokens, now) + w.access.Restore(saved.Access, now)
}

// KeepSaving tidies up and saves whatever has changed, until ctx ends.
func (s *Store) KeepSaving(ctx context.Context) {
	ticker := time.NewTicker(saveEvery)
	defer ticker.Stop()
	// The first save is at once, so that a folder that cannot be written shows now.
	saved, failed := s.changes(), s.save(false) != nil
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.ledger.mu.Lock()
			s.tidy()
			s.ledger.mu.Unlock()
			if changes := s.changes(); failed || changes != saved {
				saved, failed = changes, s.save(false) != nil
			}
		}
	}
}

// SaveAccepted makes the purges that peers have told of outlast a restart. It
// returns at once if they already do.
func (s *Store) SaveAccepted() error {
	if accepted := s.file.accepted.Load(); s.file.secured.Load() < accepted {
		if err := s.save(true); err != nil {
			return err
		}
		s.file.secured.Store(accepted) // going back a little costs only a write
	}
	return nil
}

// Close saves for the last time. A failure is logged.
func (s *Store) Close() { _ = s.save(false) }

// Collect publishes the store's metrics.
func (s *Store) Collect(w metrics.Writer) {
	saves := w.Counter("state_saves_total", "Writes of the state file.", "result")
	saves.Set(float64(s.file.saves.Load()), "success")
	saves.Set(float64(s.file.failures.Load()), "failure")
}

// LastTombstone returns the serial number of the latest tombstone.
func (s *Store) LastTombstone() uint64 {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return s.ledger.tombstones.Last()
}

func (s *Store) changes() (n uint64) {
	n = s.LastTombstone()
	for _, w := range s.current() {
		n += w.tokens.Stats().Changes + w.access.Stats().Changes
	}
	return n
}

// save writes the state file. After a purge the old file must not outlive a
// failed write, so it is discarded; the error is then about that.
func (s *Store) save(purged bool) error {
	f := &s.file
	if f.dir == "" {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.dir.Save(s.snapshot())
	wasFailing := f.failing
	if f.failing = err != nil; err == nil {
		f.saves.Add(1)
		if wasFailing {
			s.log.Info("the state file is being saved again")
		}
		return nil
	}
	f.failures.Add(1)
	if !wasFailing {
		s.log.Warn("the state file cannot be saved; a restart may start cold", zap.Error(err))
	}
	if purged {
		if err = f.dir.Discard(); err != nil {
			err = fmt.Errorf("the state file could be neither rewritten nor removed: %w", err)
		}
	}
	return err
}

// snapshot shares the allows' bodies with the caches. Each of its allows has met
// each of its tombstones, so they need not be compared when it is loaded.
func (s *Store) snapshot() state.Snapshot {
	l := s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	snap := state.Snapshot{Secret: l.own.Secret, Saved: now, Webhooks: map[string]state.Webhook{}}
	for _, secret := range l.secrets() {
		if secret.id != l.own.id {
			snap.Secrets = append(snap.Secrets, secret.Secret)
		}
	}
	for _, t := range l.tombstones.Since(0) {
		saved := *t
		saved.At = now.Add(t.At.Sub(now)) // by the wall clock as it is now
		snap.Tombstones = append(snap.Tombstones, saved)
	}
	for name, w := range s.webhooks {
		snap.Webhooks[name] = state.Webhook{Canary: w.PassedCanary(), Tokens: w.tokens.Export(now), Access: w.access.Export(now)}
	}
	return snap
}
