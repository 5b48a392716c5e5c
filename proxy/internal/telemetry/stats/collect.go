package stats

import (
	"math"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// Collect publishes the webhook's metrics.
func (s *Snapshot) Collect(w metrics.Writer) {
	s.collectReviews(w)
	s.collectCalls(w)
	s.collectLoad(w)
	s.collectReplicas(w)
	s.collectCaches(w)
	s.collectHealth(w)
}

// CollectUnowned publishes the series that belong to no webhook.
func CollectUnowned(w metrics.Writer, unrouted uint64, listener []health.Certificate) {
	reviewsTotal(w).Set(float64(unrouted), review.Unknown.String(), breaker.New.String(), string(event.NoRoute))
	collectCertificates(w, listener)
}

func reviewsTotal(w metrics.Writer) metrics.Family {
	return w.Counter("reviews_total", "Requests answered.", "kind", "flow", "outcome")
}

func collectCertificates(w metrics.Writer, certificates []health.Certificate) {
	expiry := w.Gauge("certificate_expiry_timestamp_seconds", "When a certificate on the path of reviews expires.", "certificate")
	for _, c := range certificates {
		expiry.Set(float64(c.NotAfter.Unix()), string(c.Role))
	}
}

func (s *Snapshot) collectReviews(w metrics.Writer) {
	// rate() misses a series' first increase, so those that alerts watch start at zero.
	watched := append(event.Failures(), event.Allowed, event.Denied, event.Forwarded, event.CachedAllow, event.StaleAllow, event.CallerLeft)
	ever, reviews := s.Ever(), reviewsTotal(w)
	totals := map[Labels]uint64{}
	for labels, n := range ever.Reviews {
		labels.Cause = ""
		totals[labels] += n
	}
	queued := w.Gauge("queue_length", "Calls waiting for a slot.", "kind", "flow")
	circuit := w.Gauge("circuit_state", "0 closed, 1 half-open, 2 open.", "kind", "flow")
	for _, lane := range s.lanes() {
		kind := review.Kind(lane.Class)
		queued.Set(float64(lane.Queued), kind.String(), lane.Flow.String())
		circuit.Set(float64(lane.State), kind.String(), lane.Flow.String())
		for _, outcome := range watched {
			totals[Labels{Kind: kind, Flow: lane.Flow, Outcome: outcome}] += 0
		}
	}
	logins := w.Counter("new_logins_total", "New tokens of the families that real users arrive with.", "result")
	logins.Set(float64(s.Callers.Logins.Answered), "answered")
	logins.Set(float64(s.Callers.Logins.Failed), "failed")
	logins.Set(float64(s.Callers.Logins.Shed), "shed")
	w.Gauge("denying_everyone", "1 while the webhook denies tokens that look good, and allows none.").SetBool(s.DeniesEveryone())
	stale := w.Counter("stale_answers_total", "Stale allows, by the outcome they stood in for.", "cause")
	for _, cause := range append(event.Failures(), event.Refreshing) {
		stale.Set(float64(ever.Causes[cause]), string(cause))
	}
	for labels, n := range totals {
		reviews.Set(float64(n), labels.Kind.String(), labels.Flow.String(), string(labels.Outcome))
	}
}

func (s *Snapshot) collectCalls(w metrics.Writer) {
	waits := w.Histogram("queue_wait_seconds", "Wait for a slot, of calls that got one.", "flow")
	for flow := range breaker.FlowCount {
		waits.SetHistogram(&s.Waits[flow], flow.String())
	}
	took := w.Histogram("upstream_duration_seconds", "The webhook's latency.", "kind")
	if lately := &s.Recent.Calls.Took; lately.Count > 0 {
		latency := w.Gauge("upstream_latency_seconds", "The webhook's latency in the last minute, to within a tenth.", "percentile")
		latency.Set(lately.Quantile(0.5), "50")
		latency.Set(lately.Quantile(0.99), "99")
	}
	calls := w.Counter("upstream_calls_total", "Calls that ended.", "kind", "result")
	late := w.Counter("upstream_late_calls_total", "Calls that took too long.", "kind")
	retries := w.Counter("upstream_retries_total", "Calls that repeated another for the same review.", "kind")
	for kind := range review.KindCount {
		if c := &s.Calls[kind]; kind == review.TokenReview || c.Took.Count+c.Late > 0 {
			took.SetHistogram(&c.Took, kind.String())
			calls.Set(float64(c.Took.Count-c.Failed), kind.String(), "answered")
			calls.Set(float64(c.Failed), kind.String(), "failed")
			late.Set(float64(c.Late), kind.String())
			retries.Set(float64(c.Retried), kind.String())
		}
	}
}

func (s *Snapshot) collectLoad(w metrics.Writer) {
	w.Gauge("slots_limit", "maxConcurrent, times the number of replicas.").Set(float64(s.Gate.Limit))
	w.Gauge("slots_working_limit", "The limit in force, which is learnt.").Set(float64(s.Gate.WorkingLimit))
	w.Gauge("slots_grow_to", "The most that the working limit may become.").Set(float64(s.Gate.GrowTo))
	w.Gauge("slots_stalled", "Calls at the webhook that have taken far longer than usual.").Set(float64(s.Gate.Stalled))
	w.Gauge("demoted_sources", "Tokens and users whose reviews keep failing while others pass.").Set(float64(s.Gate.Demoted))
	w.Gauge("slots_in_use", "Calls at the webhook now.").Set(float64(s.Gate.InUse))
	w.Gauge("slots_abandoned", "Calls at the webhook whose callers have all left.").Set(float64(s.Gate.Abandoned))
	w.Gauge("slots_peak", "The most calls at the webhook at once.").Set(float64(s.Gate.Peak))
	w.Gauge("held_requests", "Requests being read or waiting for an answer.").Set(float64(s.HeldRequests))
	w.Gauge("held_bytes", "Bytes of large bodies and replies in memory.").Set(float64(s.HeldBytes))
	w.Gauge("observing", "1 in observe mode.").SetBool(s.Observing())
	collectObserved(w, s.Observed)
}

func (s *Snapshot) collectReplicas(w metrics.Writer) {
	state := w.Gauge("replica_state", "0 in service, 1 easing in, 2 left out.", "replica")
	limit := w.Gauge("replica_working_limit", "A replica's limit on calls.", "replica")
	inUse := w.Gauge("replica_slots_in_use", "Calls at a replica now.", "replica")
	calls := w.Counter("replica_calls_total", "Calls at a replica that ended.", "replica")
	failures := w.Counter("replica_failures_total", "Calls at a replica that failed or were late.", "replica")
	for _, r := range s.Replicas() {
		state.Set(float64(r.State), r.Address)
		limit.Set(float64(r.WorkingLimit), r.Address)
		inUse.Set(float64(r.InUse), r.Address)
		calls.Set(float64(r.Calls), r.Address)
		failures.Set(float64(r.Failures), r.Address)
	}
}

func (s *Snapshot) collectCaches(w metrics.Writer) {
	entries := w.Gauge("cache_entries", "Entries held.", "cache")
	size := w.Gauge("cache_bytes", "The size of the entries held.", "cache")
	budget := w.Gauge("cache_max_bytes", "The most that the entries may take.", "cache")
	hits := w.Counter("cache_hits_total", "Lookups that found a fresh entry.", "cache")
	early := w.Counter("cache_early_evictions_total", "Entries pushed out while still usable.", "cache")
	for name, usage := range map[string]cache.Usage{
		"allows": s.Tokens.Allows, "denials": s.Tokens.Denials, "sheds": s.Tokens.Sheds,
		"access_allows": s.Access.Allows, "access_denials": s.Access.Denials,
	} {
		entries.Set(float64(usage.Entries), name)
		size.Set(float64(usage.Bytes), name)
		budget.Set(float64(usage.MaxBytes), name)
		hits.Set(float64(usage.Hits), name)
		early.Set(float64(usage.EarlyEvictions), name)
	}

	remaining := math.Inf(1)
	if !s.StaleRunsOut.IsZero() {
		remaining = max(0, s.StaleRunsOut.Sub(s.At).Seconds())
	}
	w.Gauge("stale_remaining_seconds", "Time until the first caller living on stale answers loses them.").Set(remaining)
}

func (s *Snapshot) collectHealth(w metrics.Writer) {
	condition := w.Gauge("condition", "1 for a condition's present status.", "condition", "status")
	failed := w.Counter("condition_failures_total", "Each failure, before any condition turns.", "condition")
	for _, c := range s.Conditions {
		failed.Set(float64(c.Failures), string(c.Type))
		for _, state := range []health.Status{health.True, health.Progressing, health.False, health.Unknown} {
			condition.SetBool(c.Status == state, string(c.Type), string(state))
		}
	}
	collectCertificates(w, s.Certificates)
}

func collectObserved(w metrics.Writer, o status.Observed) {
	observed := w.Counter("observed_total", "What enforce mode would have done.", "event")
	observed.Set(float64(o.Reviews), "review")
	observed.Set(float64(o.OverCap), "over_cap")
	observed.Set(float64(o.OverDeadline), "over_deadline")
	observed.Set(float64(o.CacheHits), "cache_hit")
	observed.Set(float64(o.CacheDisagreed), "cache_disagreed")
	observed.Set(float64(o.WouldFail), "would_fail")
	observed.Set(float64(o.WouldFailMore), "would_fail_more")
}
