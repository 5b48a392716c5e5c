package stats

import (
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// totals are the metrics that nothing but Prometheus reads.
type totals struct {
	waits, took                  *prometheus.HistogramVec
	calls, late, retries, logins *prometheus.CounterVec
}

func newTotals() totals {
	t := totals{
		waits:   metrics.NewHistogram("queue_wait_seconds", "Wait for a slot, of calls that got one.", "flow"),
		took:    metrics.NewHistogram("upstream_duration_seconds", "The webhook's latency.", "kind"),
		calls:   metrics.NewCounter("upstream_calls_total", "Calls that ended.", "kind", "result"),
		late:    metrics.NewCounter("upstream_late_calls_total", "Calls that took too long.", "kind"),
		retries: metrics.NewCounter("upstream_retries_total", "Calls that repeated another for the same review.", "kind"),
		logins:  metrics.NewCounter("new_logins_total", "New tokens of the families that real users arrive with.", "result"),
	}
	for _, result := range []string{"answered", "failed", "shed"} {
		t.logins.WithLabelValues(result)
	}
	return t
}

// Collect publishes a webhook's metrics.
func (r *Recorder) Collect(w metrics.Writer, s *Snapshot) {
	s.collectLanes(w, r.totals)
	s.collectGate(w)
	s.collectCaches(w)
	s.collectHealth(w)
}

// CollectUnrouted publishes the requests that belong to no webhook.
func CollectUnrouted(w metrics.Writer, n uint64) {
	collectReviews(w, Reviews{{Kind: review.Unknown, Flow: breaker.New, Outcome: event.NoRoute}: n})
}

func collectReviews(w metrics.Writer, reviews Reviews) {
	total := w.Counter("reviews_total", "Requests answered.", "kind", "flow", "outcome")
	for labels, n := range reviews {
		total.Set(float64(n), labels.Kind.String(), labels.Flow.String(), string(labels.Outcome))
	}
}

// CollectCertificates publishes when each expires.
func CollectCertificates(w metrics.Writer, certificates []health.Certificate) {
	expiry := w.Gauge("certificate_expiry_timestamp_seconds", "When a certificate on the path of reviews expires.", "certificate")
	for _, c := range certificates {
		expiry.Set(float64(c.NotAfter.Unix()), string(c.Role))
	}
}

// collectLanes starts at zero each series that an alert may watch, since rate() misses a first increase.
func (s *Snapshot) collectLanes(w metrics.Writer, t totals) {
	queued := w.Gauge("queue_length", "Calls waiting for a slot.", "kind", "flow")
	circuit := w.Gauge("circuit_state", "0 closed, 1 half-open, 2 open.", "kind", "flow")
	reviews := Reviews{}
	for _, lane := range s.lanes() {
		kind, flow := review.Kind(lane.Class).String(), lane.Flow.String()
		queued.Set(float64(lane.Queued), kind, flow)
		circuit.Set(float64(lane.State), kind, flow)
		t.waits.WithLabelValues(flow)
		t.took.WithLabelValues(kind)
		t.calls.WithLabelValues(kind, "answered")
		t.calls.WithLabelValues(kind, "failed")
		t.late.WithLabelValues(kind)
		t.retries.WithLabelValues(kind)
		for _, outcome := range append(event.Failures(), event.Allowed, event.Denied, event.Forwarded, event.CachedAllow, event.StaleAllow, event.CallerLeft) {
			reviews[Labels{Kind: review.Kind(lane.Class), Flow: lane.Flow, Outcome: outcome}] = 0
		}
	}
	w.Collect(t.waits, t.took, t.calls, t.late, t.retries, t.logins)
	for labels, n := range s.Ever {
		labels.Cause = ""
		reviews[labels] += n
	}
	collectReviews(w, reviews)
	_, causes := s.Ever.Ends()
	stale := w.Counter("stale_answers_total", "Stale allows, by the outcome they stood in for.", "cause")
	for _, cause := range append(event.Failures(), event.Refreshing) {
		stale.Set(float64(causes[cause]), string(cause))
	}
}

func (s *Snapshot) collectGate(w metrics.Writer) {
	w.Gauge("slots_limit", "maxConcurrent, times the number of replicas.").Set(float64(s.Gate.Limit))
	w.Gauge("slots_working_limit", "The limit in force, which is learnt.").Set(float64(s.Gate.WorkingLimit))
	w.Gauge("slots_grow_to", "The most that the working limit may become.").Set(float64(s.Gate.GrowTo))
	w.Gauge("slots_stalled", "Calls at the webhook that have taken far longer than usual.").Set(float64(s.Gate.Stalled))
	w.Gauge("demoted_sources", "Tokens and users whose reviews keep failing while others pass.").Set(float64(s.Gate.Demoted))
	w.Gauge("slots_in_use", "Calls at the webhook now.").Set(float64(s.Gate.InUse))
	w.Gauge("slots_abandoned", "Calls at the webhook whose callers have all left.").Set(float64(s.Gate.Abandoned))
	w.Gauge("slots_peak", "The most calls at the webhook at once.").Set(float64(s.Gate.Peak))
	for _, r := range s.Replicas() {
		w := w.With("replica", r.Address)
		w.Gauge("replica_state", "0 in service, 1 easing in, 2 left out.").Set(float64(r.State))
		w.Gauge("replica_working_limit", "A replica's limit on calls.").Set(float64(r.WorkingLimit))
		w.Gauge("replica_slots_in_use", "Calls at a replica now.").Set(float64(r.InUse))
		w.Counter("replica_calls_total", "Calls at a replica that ended.").Set(float64(r.Calls))
		w.Counter("replica_failures_total", "Calls at a replica that failed or were late.").Set(float64(r.Failures))
	}
	w.Gauge("observing", "1 in observe mode.").SetBool(s.Observing())
	observed := w.Counter("observed_total", "What enforce mode would have done.", "event")
	observed.Set(float64(s.observed.Reviews), "review")
	observed.Set(float64(s.observed.OverCap), "over_cap")
	observed.Set(float64(s.observed.OverDeadline), "over_deadline")
	observed.Set(float64(s.observed.CacheHits), "cache_hit")
	observed.Set(float64(s.observed.CacheDisagreed), "cache_disagreed")
	observed.Set(float64(s.observed.WouldFail), "would_fail")
	observed.Set(float64(s.observed.WouldFailMore), "would_fail_more")
}

func (s *Snapshot) collectCaches(w metrics.Writer) {
	for name, usage := range map[string]cache.Usage{
		"allows": s.Tokens.Allows, "denials": s.Tokens.Denials, "sheds": s.Tokens.Sheds,
		"access_allows": s.Access.Allows, "access_denials": s.Access.Denials,
	} {
		w := w.With("cache", name)
		w.Gauge("cache_entries", "Entries held.").Set(float64(usage.Entries))
		w.Gauge("cache_bytes", "The size of the entries held.").Set(float64(usage.Bytes))
		w.Gauge("cache_max_bytes", "The most that the entries may take.").Set(float64(usage.MaxBytes))
		w.Counter("cache_hits_total", "Lookups that found a fresh entry.").Set(float64(usage.Hits))
		w.Counter("cache_early_evictions_total", "Entries pushed out while still usable.").Set(float64(usage.EarlyEvictions))
	}
	remaining := math.Inf(1)
	if !s.StaleRunsOut.IsZero() {
		remaining = max(0, time.Until(s.StaleRunsOut).Seconds())
	}
	w.Gauge("stale_remaining_seconds", "Time until the first caller living on stale answers loses them.").Set(remaining)
}

func (s *Snapshot) collectHealth(w metrics.Writer) {
	for _, c := range s.Conditions {
		w := w.With("condition", string(c.Type))
		w.Counter("condition_failures_total", "Each failure, before any condition turns.").Set(float64(c.Failures))
		for _, state := range []health.Status{health.True, health.Progressing, health.False, health.Unknown} {
			w.Gauge("condition", "1 for a condition's present status.", "status").SetBool(c.Status == state, string(state))
		}
	}
	w.Gauge("denying_everyone", "1 while the webhook denies tokens that look good, and allows none.").SetBool(s.DeniesEveryone())
	if took := &s.Recent.Took; took.Count > 0 {
		latency := w.Gauge("upstream_latency_seconds", "The webhook's latency in the last minute, to within a tenth.", "percentile")
		latency.Set(took.Quantile(0.5), "50")
		latency.Set(took.Quantile(0.99), "99")
	}
}
