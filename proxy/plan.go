package proxy

import (
	"errors"
	"fmt"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/peers"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/audit"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// Plan is a config with every file it names read. Making one can fail; applying
// it cannot. A Plan is applied at most once.
type Plan struct {
	// Files are the files that the plan depends on.
	Files    []string
	Warnings []string
	// Serving is the listener's certificates, whose expiry bears on every webhook.
	Serving health.Listener

	policies    []*policy
	env         environment
	auditFile   string
	fingerprint string
	peers       peers.Settings
}

// Prepare reads the files that a config's webhooks name. It uses no network.
func Prepare(cfg *config.Config) (*Plan, error) {
	return prepare(cfg, realEnvironment())
}

// PrepareSimulated is Prepare for a proxy in a simulation.
func PrepareSimulated(cfg *config.Config, s Simulation) (*Plan, error) {
	return prepare(cfg, s.environment())
}

func prepare(cfg *config.Config, env environment) (*Plan, error) {
	plan := &Plan{env: env, auditFile: cfg.Audit.File, fingerprint: cfg.Fingerprint()}
	if err := audit.Check(cfg.Audit.File); err != nil {
		plan.Warnings = append(plan.Warnings, err.Error())
	}
	var (
		problems []error
		err      error
	)
	if plan.peers, err = peers.Load(cfg.Peers); err != nil {
		problems = append(problems, err)
	}
	plan.peers.Listen = env.listen
	for _, settings := range cfg.Webhooks {
		pol, err := newPolicy(settings, cfg.Listen, env)
		if err != nil {
			problems = append(problems, fmt.Errorf("webhook %q: %w", settings.Name, err))
			continue
		}
		plan.policies = append(plan.policies, pol)
		plan.Warnings = append(plan.Warnings, pol.target.Client.Warnings...)
		plan.Files = append(plan.Files, pol.files()...)
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return plan, nil
}
