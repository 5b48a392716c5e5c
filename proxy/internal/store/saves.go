package store

import (
	"cmp"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/status"
)

func (s *Store) note(err error) {
	f, report := &s.file, *s.State()
	if err == nil {
		f.saves.Add(1)
		if report.Error != "" {
			s.log.Info("the state file is being saved again")
		}
		f.report.Store(&status.State{LastSaved: time.Now()})
		return
	}
	f.failures.Add(1)
	if report.Error == "" {
		s.log.Warn("the state file cannot be saved; a restart may start cold", zap.Error(err))
		report.FailingSince = time.Now()
	}
	report.Error = err.Error()
	f.report.Store(&report)
}

// State says how saving has gone. It is nil if there is no state folder.
func (s *Store) State() *status.State {
	if s.file.dir == "" {
		return nil
	}
	return cmp.Or(s.file.report.Load(), &status.State{})
}

func (s *Store) failing() bool { return s.file.dir != "" && s.State().Error != "" }

// Collect publishes the store's metrics.
func (s *Store) Collect(w metrics.Writer) {
	saves := w.Counter("state_saves_total", "Writes of the state file.", "result")
	saves.Set(float64(s.file.saves.Load()), "success")
	saves.Set(float64(s.file.failures.Load()), "failure")
	w.Gauge("state_save_failing", "1 while the last write of the state file has failed.").SetBool(s.failing())
}
