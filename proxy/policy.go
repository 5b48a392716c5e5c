package proxy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status/health"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// policy is one webhook's settings, with the files that they name read.
type policy struct {
	config.Webhook
	target                     *call.Target
	canaryToken, callbackToken review.Token
	without                    breaker.Rule
	// serving is set when the plan is applied.
	serving health.Listener
}

func newPolicy(settings config.Webhook, listen config.Listen, env environment) (*policy, error) {
	client, err := upstream.New(settings.Upstream, env.dial)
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
	pol := &policy{Webhook: settings, without: env.without, target: &call.Target{
		Client: client, Timeout: settings.Upstream.Timeout, DenyStatuses: settings.Upstream.DenyStatuses,
		Attempts: settings.Upstream.Attempts, MaxBodySize: settings.Limits.MaxBodySize.Value,
	}}
	if file := settings.Canary.TokenFile; file != "" {
		pol.canaryToken, err = readToken(file)
		if err != nil {
			return nil, fmt.Errorf("canary.tokenFile: %w", err)
		}
	}
	if file := settings.Callback.TokenFile; file != "" {
		pol.callbackToken, err = readToken(file)
		if err != nil {
			return nil, fmt.Errorf("callback.tokenFile: %w", err)
		}
	}
	return pol, nil
}

func (pol *policy) files() []string {
	files := append([]string{pol.Canary.TokenFile, pol.Callback.TokenFile}, pol.target.Client.Files...)
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}

func readToken(file string) (review.Token, error) {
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
