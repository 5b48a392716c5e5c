package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/status"
)

const (
	pollEvery = 500 * time.Millisecond
	// retryEvery covers a fix in a file that a failed load did not get to name.
	retryEvery = 5 * time.Second
)

type reloads struct {
	files               watched
	last                atomic.Pointer[attempt]
	successes, failures atomic.Uint64
}

// attempt is how the last load of the files went.
type attempt struct {
	at time.Time
	// err is why nothing was applied.
	err error
	// waiting are the keys that the last good file changes, and only a restart will.
	waiting []config.Key
}

// unusableFile stands for any error that is not the config's own, since those quote files.
const unusableFile = "the config, or a file that it names, cannot be used; the log has the cause, and so has status over admin.socket"

// status quotes the files only for a reader who has come through admin.socket.
func (a *attempt) status(guarded bool) status.Reload {
	problems, inConfig := errors.AsType[config.Problems](a.err)
	reload := status.Reload{OK: a.err == nil && len(a.waiting) == 0, At: a.at}
	switch {
	case a.err == nil:
		reload.Error = restartNotice(a.waiting)
	case guarded:
		reload.Error = a.err.Error()
	case inConfig:
		reload.Error = problems.Redacted()
	default:
		reload.Error = unusableFile
	}
	return reload
}

// watch is the one goroutine that reloads, whatever the trigger.
func (s *server) watch(ctx context.Context) {
	poll, retry := time.NewTicker(pollEvery), time.NewTicker(retryEvery)
	defer poll.Stop()
	defer retry.Stop()
	defer s.reloads.files.writers.close()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.Reload:
			s.reload(false)
		case <-poll.C:
			s.reloads.files.look()
			if s.reloads.files.changed() {
				s.reload(false)
			}
		case <-retry.C:
			if s.reloads.last.Load().err != nil && s.reloads.files.untouched() {
				s.reload(true)
			}
		}
	}
}

// load reads the config and the files that it names, as far as they can be served now.
func (s *server) load() (next *setup, waiting []config.Key, err error) {
	next, err = s.reloads.files.during(func() (*config.Config, error) {
		written, err := s.Load()
		running := s.setup.Load()
		if err != nil || running == nil {
			return written, err
		}
		cfg := servable(running.Config, written)
		waiting = config.Diff(cfg, written)
		return cfg, nil
	})
	if err == nil && next.Listen.TLS.ClientCAFile != "" {
		next.plan.Serving.Callers = &s.callers
	}
	return next, waiting, err
}

// publish makes a setup the one that serves.
func (s *server) publish(next *setup, waiting []config.Key) {
	s.setup.Store(next)
	s.logging.Store(&next.Log)
	s.reloads.last.Store(&attempt{at: time.Now(), waiting: waiting})
}

// reload does all that can fail, then publishes. A retry that fails as before is not news.
func (s *server) reload(retry bool) {
	next, waiting, err := s.load()
	if err == nil && next.Admin.Socket != s.setup.Load().Admin.Socket {
		err = s.socket.move(next.Admin.Socket)
	}
	if err != nil {
		if last := s.reloads.last.Load(); !retry || err.Error() != last.err.Error() {
			s.log.Error("reload failed; the last good config is still serving", zap.Error(err))
			s.reloads.last.Store(&attempt{at: time.Now(), err: err, waiting: last.waiting})
			s.reloads.failures.Add(1)
		}
		return
	}
	s.proxy.Apply(next.plan)
	s.publish(next, waiting)
	s.log.Info("reloaded", zap.String("config", next.Fingerprint()))
	if len(waiting) > 0 {
		s.log.Warn("the reload is incomplete", zap.String("detail", restartNotice(waiting)))
	}
	s.warn(next)
	s.reloads.successes.Add(1)
}
