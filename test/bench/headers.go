package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/stall"
)

const stalledClients = 2000

// headers is for Breakwater alone. A review or a probe that fails beside the
// stalled clients fails the run.
func (b *bench) headers(ctx context.Context) ([]row, error) {
	if !slices.Contains(b.contenders, contender.Breakwater) {
		return nil, nil
	}
	var rows []row
	for _, style := range stall.Styles() {
		for _, useTLS := range []bool{false, true} {
			label := fmt.Sprintf("%s, MiB", style)
			if useTLS {
				label = "TLS, " + label
			} else if style.HTTP2() {
				continue
			}
			peak, err := b.peakBeside(ctx, style, useTLS)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", label, err)
			}
			rows = append(rows, oneFigure(label, contender.Breakwater, peak).withTarget(256))
		}
	}
	return rows, nil
}

func (b *bench) peakBeside(ctx context.Context, style stall.Style, useTLS bool) (float64, error) {
	s, err := b.start(ctx, contender.Breakwater, useTLS, 1)
	if err != nil {
		return 0, err
	}
	defer s.stop()
	done, served := make(chan struct{}), make(chan error, 1)
	go func() { served <- s.keepAsking(ctx, done) }()

	crowd, err := stall.Gather(s.Address, s.TLS, style, stalledClients)
	defer crowd.Leave()
	time.Sleep(b.round) // for the proxy to read what they sent
	close(done)
	peak, peakErr := peakMiB(s.PID)
	return peak, errors.Join(err, <-served, peakErr)
}

// keepAsking sends new reviews and probes until done is closed.
func (s *subject) keepAsking(ctx context.Context, done <-chan struct{}) error {
	for {
		if _, err := s.turn(ctx, load{traffic: newUsers, lanes: 4, count: 20}); err != nil {
			return err
		}
		if res, err := harness.Get(s.Breakwater.Client, s.Breakwater.AdminURL+"/readyz"); err != nil || res.Code != http.StatusOK {
			return errors.Join(fmt.Errorf("/readyz gave %v", res), err)
		}
		select {
		case <-done:
			return nil
		case <-time.After(20 * time.Millisecond):
		}
	}
}
