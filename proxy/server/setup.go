package server

import (
	"crypto/tls"
	"errors"
	"slices"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/internal/store/state"
	"github.com/breakwater/breakwater/proxy/memory"
)

// setup is a config with every file it names read: all of a start or a reload
// that can fail.
type setup struct {
	*config.Config
	plan *proxy.Plan
	// tls is nil for plain HTTP.
	tls *tls.Config
	// waiting are the keys that the file changes, and only a restart will.
	waiting []config.Key
}

// Check reads every file that a config names, as serving it would, and uses no
// network. The warnings include the config's own, and the sizes that do not fit the limit.
func Check(cfg *config.Config, limit memory.Limit) (warnings []string, err error) {
	s, err := newSetup(cfg)
	if err != nil {
		return nil, err
	}
	return s.warnings(limit), nil
}

func newSetup(cfg *config.Config) (*setup, error) {
	plan, planErr := proxy.Prepare(cfg)
	secure, tlsErr := LoadTLS(cfg)
	var stateErr error
	if cfg.State.Dir != "" {
		stateErr = state.Dir(cfg.State.Dir).Check()
	}
	if err := errors.Join(tlsErr, stateErr, planErr); err != nil {
		return nil, err
	}
	if secure != nil {
		plan.Serving.Own = secure.Certificates[0].Leaf
	}
	return &setup{Config: cfg, plan: plan, tls: secure}, nil
}

func (s *setup) warnings(limit memory.Limit) []string {
	return slices.Concat(s.Warnings, s.plan.Warnings, limit.Warnings(s.Webhooks))
}

// servable is next, less the changes that must wait for a restart.
//
// A key waits together with those that were checked against it. A file that moves
// the listener to loopback and drops client certificates must not drop them on the
// public address that is still being served.
func servable(running, next *config.Config) *config.Config {
	cfg := *next
	if next.Listen.Address != running.Listen.Address || (next.Listen.TLS.CertFile == "") != (running.Listen.TLS.CertFile == "") {
		cfg.Listen = running.Listen
	}
	if next.Peers.Address == "" || running.Peers.Address == "" {
		cfg.Peers = running.Peers
	}
	cfg.Peers.Address, cfg.Admin.Address, cfg.State.Dir = running.Peers.Address, running.Admin.Address, running.State.Dir
	return &cfg
}
