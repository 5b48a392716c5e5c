package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/gunicorn"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/internal/score"
)

// rig is kube-apiserver → contender → gunicorn. Each trial gets a new one, so
// that no cache or backlog carries over.
type rig struct {
	trial
	webhook *gunicorn.Webhook
	proxy   *contender.Proxy
	// authenticate returns nil if the bearer of token is let in.
	authenticate func(ctx context.Context, token string) error
	adminToken   string
	cleanups     []func()
}

func (r *rig) start(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "incident-")
	if err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, func() { _ = os.RemoveAll(dir) })

	if r.webhook, err = gunicorn.Start(ctx, dir); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, r.webhook.Stop)

	settings := contender.Settings{Policy: r.scenario.policy, Upstream: r.webhook.Address, TLS: true}
	if r.proxy, err = contender.Start(ctx, r.contender, settings); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, r.proxy.Stop)

	if r.scenario.pace == repeated {
		s := newStandIn(r.proxy)
		r.authenticate, r.adminToken = s.authenticate, standInAdmin
		return nil
	}
	return r.startCluster(ctx, dir)
}

func (r *rig) startCluster(ctx context.Context, dir string) error {
	kubeconfig := filepath.Join(dir, "webhook.kubeconfig")
	if err := (kube.Kubeconfig{Server: r.proxy.URL + "/v1beta1", CAFile: r.proxy.CAFile}).Write(kubeconfig); err != nil {
		return err
	}
	flags := []string{"--authentication-token-webhook-config-file=" + kubeconfig, kube.KeepConnections}
	if !r.scenario.defaultTTL {
		flags = append(flags, "--authentication-token-webhook-cache-ttl=2s")
	}
	cluster, err := kube.Start(ctx, dir, flags...)
	if err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, cluster.Stop)

	r.adminToken = cluster.AdminToken
	client, err := cluster.NewClient()
	// This path is open to all who are authenticated, and to nobody else.
	r.authenticate = func(ctx context.Context, token string) error { return client.Get(ctx, token, "/api") }
	return err
}

func (r *rig) stop() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func (r *rig) run(ctx context.Context) score.Result {
	result := score.Result{Scenario: r.scenario.Name, Contender: r.contender}
	measured, err := r.scenario.play(ctx, r)
	if err == nil && r.proxy.Breakwater != nil {
		var metrics harness.Metrics
		metrics, err = r.proxy.Breakwater.ReadMetrics()
		result.Outcomes = metrics.Outcomes()
	}
	if err != nil {
		result.Error = err.Error()
		return result
	}
	calls := r.webhook.Calls()
	measured[peakCalls], measured[totalCalls] = float64(calls.Peak), float64(calls.Total)
	result.Figures = measured
	return result
}
