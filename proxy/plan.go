package proxy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/internal/peers"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/audit"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status/health"
	"github.com/breakwater/breakwater/proxy/upstream"
	"github.com/breakwater/breakwater/proxy/upstream/replicas"
)

// Plan is a config with every file it names read. Making one can fail; applying
// it cannot. A Plan is applied at most once.
type Plan struct {
	// Files are the files that the plan depends on.
	Files    []string
	Warnings []string
	// Serving is the listener's certificates, whose expiry bears on every webhook.
	Serving health.Listener

	routes    []*route
	env       environment
	auditFile string
	store     store.Config
	peers     peers.Settings
}

// Prepare reads the files that a config's webhooks name. It uses no network.
func Prepare(cfg *config.Config) (*Plan, error) { return prepare(cfg, realEnvironment()) }

func prepare(cfg *config.Config, env environment) (*Plan, error) {
	plan := &Plan{env: env, auditFile: cfg.Audit.File, store: store.Config{Webhooks: map[string]store.Settings{}, Fingerprint: cfg.Fingerprint()}}
	if err := audit.Check(cfg.Audit.File); err != nil {
		plan.Warnings = append(plan.Warnings, err.Error())
	}
	var problems error
	plan.peers, problems = peers.Load(cfg.Peers, env.listen)
	for _, settings := range cfg.Webhooks {
		err := plan.add(settings, cfg.Listen)
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("webhook %q: %w", settings.Name, err))
		}
	}
	if problems != nil {
		return nil, problems
	}
	return plan, nil
}

// Fingerprint is that of the plan's config.
func (plan *Plan) Fingerprint() string { return plan.store.Fingerprint }

func (plan *Plan) add(settings config.Webhook, listen config.Listen) error {
	client, err := upstream.New(settings.Upstream, plan.env.dial)
	if err != nil {
		return err
	}
	if listen.Receives(client.URL) {
		return fmt.Errorf("the upstream, %s, is Breakwater's own listener; give it the kubeconfig that points at the real webhook, not the new one for kube-apiserver", client)
	}
	if client.HasCredentials && listen.TLS.ClientCAFile == "" && !listen.Insecure {
		return errors.New("the upstream has credentials, which anyone who can reach the listener could use; " +
			"set listen.tls.clientCAFile (`breakwater init` writes the certificates), or waive this with listen.insecure or --insecure")
	}
	r := &route{Webhook: settings, without: plan.env.without, target: &call.Target{
		Client: client, Timeout: settings.Upstream.Timeout, DenyStatuses: settings.Upstream.DenyStatuses,
		Attempts: settings.Upstream.Attempts, MaxBodySize: settings.Limits.MaxBodySize.Value,
	}}
	r.canaryToken, err = plan.readToken(settings.Canary.TokenFile)
	if err != nil {
		return fmt.Errorf("canary.tokenFile: %w", err)
	}
	r.callbackToken, err = plan.readToken(settings.Callback.TokenFile)
	if err != nil {
		return fmt.Errorf("callback.tokenFile: %w", err)
	}
	plan.routes, plan.store.Webhooks[r.Name] = append(plan.routes, r), store.SettingsOf(settings, client.Identity())
	plan.Files, plan.Warnings = append(plan.Files, client.Files...), append(plan.Warnings, client.Warnings...)
	return nil
}

// readToken returns the empty token for no file.
func (plan *Plan) readToken(file string) (review.Token, error) {
	if file == "" {
		return review.Token{}, nil
	}
	plan.Files = append(plan.Files, file)
	data, err := userfile.Read(file, userfile.Secret)
	if err != nil {
		return review.Token{}, err
	}
	words := strings.Fields(string(data))
	if len(words) != 1 || strings.ContainsRune(words[0], 0) {
		return review.Token{}, fmt.Errorf("%s must hold one token, as UTF-8 text, and nothing else", file)
	}
	return review.NewToken(words[0]), nil
}

// environment is what a proxy takes from outside besides its files and the clock.
// Tests replace it, so that a seed fixes a whole history.
type environment struct {
	// dial is nil for the real network.
	dial   upstream.DialFunc
	lookup replicas.LookupFunc
	// random returns a number from 0 to 1.
	random func() float64
	secret func() cache.Secret
	// without is a rule that each gate leaves out.
	without breaker.Rule
	listen  peers.Listen
}

func realEnvironment() environment {
	return environment{lookup: net.DefaultResolver.LookupNetIP, random: rand.Float64, secret: cache.NewSecret, listen: peers.ListenMemberlist}
}

// Simulation is what test/worlds and the model put in place of the real environment.
type Simulation struct {
	Dial   upstream.DialFunc
	Lookup replicas.LookupFunc
	// Without is a rule of the gate to leave out, unless empty.
	Without breaker.Rule
	// Listen is the peers' network. Only a config with peers needs it.
	Listen peers.Listen
	// Seed fixes the cache's secret and every jitter, unless it is zero.
	Seed uint64
}

// PrepareSimulated is Prepare for a proxy in a simulation.
func PrepareSimulated(cfg *config.Config, s Simulation) (*Plan, error) {
	env := realEnvironment()
	env.dial, env.lookup, env.without, env.listen = s.Dial, s.Lookup, s.Without, s.Listen
	if s.Seed != 0 {
		// These hold no state, so the order in which goroutines ask does not matter.
		env.random = func() float64 { return rand.New(rand.NewPCG(s.Seed, uint64(time.Now().UnixNano()))).Float64() }
		env.secret = func() cache.Secret { return sha256.Sum256(fmt.Append(nil, s.Seed)) }
	}
	return prepare(cfg, env)
}
