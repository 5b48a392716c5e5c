package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/memory"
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
}

// unusableFile stands for any error that is not the config's own, since those quote files.
const unusableFile = "the config, or a file that it names, cannot be used; the log has the cause, and so has status over admin.socket"

// reloadStatus quotes the files only for a reader who has come through admin.socket.
func (s *server) reloadStatus(guarded bool) status.Reload {
	last, waiting := s.reloads.last.Load(), s.setup.Load().waiting
	problems, inConfig := errors.AsType[config.Problems](last.err)
	reload := status.Reload{At: last.at}
	switch {
	case last.err == nil && len(waiting) == 0:
		reload.OK = true
	case last.err == nil:
		reload.Error = fmt.Sprintf("a change to %s needs a restart; all else is applied", waiting)
	case guarded:
		reload.Error = last.err.Error()
	case inConfig:
		reload.Error = problems.Redacted()
	default:
		reload.Error = unusableFile
	}
	return reload
}

// watch is the one goroutine that reloads, whatever the trigger.
func (s *server) watch(ctx context.Context) {
	files, polls, retries := &s.reloads.files, time.Tick(pollEvery), time.Tick(retryEvery)
	defer files.writers.close()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.Reload:
			s.reload(false)
		case <-polls:
			files.look()
			if files.changed() {
				s.reload(false)
			}
		case <-retries:
			if s.reloads.last.Load().err != nil && files.tried.reread().equal(files.tried) {
				s.reload(true)
			}
		}
	}
}

// load reads the config and the files that it names, as far as they can be served now.
// It first notes how they are, so that a write in the middle is not missed.
func (s *server) load() (*setup, error) {
	files, began := &s.reloads.files, time.Now()
	files.tried = files.tried.reread()
	written, err := s.Load()
	if err != nil {
		return nil, err
	}
	cfg := written
	if running := s.setup.Load(); running != nil {
		cfg = servable(running.Config, written)
	}
	next, err := newSetup(cfg)
	if err != nil {
		files.follow(slices.AppendSeq(filesOf(cfg), maps.Keys(files.tried)), began)
		return nil, err
	}
	files.follow(append(filesOf(cfg), next.plan.Files...), began)
	next.waiting = config.Diff(cfg, written)
	if next.Listen.TLS.ClientCAFile != "" {
		next.plan.Serving.Callers = &s.callers
	}
	return next, nil
}

// publish makes a setup the one that serves.
func (s *server) publish(next *setup) {
	s.setup.Store(next)
	s.logging.Store(&next.Log)
	s.reloads.last.Store(&attempt{at: time.Now()})
	for _, warning := range next.warnings(memory.OfProcess()) {
		s.log.Warn(warning)
	}
}

// reload does all that can fail, then publishes. A retry that fails as before is not news.
func (s *server) reload(retry bool) {
	next, err := s.load()
	if err == nil && next.Admin.Socket != s.setup.Load().Admin.Socket {
		err = s.moveSocket(next.Admin.Socket)
	}
	if err != nil {
		if !retry || err.Error() != s.reloads.last.Load().err.Error() {
			s.log.Error("reload failed; the last good config is still serving", zap.Error(err))
			s.reloads.last.Store(&attempt{time.Now(), err})
			s.reloads.failures.Add(1)
		}
		return
	}
	s.proxy.Apply(next.plan)
	s.publish(next)
	s.log.Info("reloaded", zap.String("config", next.plan.Fingerprint()))
	if reload := s.reloadStatus(true); !reload.OK {
		s.log.Warn("the reload is incomplete", zap.String("detail", reload.Error))
	}
	s.reloads.successes.Add(1)
}
