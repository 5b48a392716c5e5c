package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/gunicorn"
	"github.com/breakwater/breakwater/test/internal/kube"
)

// rig is kube-apiserver → contender → gunicorn. Each trial gets a new one, so
// that no cache or backlog carries over.
type rig struct {
	trial
	webhook    *gunicorn.Webhook
	proxy      *contender.Proxy
	client     *kube.Client
	adminToken string
	cleanups   []func()
}

func startRig(ctx context.Context, t trial) (*rig, error) {
	r := &rig{trial: t}
	if err := r.start(ctx); err != nil {
		r.stop()
		return nil, err
	}
	return r, nil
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

	kubeconfig := filepath.Join(dir, "webhook.kubeconfig")
	if err := (kube.Kubeconfig{Server: r.proxy.URL + "/v1beta1", CAFile: r.proxy.CAFile}).Write(kubeconfig); err != nil {
		return err
	}
	flags := []string{"--authentication-token-webhook-config-file=" + kubeconfig}
	if !r.scenario.defaultTTL {
		flags = append(flags, "--authentication-token-webhook-cache-ttl=2s")
	}
	cluster, err := kube.Start(ctx, dir, flags...)
	if err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, cluster.Stop)

	r.adminToken = cluster.AdminToken
	r.client, err = cluster.NewClient()
	return err
}

func (r *rig) stop() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func (r *rig) run(ctx context.Context) (result, error) {
	measured, err := r.scenario.play(ctx, r)
	if err != nil {
		return result{}, fmt.Errorf("%s, %s: %w", r.scenario.name, r.contender.Title(), err)
	}
	calls := r.webhook.Calls()
	measured[peakCalls], measured[totalCalls] = float64(calls.Peak), float64(calls.Total)
	outcomes, err := r.outcomes()
	return result{Scenario: r.scenario.name, Contender: r.contender, Figures: measured, Outcomes: outcomes}, err
}

// outcomes is Breakwater's own account of the run, to explain a miss by.
func (r *rig) outcomes() (map[string]int, error) {
	if r.proxy.Breakwater == nil {
		return nil, nil
	}
	metrics, err := r.proxy.Breakwater.ReadMetrics()
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for _, series := range metrics["breakwater_reviews_total"].GetMetric() {
		labels := map[string]string{}
		for _, pair := range series.GetLabel() {
			labels[pair.GetName()] = pair.GetValue()
		}
		if n := int(series.GetCounter().GetValue()); n > 0 {
			counts[labels["flow"]+"/"+labels["outcome"]] += n
		}
	}
	return counts, nil
}
