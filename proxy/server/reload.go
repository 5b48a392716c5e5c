package server

import (
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/status"
)

const (
	pollEvery = 500 * time.Millisecond
	// retryEvery covers a fix in a file that a failed load did not get to name.
	retryEvery = 5 * time.Second
)

type reloads struct {
	files               watched
	last                atomic.Pointer[status.Reload]
	successes, failures atomic.Uint64
}

func (r *reloads) record(err error) {
	last := status.Reload{OK: err == nil, At: time.Now()}
	if err != nil {
		last.Error = err.Error()
	}
	r.last.Store(&last)
}

// watch is the one goroutine that reloads, whatever the trigger.
func (s *server) watch(ctx context.Context) {
	poll, retry := time.NewTicker(pollEvery), time.NewTicker(retryEvery)
	defer poll.Stop()
	defer retry.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.Reload:
			s.reload(false)
		case <-poll.C:
			if s.reloads.files.changed() {
				s.reload(false)
			}
		case <-retry.C:
			if !s.reloads.last.Load().OK && s.reloads.files.untouched() {
				s.reload(true)
			}
		}
	}
}

// reload does all that can fail, then publishes. A retry that fails as before is not news.
func (s *server) reload(retry bool) {
	next, err := s.reloads.files.during(s.Load)
	if err == nil {
		err = needsRestart(s.setup.Load().Config, next.Config)
	}
	if err != nil {
		if !retry || err.Error() != s.reloads.last.Load().Error {
			s.log.Error("reload failed; the last good config is still serving", zap.Error(err))
			s.reloads.record(err)
			s.reloads.failures.Add(1)
		}
		return
	}
	s.proxy.Apply(next.plan)
	s.setup.Store(next)
	s.level.SetLevel(zapLevel(next.Log.Level))
	s.log.Info("reloaded")
	s.warn(next)
	s.reloads.record(nil)
	s.reloads.successes.Add(1)
}
