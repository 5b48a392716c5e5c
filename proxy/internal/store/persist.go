package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store/state"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/status"
)

const (
	// These are long because the disk is often etcd's too.
	saveEvery = 30 * time.Second
	syncEvery = time.Second
)

// stateFile is the state folder, if there is one, and how saving to it has gone.
type stateFile struct {
	dir             state.Dir
	saves, failures atomic.Uint64
	unsynced        atomic.Bool
	// report is guarded by the store's lock.
	report status.State
	// saving is held for a whole save, and so is never taken for a review.
	saving sync.Mutex

	// mu is held to change the file, so that a tombstone goes to the one that stays.
	mu sync.Mutex
	// written is the serial number that the file is up to. outdated is set while it lacks
	// something, and could not be removed either.
	written  uint64
	outdated error
}

// secure puts new tombstones, secrets and refuse rules on disk. A file that cannot take
// them is out of date, and is removed.
func (s *Store) secure() {
	s.locked(s.fold)
	f := &s.file
	if f.dir == "" {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	records, now := s.since(f.written)
	if len(records) == 0 {
		return
	}
	f.written = now
	err := f.dir.Append(records)
	if err != nil || f.outdated != nil {
		s.discard()
	}
	f.unsynced.Store(true)
}

// discard needs the file's lock held.
func (s *Store) discard() {
	f := &s.file
	s.locked(func() { s.shared.Changes++ }) // so that a save is due
	f.outdated = f.dir.Discard()
	if f.outdated != nil {
		f.outdated = fmt.Errorf("the state file could be neither rewritten nor removed: %w", f.outdated)
	}
}

// since returns the records that follow a serial number, and the present one.
func (s *Store) since(serial uint64) (records []state.Record, now uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.headChanged > serial {
		records = s.head()
	}
	return append(records, tombstoneRecords(s.kept.Since(serial))...), s.serial
}

// KeepSaving tidies up and saves whatever has changed, until ctx ends.
func (s *Store) KeepSaving(ctx context.Context) {
	changes := func() uint64 { return s.shared.Changes + s.kept.Last() }
	// The first save is at once, so that a folder that cannot be written shows now.
	saved := locked(s, changes)
	s.save()
	saves, syncs := time.Tick(saveEvery), time.Tick(syncEvery)
	for {
		select {
		case <-ctx.Done():
			return
		case <-syncs:
			s.secure()
			due := s.file.unsynced.Swap(false)
			if due {
				_ = s.file.dir.Sync() // the next save reports a bad disk
			}
		case <-saves:
			s.tidy()
			if now := locked(s, changes); now != saved || s.failing() {
				saved = now
				s.save()
			}
		}
	}
}

// Outdated says why a restart could undo a purge or a denial, if it could.
func (s *Store) Outdated() error {
	s.file.mu.Lock()
	defer s.file.mu.Unlock()
	return s.file.outdated
}

// Close saves for the last time. A failure is logged.
func (s *Store) Close() { s.save() }

func (s *Store) save() {
	s.secure()
	f := &s.file
	f.saving.Lock()
	defer f.saving.Unlock()
	evicted := locked(s, func() int { return len(s.shared.Evicted) })
	defer s.locked(func() { s.shared.Release(evicted) })
	if f.dir == "" {
		return
	}
	err := s.replaceFile()
	if err != nil && (evicted > 0 || s.Outdated() != nil) {
		// It lacks a denial, or holds allows whose denials would no longer be written to it.
		f.mu.Lock()
		s.discard()
		f.mu.Unlock()
	}
	s.note(errors.Join(err, f.dir.Sync()))
}

func (s *Store) replaceFile() error {
	f := &s.file
	snapshot, taken := s.snapshot()
	if err := f.dir.Draft(snapshot); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	since, now := s.since(taken)
	if err := f.dir.Commit(since); err != nil {
		return err
	}
	f.written, f.outdated = now, nil
	return nil
}

func (s *Store) note(err error) {
	f, report := &s.file, *s.State()
	if err == nil {
		f.saves.Add(1)
		if report.Error != "" {
			s.log.Info("the state file is being saved again")
		}
		report = status.State{LastSaved: time.Now()}
	} else {
		f.failures.Add(1)
		if report.Error == "" {
			s.log.Warn("the state file cannot be saved; a restart may start cold", zap.Error(err))
			report.FailingSince = time.Now()
		}
		report.Error = err.Error()
	}
	s.locked(func() { f.report = report })
}

// State says how saving has gone. It is nil if there is no state folder.
func (s *Store) State() *status.State {
	if s.file.dir == "" {
		return nil
	}
	return locked(s, func() *status.State { return new(s.file.report) })
}

func (s *Store) failing() bool { return s.file.dir != "" && s.State().Error != "" }

// Collect publishes the store's metrics.
func (s *Store) Collect(w metrics.Writer) {
	saves := w.Counter("state_saves_total", "Writes of the state file.", "result")
	saves.Set(float64(s.file.saves.Load()), "success")
	saves.Set(float64(s.file.failures.Load()), "failure")
	w.Gauge("state_save_failing", "1 while the last write of the state file has failed.").SetBool(s.failing())
}
