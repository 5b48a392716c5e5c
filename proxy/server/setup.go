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
	return &setup{cfg, plan, secure}, nil
}

func (s *setup) warnings(limit memory.Limit) []string {
	return slices.Concat(s.Warnings, s.plan.Warnings, limit.Warnings(s.Webhooks))
}
