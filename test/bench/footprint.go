package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/score"
	"github.com/breakwater/breakwater/test/internal/stall"
	"github.com/breakwater/breakwater/test/internal/tools"
)

const (
	floodedUsers      = 1000
	unfinishedClients = 2000
	residentMemory    = "resident memory (MiB)"
)

func (b *bench) idle(r *rig, s *score.Scenario) error {
	s.Targets = []score.Target{{Figure: residentMemory, Bound: score.AtMost(30)}}
	for _, c := range b.proxies() {
		started, err := r.startSubject(c, false, 1)
		if err != nil {
			return err
		}
		used, err := usageOf(started.PID)
		if err != nil {
			return err
		}
		s.Of(c.Title()).Add(residentMemory, used.residentMiB)
	}
	return nil
}

// flood is for Breakwater alone: HAProxy keeps nothing, and nginx would keep a file
// for each bad token.
func (b *bench) flood(r *rig, s *score.Scenario) error {
	ours, err := r.startSubject(contender.Contender{Name: contender.Breakwater}, false, floodedUsers)
	if err != nil {
		return err
	}
	if _, err := ours.turn(r.ctx, load{traffic: badTokens, lanes: lanes, count: b.badTokens}); err != nil {
		return err
	}
	used, usageErr := usageOf(ours.PID)
	// A user who was evicted now costs a call.
	again, err := ours.send(r.ctx, load{traffic: knownUsers, lanes: lanes, count: floodedUsers})
	s.Record(residentMemory, used.residentMiB, score.AtMost(64))
	s.Record(peakMemory, used.peakMiB)
	s.Record("users evicted", float64(again.calls), score.AtMost(0))
	return errors.Join(usageErr, err)
}

func headers(r *rig, s *score.Scenario) error {
	for _, style := range stall.Styles() {
		for _, useTLS := range []bool{false, true} {
			name := fmt.Sprintf("%s (MiB)", style)
			if useTLS {
				name = "TLS, " + name
			} else if style.HTTP2() {
				continue
			}
			err := withRig(r.ctx, func(r *rig) error {
				peak, err := r.peakBeside(style, useTLS)
				s.Record(name, peak, score.AtMost(podLimitMiB/2))
				return err
			})
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

// peakBeside fails if a review or a probe does, beside the crowd.
func (r *rig) peakBeside(style stall.Style, useTLS bool) (float64, error) {
	ours, err := r.startSubject(contender.Contender{Name: contender.Breakwater}, useTLS, 1)
	if err != nil {
		return 0, err
	}
	var trust *tls.Config
	if useTLS {
		trust = r.ca.ClientConfig(nil)
	}
	gathered, done := context.WithCancel(r.ctx)
	served := make(chan error, 1)
	go func() { served <- ours.keepAsking(r.ctx, gathered) }()
	crowd, err := stall.Gather(ours.Address, trust, style, unfinishedClients)
	defer crowd.Leave()
	time.Sleep(time.Second) // for the proxy to read what they sent
	done()
	used, usageErr := usageOf(ours.PID)
	return used.peakMiB, cmp.Or(<-served, err, usageErr)
}

func (s *subject) keepAsking(ctx, while context.Context) error {
	for ; while.Err() == nil; tools.SleepUntil(while, time.Now().Add(20*time.Millisecond)) {
		if _, err := s.turn(ctx, load{traffic: newUsers, lanes: 4, count: 20}); err != nil {
			return err
		}
		if res, err := harness.Get(s.Breakwater.Client, s.Breakwater.AdminURL+"/readyz"); err != nil || res.Code != http.StatusOK {
			return errors.Join(fmt.Errorf("/readyz gave %v", res), err)
		}
	}
	return nil
}
