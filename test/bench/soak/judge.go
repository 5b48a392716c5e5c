package soak

import (
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/score"
	"github.com/breakwater/breakwater/test/internal/stats"
)

// recordGrowth compares the last third of the rounds with the middle third. The
// first is the warm-up, in which caches fill.
func recordGrowth(s *score.Scenario, samples []sample) {
	third := len(samples) / 3
	middle, last := samples[third:2*third], samples[len(samples)-third:]
	for i, g := range gauges() {
		s.Record(g.name+" at rest, in the middle", median(middle, i))
		s.Record(g.name+" at rest, at the end", median(last, i), score.AtMost(median(middle, i)+g.allowance))
	}
}

func median(samples []sample, gauge int) float64 {
	var values []float64
	for _, s := range samples {
		values = append(values, s.values[gauge])
	}
	return stats.Median(values)
}

// feat is something that a run must have done, and that no metric counts.
type feat string

const (
	purges            feat = "purges"
	retries           feat = "proven retries"
	peerAllows        feat = "proven peer allows"
	peerRestarts      feat = "peer restarts"
	auditRotations    feat = "audit rotations"
	leastReplicaCalls feat = "calls, least replica"
)

// recordCoverage fails a run that missed part of what it claims to exercise.
func recordCoverage(s *score.Scenario, metrics harness.Metrics, done map[feat]int) {
	row := func(name string, count float64) { s.Record("exercised: "+name, count, score.AtLeast(1)) }
	s.Record("reviews", metrics.Sum("breakwater_reviews_total"))
	for _, outcome := range []string{
		"allowed", "denied", "no_opinion", "forwarded", "cached_allow", "cached_denial", "stale_allow", "refused",
		"deadline", "circuit_open", "upstream_error", "queue_timeout", "caller_left", "bad_request",
	} {
		row(outcome, metrics.Sum("breakwater_reviews_total", "outcome="+outcome))
	}
	row("reloads", metrics.Sum("breakwater_reloads_total", "result=success"))
	row("failed reloads", metrics.Sum("breakwater_reloads_total", "result=failure"))
	row("state saves", metrics.Sum("breakwater_state_saves_total", "result=success"))
	row("observed reviews", metrics.Sum("breakwater_observed_total", "event=review"))
	for _, f := range []feat{purges, retries, peerAllows, peerRestarts, auditRotations, leastReplicaCalls} {
		row(string(f), float64(done[f]))
	}
}
