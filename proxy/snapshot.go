package proxy

import (
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// snapshot reads every part of a webhook.
func (r *route) snapshot() *stats.Snapshot {
	parts := r.webhook.parts
	s := &stats.Snapshot{
		HasCredentials: r.target.Client.HasCredentials,
		CanaryProven:   parts.Canary.Proven(),
		HeldRequests:   parts.HeldRequests.Load(),
		HeldBytes:      parts.Budgets.Bodies.Used() + parts.Budgets.Replies.Used(),
		Conditions:     parts.Caller.Health.Conditions(),
		Certificates:   r.webhook.monitor.Certificates(),
	}
	s.Tokens, s.Access = parts.Verdicts.Stats()
	s.StaleRunsOut = parts.Verdicts.StaleRunsOut(time.Now())
	parts.Stats.Read(s, parts.Caller.Gate.Snapshot())
	return s
}

// Collector returns the proxy's metrics.
func (p *Proxy) Collector() prometheus.Collector {
	return metrics.Collector(func(out chan<- prometheus.Metric) {
		var serving health.Listener
		for _, r := range p.current() {
			r.snapshot().Collect(metrics.NewWriter(out, prometheus.Labels{"webhook": r.Name}))
			serving = r.serving
		}
		stats.CollectUnowned(metrics.NewWriter(out, prometheus.Labels{"webhook": ""}), p.unrouted.Load(), serving.Certificates())
		p.peers.Collect(metrics.NewWriter(out, nil))
		p.audit.Collect(metrics.NewWriter(out, nil))
		p.verdicts.Collect(metrics.NewWriter(out, nil))
	})
}

// leakedAfter is how far past its time-out a slot must be held to count as leaked.
const leakedAfter = 30 * time.Second

// Sentinel takes each lock that a review needs, in each webhook, and so blocks
// if one is wedged. It takes no slot and no place in a queue: full is not wedged.
// The error is a slot that will never come back.
func (p *Proxy) Sentinel() error {
	for _, r := range p.current() {
		parts := r.webhook.parts
		parts.Touch()
		if overdue := parts.Caller.Gate.Snapshot().Overdue; overdue > leakedAfter {
			return fmt.Errorf("webhook %q has held a slot %s past its time-out", r.Name, overdue.Round(time.Second))
		}
	}
	return nil
}
