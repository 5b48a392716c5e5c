package proxy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/match"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/diagnosis"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// Status describes each webhook, in order of name.
func (p *Proxy) Status() []status.Webhook {
	var all []status.Webhook
	for _, r := range p.current() {
		s := r.snapshot()
		w := s.Status()
		w.Upstream, w.Diagnosis, w.Protection = r.target.Client.String(), diagnosis.Judge(s), diagnosis.Protection(s)
		all = append(all, w)
	}
	slices.SortFunc(all, func(a, b status.Webhook) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Busiest names who sends the most reviews to a webhook that Status has described. It is nil if that has gone since.
func (p *Proxy) Busiest(w status.Webhook) *status.Busiest {
	for _, r := range p.current() {
		if r.Name == w.Name {
			return new(r.webhook.parts.Stats.Busiest(!w.Diagnosis.BlamesWebhook()))
		}
	}
	return nil
}

// Audit describes the audit trail. It is nil if that is off.
func (p *Proxy) Audit() *status.Audit { return p.audit.Status() }

// Explain says how a user or a token stands with each webhook. It changes nothing.
func (p *Proxy) Explain(q Subject) (standings []status.Standing) {
	routes := p.current()
	for _, s := range p.verdicts.Explain(q.stored()) {
		i := slices.IndexFunc(routes, func(r *route) bool { return r.Name == s.Webhook })
		if i < 0 { // the store outlives a webhook's removal
			continue
		}
		s.Mode = routes[i].Mode
		rules, token, user := match.NewRules(routes[i].Refuse), review.NewToken(q.Token), q.User
		if len(s.Allows) > 0 {
			user = s.Allows[0].User
		}
		_, s.Refused = rules.User(user)
		if q.Token == "" {
			s.Past = s.Merge(p.audit.History.User(s.Webhook, q.User))
		} else {
			_, refused := rules.Token(token, token.Claims())
			s.Refused, s.Past = s.Refused || refused, s.Merge(p.audit.History.Token(s.Webhook, q.Token))
		}
		standings = append(standings, s)
	}
	return standings
}

// snapshot reads every part of a webhook.
func (r *route) snapshot() *stats.Snapshot {
	parts := r.webhook.parts
	s := &stats.Snapshot{
		Gate: parts.Caller.Gate.Snapshot(), StaleRunsOut: parts.Verdicts.StaleRunsOut(time.Now()), Conditions: parts.Caller.Health.Conditions(),
		HasCredentials: r.target.Client.HasCredentials, CanaryProven: parts.Canary.Proven(),
	}
	s.Tokens, s.Access = parts.Verdicts.Stats()
	parts.Stats.Read(s)
	return s
}

// Collector returns the proxy's metrics.
func (p *Proxy) Collector() prometheus.Collector {
	return metrics.Collector(func(out chan<- prometheus.Metric) {
		process := metrics.NewWriter(out, nil)
		var serving health.Listener
		for _, r := range p.current() {
			w, parts := process.With("webhook", r.Name), r.webhook.parts
			parts.Stats.Collect(w, r.snapshot())
			stats.CollectCertificates(w, r.webhook.monitor.Certificates())
			w.Gauge("held_requests", "Requests being read or waiting for an answer.").Set(float64(parts.HeldRequests.Load()))
			w.Gauge("held_bytes", "Bytes of large bodies and replies in memory.").Set(float64(parts.Budgets.Bodies.Used() + parts.Budgets.Replies.Used()))
			serving = r.serving
		}
		stats.CollectUnrouted(process.With("webhook", ""), p.unrouted.Load())
		stats.CollectCertificates(process.With("webhook", ""), serving.Certificates())
		p.peers.Collect(process)
		p.audit.Collect(process)
		p.verdicts.Collect(process)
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
