package server

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"
)

// closeGrace is how long open connections get to be told to close in a reply.
// Closing an idle one outright races with the request that is about to use it.
const closeGrace = 500 * time.Millisecond

type drain struct {
	// begun fails /readyz; closing has each reply close its connection.
	begun, closing atomic.Bool
}

func (s *server) drainReviews(reviews *http.Server, port *boundedListener) {
	times := s.setup.Load().Shutdown
	s.drain.begun.Store(true)
	notify(daemon.SdNotifyStopping)
	s.log.Info("draining", zap.Duration("delay", times.Delay), zap.Duration("timeout", times.Timeout))
	time.Sleep(times.Delay)

	ctx, cancel := context.WithTimeout(context.Background(), times.Timeout)
	defer cancel()
	s.drain.closing.Store(true)
	_ = port.Close()
	// Sleep first: a connection just accepted may not have been counted yet.
	for began := time.Now(); time.Since(began) < closeGrace && ctx.Err() == nil; {
		time.Sleep(20 * time.Millisecond)
		if port.open() == 0 {
			break
		}
	}
	_ = reviews.Shutdown(ctx)
	if ctx.Err() != nil {
		s.log.Warn("shutdown.timeout passed; closing the connections that remain", zap.Int("connections", port.open()))
		_ = reviews.Close()
	}
}
