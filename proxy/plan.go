package proxy

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/match"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/upstream"
)

// Plan is a config with every file it names read. Making one can fail; applying
// it cannot. A Plan is applied at most once.
type Plan struct {
	// Files are the files that the plan depends on.
	Files    []string
	Warnings []string
	// Serving is the listener's certificate, if any, whose expiry bears on every webhook.
	Serving *x509.Certificate

	policies []*policy
}

// policy is one webhook's settings as of one reload. It never changes once
// published, and a request keeps to the one it started with.
type policy struct {
	config.Webhook
	client *upstream.Client
	// identity is the upstream's, and part of every cache key.
	identity string
	// rulesID tells one list of refuse rules from another. It is zero for none.
	rulesID     uint64
	canaryToken review.Token

	// These are set when the plan is applied.
	hook *webhook
	// canaryID stands for this canary at this upstream. It is zero for none.
	canaryID cache.Key
	serving  *x509.Certificate
}

// Prepare reads the files that a config's webhooks name. It uses no network.
func Prepare(cfg *config.Config) (*Plan, error) { return prepare(cfg, nil) }

func prepare(cfg *config.Config, dial upstream.DialFunc) (*Plan, error) {
	plan := new(Plan)
	var problems []error
	for _, settings := range cfg.Webhooks {
		pol, err := newPolicy(settings, cfg.Listen, dial)
		if err != nil {
			problems = append(problems, fmt.Errorf("webhook %q: %w", settings.Name, err))
			continue
		}
		plan.policies = append(plan.policies, pol)
		plan.Warnings = append(plan.Warnings, pol.client.Warnings...)
		plan.Files = append(plan.Files, pol.client.Files...)
		if file := settings.Canary.TokenFile; file != "" {
			plan.Files = append(plan.Files, file)
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return plan, nil
}

func newPolicy(settings config.Webhook, listen config.Listen, dial upstream.DialFunc) (*policy, error) {
	client, err := upstream.New(settings.Upstream, dial)
	if err != nil {
		return nil, err
	}
	if listen.Receives(client.URL) {
		return nil, fmt.Errorf("the upstream, %s, is Breakwater's own listener; give it the kubeconfig that points at the real webhook, not the new one for kube-apiserver", client)
	}
	if client.HasCredentials && listen.TLS.ClientCAFile == "" && !listen.Insecure {
		return nil, errors.New("the upstream has credentials, which anyone who can reach the listener could use; " +
			"set listen.tls.clientCAFile (`breakwater init` writes the certificates), or waive this with listen.insecure or --insecure")
	}
	pol := &policy{Webhook: settings, client: client, identity: client.Identity()}
	if len(settings.Refuse) > 0 {
		sum := fnv.New64a()
		_, _ = fmt.Fprintf(sum, "%q", settings.Refuse)
		pol.rulesID = sum.Sum64() | 1
	}
	if file := settings.Canary.TokenFile; file != "" {
		if pol.canaryToken, err = readToken(file); err != nil {
			return nil, fmt.Errorf("canary.tokenFile: %w", err)
		}
	}
	return pol, nil
}

func readToken(file string) (review.Token, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return review.Token{}, err
	}
	words := strings.Fields(string(bytes.TrimPrefix(data, []byte("\ufeff"))))
	if len(words) != 1 || strings.ContainsRune(words[0], 0) {
		return review.Token{}, fmt.Errorf("%s must hold one token, as UTF-8 text, and nothing else", file)
	}
	return review.NewToken(words[0]), nil
}

// refuses reports whether a rule turns the token away.
func (pol *policy) refuses(token review.Token, claims review.Claims) bool {
	return slices.ContainsFunc(pol.Refuse, func(rule config.RefuseRule) bool { return match.Rule(rule, token, claims) })
}

func (pol *policy) serves(path string) bool { return match.Path(pol.Path, path) }
