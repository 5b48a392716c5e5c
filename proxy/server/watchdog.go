package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	watchdogTick = 2 * time.Second
	// Ticks are counted, not time: a process that was frozen or starved of CPU
	// misses ticks along with the sentinel, and is not wedged.
	watchdogPatience = 5
)

var errWedged = errors.New("the sentinel has not come back from the request path")

// watchdog keeps /livez honest. The probe bypasses every limit, so on its own it
// would go on passing through a deadlock.
type watchdog struct {
	fault atomic.Pointer[error]
}

func (w *watchdog) check() error {
	if fault := w.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

// run keeps one sentinel out at a time, so a wedge strands one goroutine at most.
func (w *watchdog) run(ctx context.Context, tick time.Duration, sentinel func() error, log *zap.Logger) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	back := make(chan error, 1)
	report := func(err error) {
		if was := w.check(); err != nil && was == nil {
			log.Error("the request path is wedged, so /livez fails", zap.Error(err))
		} else if err == nil && was != nil {
			log.Info("the request path is moving again")
		}
		w.fault.Store(&err)
	}
	for ticksOut := 0; ; {
		select {
		case <-ctx.Done():
			return
		case err := <-back:
			ticksOut = 0
			report(err)
		case <-ticker.C:
			if ticksOut++; ticksOut == 1 {
				go func() { back <- sentinel() }()
			} else if ticksOut > watchdogPatience {
				report(errWedged)
			}
		}
	}
}
