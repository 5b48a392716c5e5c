package proxy

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/health"
	"github.com/breakwater/breakwater/proxy/internal/metrics"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// Collector returns the proxy's metrics.
func (p *Proxy) Collector() prometheus.Collector {
	return metrics.Collector(func(out chan<- prometheus.Metric) {
		policies := p.current()
		for _, pol := range policies {
			w := metrics.NewWriter(out, prometheus.Labels{"webhook": pol.Name})
			totals, _ := pol.hook.tally.read()
			gate := pol.hook.gate.Snapshot()
			collectReviews(w, &totals, gate)
			pol.collectLoad(w, &totals, gate)
			pol.hook.collectCaches(w, &totals)
			pol.hook.collectHealth(w)
		}
		none := metrics.NewWriter(out, prometheus.Labels{"webhook": ""})
		reviewsTotal(none).Set(float64(p.unrouted.Load()), review.Unknown.String(), breaker.New.String(), string(OutcomeNoRoute))
		if len(policies) > 0 && policies[0].serving != nil {
			certificateExpiry(none).Set(float64(policies[0].serving.NotAfter.Unix()), servingRole)
		}
		saves := metrics.NewWriter(out, nil).Counter("state_saves_total", "Writes of the state file.", "result")
		saves.Set(float64(p.keeper.saves.Load()), "success")
		saves.Set(float64(p.keeper.failures.Load()), "failure")
	})
}

func reviewsTotal(w metrics.Writer) metrics.Family {
	return w.Counter("reviews_total", "Requests answered.", "kind", "flow", "outcome")
}

func certificateExpiry(w metrics.Writer) metrics.Family {
	return w.Gauge("certificate_expiry_timestamp_seconds", "When a certificate on the path of reviews expires.", "certificate")
}

func collectReviews(w metrics.Writer, totals *counts, gate breaker.Snapshot) {
	// rate() misses a series' first increase, so those that alerts watch start at zero.
	watched := append(failures(), OutcomeAllowed, OutcomeDenied, OutcomeForwarded, OutcomeCachedAllow, OutcomeStaleAllow)
	queued := w.Gauge("queue_length", "Calls waiting for a slot.", "kind", "flow")
	circuit := w.Gauge("circuit_state", "0 closed, 1 half-open, 2 open.", "kind", "flow")
	for _, lane := range gate.Lanes {
		if kind := review.Kind(lane.Class); totals.shows(lane) {
			queued.Set(float64(lane.Queued), kind.String(), lane.Flow.String())
			circuit.Set(float64(lane.State), kind.String(), lane.Flow.String())
			for _, outcome := range watched {
				totals.reviews[reviewLabels{kind, lane.Flow, outcome}] += 0
			}
		}
	}
	reviews := reviewsTotal(w)
	for labels, n := range totals.reviews {
		reviews.Set(float64(n), labels.kind.String(), labels.flow.String(), string(labels.outcome))
	}

	waits := w.Histogram("queue_wait_seconds", "Wait for a slot, of calls that got one.", "flow")
	for flow := range breaker.FlowCount {
		waits.Set(totals.waits[flow], flow.String())
	}
	took := w.Histogram("upstream_duration_seconds", "The webhook's latency.", "kind")
	calls := w.Counter("upstream_calls_total", "Calls that ended.", "kind", "result")
	late := w.Counter("upstream_late_calls_total", "Calls that passed the deadline.", "kind")
	for kind := range review.KindCount {
		if c := totals.calls[kind]; kind == review.TokenReview || c.took.Count()+c.late > 0 {
			took.Set(c.took, kind.String())
			calls.Set(float64(c.took.Count()-c.failed), kind.String(), "answered")
			calls.Set(float64(c.failed), kind.String(), "failed")
			late.Set(float64(c.late), kind.String())
		}
	}
}

func (pol *policy) collectLoad(w metrics.Writer, totals *counts, gate breaker.Snapshot) {
	door := &pol.hook.door
	w.Gauge("slots_limit", "The cap on calls at the webhook.").Set(float64(gate.Limit))
	w.Gauge("slots_in_use", "Calls at the webhook now.").Set(float64(gate.InUse))
	w.Gauge("slots_abandoned", "Calls at the webhook whose callers have all left.").Set(float64(gate.Abandoned))
	w.Gauge("slots_peak", "The most calls at the webhook at once.").Set(float64(gate.Peak))
	w.Gauge("held_requests", "Requests being read or waiting for an answer.").Set(float64(door.requests.Load()))
	w.Gauge("held_bytes", "Bytes of large bodies and replies in memory.").Set(float64(door.bodies.used.Load() + door.replies.used.Load()))

	w.Gauge("observing", "1 in observe mode.").SetBool(pol.Mode == config.ModeObserve)
	observed := w.Counter("observed_total", "What enforce mode would have done.", "event")
	observed.Set(float64(totals.observed.Reviews), "review")
	observed.Set(float64(totals.observed.OverCap), "over_cap")
	observed.Set(float64(totals.observed.OverDeadline), "over_deadline")
	observed.Set(float64(totals.observed.CacheHits), "cache_hit")
	observed.Set(float64(totals.observed.CacheDisagreed), "cache_disagreed")
}

func (h *webhook) collectCaches(w metrics.Writer, totals *counts) {
	entries := w.Gauge("cache_entries", "Entries held.", "cache")
	size := w.Gauge("cache_bytes", "The size of the entries held.", "cache")
	hits := w.Counter("cache_hits_total", "Lookups that found a fresh entry.", "cache")
	early := w.Counter("cache_early_evictions_total", "Entries pushed out while still usable.", "cache")
	tokens, access := h.tokens.Stats(), h.access.Stats()
	for name, usage := range map[string]cache.Usage{
		"allows": tokens.Allows, "denials": tokens.Denials, "sheds": tokens.Sheds,
		"access_allows": access.Allows, "access_denials": access.Denials,
	} {
		entries.Set(float64(usage.Entries), name)
		size.Set(float64(usage.Bytes), name)
		hits.Set(float64(usage.Hits), name)
		early.Set(float64(usage.EarlyEvictions), name)
	}

	stale := w.Counter("stale_answers_total", "Stale allows, by the outcome they stood in for.", "cause")
	for _, cause := range failures() {
		stale.Set(float64(totals.stale[cause]), string(cause))
	}
	remaining := math.Inf(1)
	if end := h.staleRunsOut(totals.at); !end.IsZero() {
		remaining = max(0, end.Sub(totals.at).Seconds())
	}
	w.Gauge("stale_remaining_seconds", "Time until the first caller living on stale answers loses them.").Set(remaining)
}

func (h *webhook) collectHealth(w metrics.Writer) {
	condition := w.Gauge("condition", "1 for a condition's present status.", "condition", "status")
	failed := w.Counter("condition_failures_total", "Each failure, before any condition turns.", "condition")
	for _, c := range h.health.Conditions() {
		failed.Set(float64(c.Failures), string(c.Type))
		for _, status := range []health.Status{health.True, health.Progressing, health.False, health.Unknown} {
			condition.SetBool(c.Status == status, string(c.Type), string(status))
		}
	}
	for _, c := range h.certificates() {
		if c.Role != servingRole {
			certificateExpiry(w).Set(float64(c.NotAfter.Unix()), c.Role)
		}
	}
}
