package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/upstream"
)

var errUnreached = errors.New("the webhook has not accepted a connection yet; the log says why")

// reach holds readiness back until each webhook has been reached once. A sidecar
// that can never reach its webhook then stops the rollout, where it would have
// failed every review. Later outages do not count: they are what we are there for.
type reach struct {
	wanted bool
	done   atomic.Bool
}

func (r *reach) checks() []check {
	if !r.wanted {
		return nil
	}
	return []check{{"webhook", func() error {
		if !r.done.Load() {
			return errUnreached
		}
		return nil
	}}}
}

func (s *server) reachWebhooks(ctx context.Context) {
	if !s.reach.wanted {
		return
	}
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for logged := ""; ; {
		var err error
		for _, hook := range s.setup.Load().Webhooks {
			err = errors.Join(err, connect(ctx, hook.Upstream))
		}
		if err == nil {
			s.reach.done.Store(true)
			return
		}
		if err.Error() != logged {
			s.log.Warn("not ready until the webhook has been reached", zap.Error(err))
			logged = err.Error()
		}
		select {
		case <-ctx.Done():
			return
		case <-poll.C:
		}
	}
}

func connect(ctx context.Context, settings config.Upstream) error {
	client, err := upstream.New(settings, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if _, _, failure := client.Probe(ctx); failure != nil {
		return failure
	}
	return nil
}
