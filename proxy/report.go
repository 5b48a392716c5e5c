package proxy

import (
	"cmp"
	"slices"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status/diagnosis"
)

// Status describes each webhook, in order of name.
func (p *Proxy) Status() []WebhookStatus {
	var all []WebhookStatus
	for _, r := range p.current() {
		all = append(all, r.status())
	}
	slices.SortFunc(all, func(a, b WebhookStatus) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Busiest names who sends the most reviews to a webhook. It is nil if there is no such webhook.
func (p *Proxy) Busiest(webhook string) *Busiest {
	for _, r := range p.current() {
		if r.Name == webhook {
			return new(r.webhook.parts.Stats.Callers.Busiest(!diagnosis.Judge(r.snapshot()).BlamesWebhook()))
		}
	}
	return nil
}

// Audit describes the audit trail. It is nil if that is off.
func (p *Proxy) Audit() *AuditStatus {
	s := p.audit.Status()
	if s.File == "" {
		return nil
	}
	status := &AuditStatus{Written: s.Written, Lost: s.Lost}
	if s.Problem != nil {
		status.Error = s.Problem.Error()
	}
	return status
}

func (r *route) status() WebhookStatus {
	s := r.snapshot()
	status := WebhookStatus{
		Name: r.Name, Path: r.Path, Mode: r.Mode, Upstream: r.target.Client.String(),
		Slots: SlotStatus{
			Limit: s.Gate.Limit, WorkingLimit: s.Gate.WorkingLimit, GrowTo: s.Gate.GrowTo, InUse: s.Gate.InUse,
			Stalled: s.Gate.Stalled, Demoted: s.Gate.Demoted, Abandoned: s.Gate.Abandoned, Peak: s.Gate.Peak,
		},
		Cache: CacheStatus{
			Allows:     s.Tokens.Allows.Entries + s.Access.Allows.Entries,
			Denials:    s.Tokens.Denials.Entries + s.Access.Denials.Entries,
			AllowBytes: s.Tokens.Allows.Bytes, MaxBytes: s.Tokens.Allows.MaxBytes, EvictedEarly: s.Tokens.Allows.EarlyEvictions,
			StaleRunsOut: s.StaleRunsOut,
		},
		Recent: recent(&s.Now, &s.Then), Verdict: diagnosis.Judge(s),
	}
	for _, c := range s.Conditions {
		status.Conditions = append(status.Conditions, Condition{ConditionType(c.Type), ConditionStatus(c.Status), c.Reason, c.Message, c.Since})
	}
	for _, at := range s.Replicas() {
		status.Replicas = append(status.Replicas, ReplicaStatus{
			at.Address, ReplicaState(at.State.String()), at.Reason.String(), at.WorkingLimit, at.InUse, at.Stalled, at.Calls, at.Failures,
		})
	}
	for _, lane := range s.Gate.Lanes {
		if kind := review.Kind(lane.Class); s.Now.Shows(lane) {
			status.Lanes = append(status.Lanes, LaneStatus{
				Kind: Kind(kind.String()), Flow: Flow(lane.Flow.String()),
				InUse: lane.InUse, Queued: lane.Queued, Circuit: CircuitState(lane.State.String()),
				Outcomes: outcomes(s.Now.OutcomesSince(&s.Then, func(l stats.Labels) bool { return l.Kind == kind && l.Flow == lane.Flow })),
			})
		}
	}
	if s.Observing {
		observed := Observed(s.Observed)
		status.Observed = &observed
	}
	return status
}

func outcomes(counts map[event.Outcome]uint64) map[Outcome]uint64 {
	named := map[Outcome]uint64{}
	for outcome, n := range counts {
		named[Outcome(outcome)] = n
	}
	return named
}

func recent(now, then *stats.Counts) Recent {
	r := Recent{
		Seconds:     now.At.Sub(then.At).Seconds(),
		Outcomes:    outcomes(now.OutcomesSince(then, func(stats.Labels) bool { return true })),
		StaleCauses: map[Outcome]uint64{},
	}
	for cause, n := range now.Stale {
		if n > then.Stale[cause] {
			r.StaleCauses[Outcome(cause)] = n - then.Stale[cause]
		}
	}
	calls := now.CallsSince(then)
	r.Calls, r.FailedCalls, r.LateCalls, r.Retries = calls.Took.Count, calls.Failed, calls.Late, calls.Retried
	r.LatencyP50Seconds, r.LatencyP99Seconds = calls.Took.Quantile(0.5), calls.Took.Quantile(0.99)
	return r
}
