package proxy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/metrics"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// Status describes each webhook, in order of name.
func (p *Proxy) Status() []WebhookStatus {
	var all []WebhookStatus
	for _, pol := range p.current() {
		all = append(all, pol.status())
	}
	slices.SortFunc(all, func(a, b WebhookStatus) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (pol *policy) status() WebhookStatus {
	h := pol.hook
	now, then := h.tally.read()
	gate, tokens, access := h.gate.Snapshot(), h.tokens.Stats(), h.access.Stats()
	status := WebhookStatus{
		Name: pol.Name, Path: pol.Path, Mode: pol.Mode, Upstream: pol.client.String(),
		Slots: SlotStatus{Limit: gate.Limit, InUse: gate.InUse, Abandoned: gate.Abandoned, Peak: gate.Peak},
		Cache: CacheStatus{
			Allows:       tokens.Allows.Entries + access.Allows.Entries,
			Denials:      tokens.Denials.Entries + access.Denials.Entries,
			StaleRunsOut: h.staleRunsOut(now.at),
		},
		Recent: recent(&now, &then),
	}
	for _, c := range h.health.Conditions() {
		status.Conditions = append(status.Conditions, Condition{ConditionType(c.Type), ConditionStatus(c.Status), c.Reason, c.Message, c.Since})
	}
	for _, lane := range gate.Lanes {
		if kind := review.Kind(lane.Class); now.shows(lane) {
			status.Lanes = append(status.Lanes, LaneStatus{
				Kind: Kind(kind.String()), Flow: Flow(lane.Flow.String()),
				InUse: lane.InUse, Queued: lane.Queued, Circuit: CircuitState(lane.State.String()),
				Outcomes: now.outcomesSince(&then, func(l reviewLabels) bool { return l.kind == kind && l.flow == lane.Flow }),
			})
		}
	}
	if pol.Mode == config.ModeObserve {
		status.Observed = &now.observed
	}
	return status
}

func recent(now, then *counts) Recent {
	r := Recent{
		Seconds:     now.at.Sub(then.at).Seconds(),
		Outcomes:    now.outcomesSince(then, func(reviewLabels) bool { return true }),
		StaleCauses: map[Outcome]uint64{},
	}
	for cause, n := range now.stale {
		if n > then.stale[cause] {
			r.StaleCauses[cause] = n - then.stale[cause]
		}
	}
	var took metrics.Histogram
	for kind := range now.calls {
		took.AddSince(now.calls[kind].took, then.calls[kind].took)
		r.FailedCalls += now.calls[kind].failed - then.calls[kind].failed
		r.LateCalls += now.calls[kind].late - then.calls[kind].late
	}
	r.Calls, r.LatencyP50Seconds, r.LatencyP99Seconds = took.Count(), took.Quantile(0.5), took.Quantile(0.99)
	return r
}

func (h *webhook) staleRunsOut(now time.Time) time.Time {
	tokens, access := h.tokens.StaleRunsOut(now), h.access.StaleRunsOut(now)
	if tokens.IsZero() || !access.IsZero() && access.Before(tokens) {
		return access
	}
	return tokens
}

// leakedAfter is how far past its time-out a slot must be held to count as leaked.
const leakedAfter = 30 * time.Second

// Sentinel takes each lock that a review needs, in each webhook, and so blocks
// if one is wedged. It takes no slot and no place in a queue: full is not wedged.
// The error is a slot that will never come back.
func (p *Proxy) Sentinel() error {
	for _, pol := range p.current() {
		h := pol.hook
		h.flights.mu.Lock()
		h.tokens.Epoch()
		h.access.Epoch()
		h.flights.mu.Unlock()
		h.canary.hasPassed(pol)
		h.health.Conditions()
		h.tally.observed(func(*Observed) {})
		if overdue := h.gate.Snapshot().Overdue; overdue > leakedAfter {
			return fmt.Errorf("webhook %q has held a slot %s past its time-out", pol.Name, overdue.Round(time.Second))
		}
	}
	return nil
}
