package proxy

import (
	"cmp"
	"slices"

	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/diagnosis"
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

// Busiest names who sends the most reviews to a webhook. It is nil if there is no such webhook.
func (p *Proxy) Busiest(webhook string) *status.Busiest {
	for _, r := range p.current() {
		if r.Name == webhook {
			return new(r.webhook.parts.Stats.Callers.Busiest(!diagnosis.Judge(r.snapshot()).BlamesWebhook()))
		}
	}
	return nil
}

// Audit describes the audit trail. It is nil if that is off.
func (p *Proxy) Audit() *status.Audit { return p.audit.Status() }
