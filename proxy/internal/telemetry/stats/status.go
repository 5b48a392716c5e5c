package stats

import (
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// Status fills in what was measured of a webhook.
func (s *Snapshot) Status() status.Webhook {
	calls := &s.Recent.Calls
	w := status.Webhook{
		Name: s.Settings.Name, Path: s.Settings.Path, Mode: s.Settings.Mode,
		Conditions: s.Conditions,
		Slots: status.Slots{
			Limit: s.Gate.Limit, WorkingLimit: s.Gate.WorkingLimit, GrowTo: s.Gate.GrowTo, InUse: s.Gate.InUse,
			Stalled: s.Gate.Stalled, Demoted: s.Gate.Demoted, Abandoned: s.Gate.Abandoned, Peak: s.Gate.Peak,
		},
		Cache: status.Cache{
			Allows:     s.Tokens.Allows.Entries + s.Access.Allows.Entries,
			Denials:    s.Tokens.Denials.Entries + s.Access.Denials.Entries,
			AllowBytes: s.Tokens.Allows.Bytes, MaxBytes: s.Tokens.Allows.MaxBytes, EvictedEarly: s.Tokens.Allows.EarlyEvictions,
			StaleRunsOut: s.StaleRunsOut,
		},
		Recent: status.Recent{
			Seconds: s.Recent.Seconds, Outcomes: s.Recent.Outcomes, StaleCauses: s.Recent.Causes,
			Calls: calls.Took.Count, FailedCalls: calls.Failed, LateCalls: calls.Late, Retries: calls.Retried,
			LatencyP50Seconds: calls.Took.Quantile(0.5), LatencyP99Seconds: calls.Took.Quantile(0.99),
		},
	}
	for _, r := range s.Replicas() {
		w.Replicas = append(w.Replicas, status.Replica{
			Address: r.Address, State: status.WordFor(r.State), Reason: r.Reason.String(),
			WorkingLimit: r.WorkingLimit, InUse: r.InUse, Stalled: r.Stalled, Calls: r.Calls, Failures: r.Failures,
		})
	}
	for _, lane := range s.lanes() {
		kind := review.Kind(lane.Class)
		w.Lanes = append(w.Lanes, status.Lane{
			Kind: status.WordFor(kind), Flow: status.WordFor(lane.Flow),
			InUse: lane.InUse, Queued: lane.Queued, Circuit: status.WordFor(lane.State), Outcomes: s.Recent.Of(kind, lane.Flow),
		})
	}
	if s.Observing() {
		w.Observed = &s.Forecast
	}
	return w
}
