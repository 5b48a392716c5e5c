package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/internal/store/state"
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
// network. The warnings include the config's own.
func Check(cfg *config.Config) (warnings []string, err error) {
	s, err := newSetup(cfg)
	if err != nil {
		return nil, err
	}
	return s.warnings(), nil
}

func newSetup(cfg *config.Config) (*setup, error) {
	plan, planErr := proxy.Prepare(cfg)
	secure, tlsErr := loadTLS(cfg)
	var stateErr error
	if cfg.State.Dir != "" {
		stateErr = state.Dir(cfg.State.Dir).Check()
	}
	if err := errors.Join(tlsErr, stateErr, planErr); err != nil {
		return nil, err
	}
	if secure != nil {
		plan.Serving = secure.Certificates[0].Leaf
	}
	return &setup{cfg, plan, secure}, nil
}

func (s *setup) warnings() []string { return slices.Concat(s.Warnings, s.plan.Warnings) }

// needsRestart refuses a change to what is fixed at the start. Applying the rest
// would not do: the config was checked against an address it is not served on.
func needsRestart(old, next *config.Config) error {
	var problems []error
	for _, fixed := range []struct {
		key     string
		changed bool
	}{
		{"listen.address", old.Listen.Address != next.Listen.Address},
		{"whether listen.tls is on", (old.Listen.TLS.CertFile == "") != (next.Listen.TLS.CertFile == "")},
		{"peers.address", old.Peers.Address != next.Peers.Address},
		{"admin.address", old.Admin.Address != next.Admin.Address},
		{"admin.socket", old.Admin.Socket != next.Admin.Socket},
		{"state.dir", old.State.Dir != next.State.Dir},
		{"log.format", old.Log.Format != next.Log.Format},
	} {
		if fixed.changed {
			problems = append(problems, fmt.Errorf("%s changed, which needs a restart; restart, or change it back", fixed.key))
		}
	}
	return errors.Join(problems...)
}
